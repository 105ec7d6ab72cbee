"""Helper functions, constants and closures, and what happens when they are redefined."""

import types

import numpy as np
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, vec2
from kernelbook.lang import index
from tests.conformance.support import floats, ints, ramp

COUNT = 3
GAIN = 0.5
NUMPY_COUNT = np.int64(4)
NUMPY_GAIN = np.float64(0.25)
ENABLED = True


def twice(x):
    """A docstring is no statement to compile."""
    return x + x


def test_one_helper_serves_several_types(backend):
    @kb.kernel
    def generic(whole: Array[i32], real: Array[f32], vectors: Array[vec2]):
        """Nor is a kernel's."""
        whole[0] = twice(whole[0])
        real[0] = twice(twice(real[0]))
        vectors[0] = twice(vectors[0])

    whole, real, vectors = ints(1) + 2**24 + 1, floats(1) + 0.375, ramp(1, 2)
    generic[1](whole, real, vectors)
    assert (whole[0], real[0], vectors.tolist()) == (2**25 + 2, 1.5, [[0, 2]])


def test_defaults_keywords_and_annotations(backend):
    def digits(a, b=2, *, c=COUNT):
        return 100 * a + 10 * b + c

    def halve(x: float) -> float:
        return x / 2

    @kb.kernel
    def call(out: Array[f32]):
        out[0] = digits(1)
        out[1] = digits(1, 5)
        out[2] = digits(1, c=7)
        out[3] = digits(c=4, b=5, a=6)
        out[4] = halve(3)

    out = floats(5)
    call[1](out)
    assert out.tolist() == [123, 153, 127, 654, 1.5]


def test_several_returns_and_several_values(backend):
    def ordered(a, b):
        if a <= b:
            return a, b
        return b, a

    def rectified(x):
        if x < 0:
            return 0
        return x * 0.5

    @kb.kernel
    def call(out: Array[f32, 2]):
        i = index()
        low, high = ordered(i, 9)
        out[i, 0], out[i, 1], out[i, 2] = low, high, rectified(i - 5.0)

    out = floats(20, 3)
    call[20](out)
    assert out.tolist() == [[*ordered(i, 9), rectified(i - 5.0)] for i in range(20)]


def test_arrays_are_references_and_scalars_are_not(backend):
    def put(array, at, value):
        if at >= len(array):
            return
        array[at] = value
        at += 1

    def put_row_sum(array, table, row):
        total = 0
        for column in range(table.shape[1]):
            total += table[row, column]
        put(array, row, total)

    @kb.kernel
    def call(table: Array[f32, 2], sums: Array[f32], short: Array[f32], whole: Array[i32]):
        i = index()
        put_row_sum(sums, table, i)
        put_row_sum(short, table, i)
        put(whole, i, 7)
        whole[i] += i

    table, sums, short, whole = ramp(20, 3), floats(20), floats(5), ints(20)
    table.flags.writeable = False
    call[20](table, sums, short, whole)
    assert_array_equal(sums, table.sum(1))
    assert_array_equal(short, table.sum(1)[:5])
    assert_array_equal(whole, np.arange(20) + 7)


def test_side_effects_happen_in_python_order(backend):
    def tick(clock):
        clock[0] += 1
        return clock[0]

    def digits(a, b, c):
        return 10000 * a + 100 * b + c

    def sequence(clock, out):
        out[tick(clock)] = tick(clock)
        out[tick(clock)] += tick(clock)
        out[4] = clock[0] * 100 + tick(clock) * 10 + clock[0]
        out[5] = digits(clock[0], tick(clock), clock[0])
        out[6] = digits(c=tick(clock), a=tick(clock), b=tick(clock))
        out[7] = int(0 < tick(clock) < 100)
        out[8] = int(5 < 0 < tick(clock))
        out[9] = int(clock[0] > 0 or tick(clock) > 0)
        out[10] = tick(clock) if clock[0] < 0 else -tick(clock)
        clock[0] += tick(clock)
        out[11], out[12] = tick(clock), tick(clock)
        while tick(clock) % 8:
            if clock[0] % 2:
                continue
            out[13] += 1
        for k in range(tick(clock), tick(clock) + 2):
            out[14] += k
        out[15] = out[16] = tick(clock)
        out[17] = twice(tick(clock))
        out[18] = max(tick(clock), 0) + abs(tick(clock)) + tick(clock) ** 2 + tick(clock) % 7
        out[18], out[19] = out[19], out[18]
        at = 0
        at, out[at] = 1, 99

    @kb.kernel
    def run(clock: Array[i32], out: Array[i32]):
        sequence(clock, out)

    clock, out = ints(1), ints(20)
    run[1](clock, out)
    expected_clock, expected = [0], [0] * 20
    sequence(expected_clock, expected)
    assert (clock.tolist(), out.tolist()) == (expected_clock, expected)


