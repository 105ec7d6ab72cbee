"""Control flow on which neighbouring threads disagree, against the same function run by Python."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, i32
from kernelbook.lang import index
from tests.conformance.support import I32_MAX, I32_MIN, assert_mentions, ints, line_of, ramp

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def branches(n):
    if n < 0:
        result = -1
    elif n % 3 == 0:
        result = 10
        if n % 2:
            result += n
    elif not n & 4:
        result = 20 if n > 30 else 21 if n > 10 else 22
    else:
        result = n * n
    return result


@program
def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps * 100 + n


@program
def nested_break_and_continue(n):
    total = 0
    for a in range(n % 7):
        if (a + n) % 4 == 0:
            continue
        b = 0
        while True:
            b += 1
            if b == a:
                continue
            if b > n % 5:
                break
            total += a * b + 1
        if total > 25:
            break
        total += 2 * b
    return total


@program
def return_from_nested_loops(n):
    for a in range(1, 8):
        for b in range(a, 8):
            if a * b == n:
                return 10 * a + b
            if a * b > n:
                break
    return -1


@program
def for_else(n):
    for divisor in range(2, min(n, 9)):
        if n % divisor == 0:
            result = divisor
            break
    else:
        result = -n
    return result


@program
def while_else(n):
    while n > 0:
        if n % 11 == 0:
            break
        n -= 7
    else:
        return n - 100
    return n


@program
def jumps_in_else_belong_to_the_outer_loop(n):
    total = 0
    for a in range(5):
        for b in range(3):
            if (n + a * b) % 5 == 0:
                break
        else:
            if (n + a) % 3:
                continue
            break
        total += a + 1
    else:
        total += 1000
    return total


@program
def loop_variable_outlives_the_loop(n):
    k = -5
    for k in range(n % 6):
        if k * n > 100:
            break
    return k


@program
def range_is_evaluated_once(n):
    stop, step, total = n % 9, 1, 0
    for k in range(0, stop, step):
        stop += 1
        step += 1
        k *= 3
        total += k
    return total * 100 + stop


@program
def literal_steps(n):
    total = 0
    for k in range(n % 10, -1, -1):
        total = total * 2 + k
    for k in range(n, 20, 7):
        total += k
    for k in range(20, n, -9):
        total -= k
    for _ in range(3, 3):
        total = 0
    return total


@program
def uniform_values_set_under_divergence(n):
    flag, count, last = 0, 0, 0
    if n % 3 == 0:
        flag = 1
    for k in range(6):
        if k == n % 8:
            break
        count += 1
        last = k
    for _ in range(count):
        flag += 2
    return flag * 100 + count * 10 + last


@program
def chained_comparisons(n):
    return int(0 <= n < 10) + 2 * int(5 < n % 9 <= 7 != n) + 4 * int(40 > n >= n % 7 == 3)


@program
def and_or_give_an_operand(n):
    return (n % 3 or 7) * 100 + (n % 4 and n % 5)


@program
def boolean_locals(n):
    even, seen = n % 2 == 0, False
    for k in range(4):
        seen = seen or (k == n % 7 and not even)
    return int(seen) + 2 * int(even != (n > 9)) + 4 * int(even & (n > 20) | seen)


@program
def tuples(n):
    a, b = 0, 1
    for _ in range(n % 12):
        a, b = b, a + b
    if n % 2:
        a, b = b, a
    pair = (a, b + n)
    (c, d), e = pair, pair[0] - pair[-1]
    f = g = c * 3
    return f + g * 5 + d * 7 + e


@program
def match_in_a_loop(n):
    total = 0
    for k in range(4):
        match (n + k) % 9 - 1:
            case -1:
                total += 1
            case 1 | 3:
                continue
            case 4:
                break
            case 5:
                return -total
            case _:
                total += 10
        total *= 2
    return total


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_same_result_as_python(backend, function):
    @kb.kernel
    def apply(values: Array[i32], out: Array[i32]):
        i = index()
        out[i] = function(values[i])

    values = np.random.default_rng(0).permutation(np.arange(-6, 61, dtype=np.int32))
    out = ints(len(values))
    apply[len(values)](values, out)
    assert out.tolist() == [function(n) for n in values.tolist()]


def test_a_thread_that_returned_stores_nothing_more(backend):
    @kb.kernel
    def leave(out: Array[i32, 2]):
        i = index()
        if i % 7 == 0:
            return
        for j in range(5):
            if j == i % 7:
                return
            out[i, j] = 1
        out[i, 5] = 1

    out = ints(70, 6)
    leave[70](out)
    counts = [[0, 1, 2, 3, 4, 6, 6][i % 7] for i in range(70)]
    assert_array_equal(out, np.arange(6) < np.array(counts)[:, None])


@kb.kernel
def walk(ranges: Array[i32, 2], out: Array[i32, 2]):
    i = index()
    for k in range(ranges[i, 0], ranges[i, 1], ranges[i, 2]):  # run-time step
        out[i, 0] += 1
        out[i, 1] = k
        if out[i, 0] == 40:
            break


def test_run_time_ranges_up_to_the_i32_limits(backend):
    ranges = [(a, b, s) for a in (-7, 0, 9) for b in (-7, 0, 10) for s in (-4, -1, 1, 3, 100)]
    ranges += [
        (I32_MAX - 5, I32_MAX, 1),
        (I32_MAX - 5, I32_MAX, 4),
        (I32_MIN + 5, I32_MIN, -1),
        (I32_MIN + 5, I32_MIN, -4),
        (I32_MIN, I32_MAX, 1),
        (I32_MIN, I32_MAX, 2**30),
        (I32_MIN, I32_MAX, I32_MAX),
        (I32_MAX, I32_MIN, I32_MIN),
        (I32_MAX, I32_MIN, 1),
        (I32_MIN, I32_MAX, -1),
    ]
    out = ints(len(ranges), 2)
    walk[len(ranges)](np.array(ranges, np.int32), out)
    visited = [range(*arguments)[:40] for arguments in ranges]
    assert out.tolist() == [[len(r), r[-1] if r else 0] for r in visited]


def test_literal_steps_do_not_wrap_past_the_end(backend):
    @kb.kernel
    def count(top: i32, bottom: i32, out: Array[i32, 2]):
        i = index()
        for _ in range(top - i, top, 4):
            out[i, 0] += 1
            if out[i, 0] > 99:
                break
        for _ in range(bottom + i, bottom, -4):
            out[i, 1] += 1
            if out[i, 1] > 99:
                break

    out = ints(20, 2)
    count[20](I32_MAX, I32_MIN, out)
    assert out.tolist() == [[len(range(0, i, 4))] * 2 for i in range(20)]


def test_a_zero_step_is_a_kernel_error(backend):
    with pytest.raises(kb.KernelError, match="step") as caught:
        walk[2](np.array([[0, 5, 1], [0, 5, 0]], np.int32), ints(2, 2))
    assert_mentions(caught.value, "walk", f"line {line_of(__file__, 'run-time step')}")


def test_short_circuits_guard_an_index(backend):
    @kb.kernel
    def guarded(x: Array[i32], out: Array[i32, 2]):
        i = index()
        out[i, 0] = int(i < len(x) and x[i] > 2)
        out[i, 1] = int(i >= len(x) or x[i] > 2)
        out[i, 2] = x[i] if i < len(x) else -1
        out[i, 3] = int(i < len(x) > x[i])
        j = i
        while j < len(x) and x[j] % 4 != 3:
            j += 1
        out[i, 4] = j
        if i >= len(x):
            out[i, 5] = 1
        elif x[i] == 0:
            out[i, 5] = 2

    out = ints(40, 6)
    guarded[40](ramp(10, dtype=np.int32), out)
    i = np.arange(40)
    stops = [3] * 4 + [7] * 4 + [10] * 2 + list(range(10, 40))
    expected = [(i > 2) & (i < 10), i > 2, np.where(i < 10, i, -1), i < 10, stops]
    assert_array_equal(out.T, [*expected, (i >= 10) + 2 * (i == 0)])


def test_a_failed_assert_names_its_line_thread_and_message(backend):
    @kb.kernel
    def validate(x: Array[i32]):
        assert x[index()] >= 0, "went negative"  # assertion

    x = ints(50)
    validate[50](x)
    x[41] = -1
    with pytest.raises(kb.KernelError, match="went negative") as caught:
        validate[50](x)
    assert_mentions(caught.value, "validate", 41, f"line {line_of(__file__, 'assertion')}")