def test_global_numbers_and_closure_variables_are_constants(backend):
    def make(offset):
        def shifted(x):
            return x + offset

        @kb.kernel
        def fill(out: Array[f32]):
            for k in range(COUNT):
                if ENABLED:
                    out[k] = shifted(k * GAIN) + NUMPY_COUNT * NUMPY_GAIN

        return fill

    # The kernels share their text and differ only in what they close over.
    for offset in (10, 20, 0.25):
        out = floats(4)
        make(offset)[1](out)
        assert out.tolist() == [offset + 1, offset + 1.5, offset + 2, 0]


def test_a_rebound_closure_variable_is_not_stale(backend):
    value = 1

    @kb.kernel
    def store(out: Array[i32]):
        out[0] = value

    out = ints(1)
    for value in (2, 3, 2):
        store[1](out)
        assert out[0] == value


def test_helpers_and_constants_reached_through_a_module(backend):
    library = types.ModuleType("library")
    library.twice, library.OFFSET = twice, 5

    @kb.kernel
    def call(out: Array[i32]):
        out[0] = library.twice(library.OFFSET)

    out = ints(1)
    for library.OFFSET in (5, 6):
        call[1](out)
        assert out[0] == 2 * library.OFFSET


def test_helpers_that_share_a_name_stay_apart(backend):
    def adder(amount):
        def add(x):
            return x + amount

        return add

    add_one, add_ten = adder(1), adder(10)

    @kb.kernel
    def call(out: Array[i32]):
        out[0] = add_one(0) * 100 + add_ten(0)

    out = ints(1)
    call[1](out)
    assert out[0] == 110


def test_redefinitions_reach_the_next_launch(backend, run_source):
    kernel = run_source("""
        @kb.kernel
        def compute(out: Array[f32]):
            out[0] = outer(10)

        def outer(x):
            return inner(x) + OFFSET

        def inner(x):
            return x * SCALE

        OFFSET, SCALE = 1, 2
    """)["compute"]
    steps = [
        ("", 21),
        ("OFFSET = 5", 25),
        ("SCALE = 0.25", 7.5),
        ("def inner(x, by=1):\n    return x - by", 14),
        ("def inner(x, by=2):\n    return x - by", 13),
        ("def outer(x):\n    return -inner(x)", -8),
    ]
    on_device = kb.zeros(1, np.float32)
    for text, expected in steps:
        run_source(text)
        kernel[1](on_device)
        assert on_device.numpy()[0] == expected, text


def test_a_constant_that_changes_only_its_type_is_not_stale(backend, run_source):
    kernel = run_source("""
        ONE = 1

        @kb.kernel
        def successor(x: Array[i32], out: Array[f32]):
            out[0] = x[0] + ONE
    """)["successor"]
    x, out = ints(1) + (2**31 - 1), floats(1)
    kernel[1](x, out)
    assert out[0] < 0
    run_source("ONE = 1.0")
    kernel[1](x, out)
    assert out[0] > 0


def test_built_ins_need_no_import_and_survive_variables_of_their_name(backend, run_source):
    kernel = run_source("""
        index = [3, 1, 2]
        length = 10

        @kb.kernel
        def measure(out: Array[f32]):
            out[index()] = clamp(length(vec2(0, 4)), 0, 100) + length
    """)["measure"]
    out = floats(3)
    kernel[3](out)
    np.testing.assert_allclose(out, 14, rtol=1e-5)


def test_a_function_of_the_user_hides_the_built_in(backend, run_source):
    kernel = run_source("""
        @kb.kernel
        def blend(out: Array[f32]):
            out[0] = mix(2.0, 4.0, 0.5)
    """)["blend"]
    out = floats(1)
    kernel[1](out)
    assert out[0] == 3
    run_source("def mix(a, b, c):\n    return a + b + c")
    kernel[1](out)
    assert out[0] == 6.5


def test_names_that_the_target_languages_reserve(backend):
    def main(let, double):
        return let - double

    @kb.kernel
    def switch(var: Array[i32], struct: i32, __x: i32):
        loop, threadIdx, größe, θ, _ = 1, 2, 3, 4, 5
        var[0] = main(struct, __x) + loop + threadIdx + größe + θ + _

    out = ints(1)
    switch[1](out, 200, 100)
    assert out[0] == 115


def test_postponed_annotations(backend, run_source):
    kernel = run_source("""
        from __future__ import annotations

        @kb.kernel
        def scale(by: float, x: Array[f32, 2]):
            i, j = index()
            x[i, j] *= by
    """)["scale"]
    x = ramp(2, 3)
    kernel[x](2, x)
    assert_array_equal(x, 2 * ramp(2, 3))
