"""Checks may be removed only where a launch's own shapes and integers prove them needless.

Each kernel is launched with arguments that fit, then with ones that do not, then with the first
again, so neither a wrong proof nor a proof kept from an earlier launch goes unseen.
"""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, u32
from kernelbook.lang import index
from tests.conformance.support import I32_MAX, I32_MIN, floats, ints, ramp

THREADS = 20

# A body reads x, of any size, with the thread's number i and the integer argument n. With it
# come the (size of x, n) to try, in order. Python says which of them fit, and the result.
SIZES = [(size, 0) for size in (64, 41, 40, 39, 38, 21, 20, 19, 10, 9, 8, 7, 5, 4, 1, 0)]
AMOUNTS = [(24, n) for n in (0, 1, 2, 3, 4, 5, 6, 19, 20, 23, 24, 25, -1, -2, -5, -20)]
CASES = {
    "thread index": ("r = x[i]", SIZES),
    "offset": ("r = x[i + n]", AMOUNTS),
    "subtracted": ("r = x[n - i]", AMOUNTS),
    "scaled": ("r = x[2 * i + 1]", SIZES),
    "scaled by an argument": ("r = x[19 + i * n // 4]", AMOUNTS),
    "product of signed ranges": ("r = x[(i - 10) * (i - 12) + n]", [(122, 1), (122, 0), (121, 1)]),
    "mirrored": ("r = x[len(x) - 1 - i]", SIZES),
    "remainder": ("r = x[i % 8]", SIZES),
    "remainder by an argument": ("r = x[(i + 9) % n]", [(8, 8), (8, 9), (8, -3), (8, -1)]),
    "remainder near the edges": (
        "r = x[(i + n) % len(x) + 1 - (n > -23)]",
        [(20, n) for n in (-21, -20, -1, 0, 20, 21, -23)],
    ),
    "floor division": ("r = x[(i + n) // 4]", [*AMOUNTS, (5, 0), (5, 1)]),
    "negative divisor": ("r = x[i // n + 4]", [(24, 1), (23, 1), (24, -5), (24, -4)]),
    "mask": ("r = x[(i - 5) & n]", AMOUNTS),
    "or": ("r = x[i | n]", [(20, 3), (20, 4), (24, 4), (24, 12), (24, -1)]),
    "xor": ("r = x[i ^ n]", [(20, 3), (20, 4), (24, 4), (24, 8)]),
    "shifts": ("r = x[(i << n) >> 1]", [(10, 0), (10, 1), (20, 1), (38, 2), (39, 2)]),
    "abs": ("r = x[abs(i - n)]", AMOUNTS),
    "clamp": ("r = x[min(max(i - 2, n), len(x) - 1)]", [*AMOUNTS, (1, 0), (0, 0)]),
    "clamp one too high": ("r = x[min(i, len(x))]", SIZES),
    "conditional expression": ("r = x[i if i < 10 else i + n]", AMOUNTS),
    "guard one too high": ("if i <= len(x):\n    r = x[i]", SIZES),
    "guard one too low": ("if i >= n:\n    r = x[i - 3]", AMOUNTS),
    "guard on one side": ("if i + n < len(x):\n    r = x[i + n]", AMOUNTS),
    "guard joined by or": ("if i < len(x) or i == 19:\n    r = x[i]", SIZES),
    "negated guard": ("if not (i > len(x) and i > 3):\n    r = x[i]", SIZES),
    "else of a guard": ("if i < 5 and n > 0:\n    r = 1\nelse:\n    r = x[i - 5]", AMOUNTS),
    "not equal": ("if i != n:\n    r = x[i - 1]", AMOUNTS),
    "early return": ("if i > len(x):\n    return 0\nr = x[i]", SIZES),
    "after a guard": ("if i < len(x):\n    r = x[i]\nr += x[i]", SIZES),
    "changed under a guard": ("if i < len(x):\n    i += 1\n    r = x[i]", SIZES),
    "stale condition": ("fits = i < len(x)\ni += 1\nif fits:\n    r = x[i]", SIZES),
    "changed in one branch": ("j = 0\nif i == 7:\n    j = n\nr = x[j]", AMOUNTS),
    "argument changed": ("n += i\nr = x[n]", AMOUNTS),
    "range": ("for j in range(n):\n    r += x[j]", AMOUNTS),
    "range one too long": ("for j in range(len(x) + n):\n    r += x[j]", AMOUNTS),
    "range downwards": ("for j in range(n, 1, -2):\n    r += x[j - 3]", AMOUNTS),
    "run-time step": ("for j in range(4, 4 + 5 * n, n):\n    r += x[j]", AMOUNTS[1:]),
    "loop variable changed": ("for j in range(4):\n    j += n\n    r += x[j]", AMOUNTS),
    "after a loop": ("j = 30\nfor j in range(n):\n    r += 1\nr += x[j]", AMOUNTS),
    "carried by a loop": ("j = 0\nfor _ in range(5):\n    r += x[j]\n    j += n", AMOUNTS),
    "carried in two steps": (
        "a, b = 0, 0\nfor _ in range(3):\n    r += x[a]\n    a = b\n    b = n",
        AMOUNTS,
    ),
    "carried by continue": (
        "j = 0\nfor k in range(3):\n    r += x[j]\n    j = n\n"
        "    if k == 1:\n        continue\n    j = 0",
        AMOUNTS,
    ),
    "carried by break": (
        "j = 0\nfor k in range(3):\n    j = n\n    if k == i:\n        break\n    j = 0\nr = x[j]",
        AMOUNTS,
    ),
    "while one too long": ("j = 0\nwhile j <= n:\n    r += x[j]\n    j += 1", AMOUNTS),
    "while stepping first": ("j = 0\nwhile j < n:\n    j += 1\n    r += x[j]", AMOUNTS),
    "after a while": ("j = 0\nwhile j < n:\n    j += 5\nr = x[j]", AMOUNTS),
    "from memory": ("r = x[x[3] + n]", AMOUNTS),
    "from a float": ("r = x[int(i * 0.5 + n)]", AMOUNTS),
}


class Strict(list):
    """A list that, like a kernel's array, does not count computed indices from the end."""

    def __getitem__(self, at):
        if at < 0:
            raise IndexError(at)
        return super().__getitem__(at)


def python_result(function, size, n):
    try:
        return [function(Strict(range(1, size + 1)), i, n) for i in range(THREADS)]
    except IndexError:
        return None


@pytest.mark.parametrize("case", CASES)
def test_a_launch_faults_exactly_when_python_does(backend, run_source, case):
    body, launches = CASES[case]
    statements = "".join(f"    {line}\n" for line in ["r = 0", *body.splitlines()])
    # The body goes into the kernel itself, where an analysis knows the most.
    in_kernel = statements.replace("return 0", "return")
    names = run_source(
        f"def reference(x, i, n):\n{statements}    return r\n\n"
        "@kb.kernel\n"
        "def probe(x: Array[i32], n: i32, out: Array[i32]):\n"
        f"    i = index()\n{in_kernel}    out[index()] = r\n"
    )
    outcomes = [(size, n, python_result(names["reference"], size, n)) for size, n in launches]
    fitting = [outcome for outcome in outcomes if outcome[2] is not None]
    assert 0 < len(fitting) < len(outcomes), "the case needs launches of both kinds"
    for size, n, expected in [fitting[0], *outcomes, fitting[0]]:
        out = ints(THREADS)
        try:
            names["probe"][THREADS](ramp(size, dtype=np.int32) + 1, n, out)
            actual = out.tolist()
        except IndexError:
            actual = None
        assert actual == expected, f"len(x) = {size}, n = {n}"


def assert_checked(launch, fits, faults):
    """`launch` works with `fits`, before and after it faults with each of `faults`."""
    launch(*fits)
    for arguments in faults:
        with pytest.raises(IndexError):
            launch(*arguments)
        launch(*fits)


@pytest.mark.parametrize("changes", ["grid", "shape", "offset"])
def test_only_one_thing_changes_between_launches_on_device_arrays(backend, changes):
    @kb.kernel
    def shift(x: Array[f32], offset: i32):
        x[index() + offset] = 1

    x = kb.zeros(32)

    def launch(grid, array, offset):
        shift[grid](array, offset)
        backend.synchronize()

    faults = {
        "grid": [(31, x, 2)],
        "shape": [(30, kb.zeros(31), 2)],
        "offset": [(30, x, 3), (30, x, -1)],
    }
    assert_checked(launch, (30, x, 2), faults[changes])


def test_each_axis_has_its_own_extent(backend):
    @kb.kernel
    def transpose(x: Array[f32, 2], out: Array[f32, 2]):
        i, j = index()
        out[j, i] = x[i, j]

    x, out = floats(4, 6), floats(6, 4)
    faults = [(x, floats(4, 6)), (floats(6, 4), out), (floats(9, 5), out), (x, floats(5, 9))]
    assert_checked(transpose[4, 6], (x, out), faults)


def test_a_guard_on_one_array_says_nothing_of_another(backend):
    @kb.kernel
    def copy(x: Array[f32], out: Array[f32]):
        i = index()
        if i < len(x):
            out[i] = x[i]

    assert_checked(copy[30], (floats(20), floats(20)), [(floats(21), floats(20))])


def test_one_helper_called_with_safe_and_unsafe_indices(backend):
    def read(array, at):
        return array[at]

    @kb.kernel
    def both(x: Array[f32], n: i32, out: Array[f32]):
        i = index()
        out[i] = read(x, i) + read(x, i + n) + read(x, 0)

    assert_checked(both[8], (floats(9), 1, floats(8)), [(floats(9), 2, floats(8))])


def test_a_sum_that_wraps_slips_past_its_guard(backend):
    @kb.kernel
    def guarded(x: Array[f32], n: i32):
        j = index() + n
        if j < len(x):
            x[j] = 1

    x = floats(8)
    assert_checked(guarded[4], (x, I32_MAX - 3), [(x, I32_MAX - 2), (x, I32_MAX)])


def test_a_product_that_wraps_slips_past_min(backend):
    @kb.kernel
    def clamped(x: Array[f32], n: i32):
        x[min(index() * n, len(x) - 1)] = 1

    x = floats(8)
    assert_checked(clamped[3], (x, 2**30 - 1), [(x, 2**30)])


def test_abs_of_the_lowest_integer_is_negative(backend):
    @kb.kernel
    def clamped(x: Array[f32], n: i32):
        x[min(abs(n), len(x) - 1)] = 1

    x = floats(8)
    assert_checked(clamped[1], (x, I32_MIN + 1), [(x, I32_MIN)])


def test_an_index_that_wraps_back_into_range_is_valid(backend):
    @kb.kernel
    def around(x: Array[f32], n: i32):
        x[index() + n + n] = 1

    x = floats(4)
    around[4](x, I32_MIN)
    assert x.all()


def test_unsigned_indices_wrap_below_zero(backend):
    @kb.kernel
    def back(x: Array[f32], start: u32):
        x[start + u32(index()) - 1] = 1

    x = floats(8)
    assert_checked(back[8], (x, 1), [(x, 0), (x, 2), (x, 2**31 + 1)])


def test_a_cast_to_signed_may_be_negative(backend):
    @kb.kernel
    def clamped(x: Array[f32], n: u32):
        x[min(i32(n), len(x) - 1)] = 1

    x = floats(8)
    assert_checked(clamped[1], (x, I32_MAX), [(x, 2**31), (x, 2**32 - 1)])


def test_a_row_whose_flat_offset_wraps_into_range(backend):
    @kb.kernel
    def row(x: Array[f32, 2], n: i32):
        x[n, index()] = 1

    x = floats(4, 4)
    assert_checked(row[4], (x, 3), [(x, 2**30), (x, 2**28), (x, I32_MIN)])


def test_memory_may_change_between_the_guard_and_the_use(backend):
    @kb.kernel
    def sneak(x: Array[f32], at: Array[i32], alias: Array[i32]):
        if 0 <= at[0] < len(x):
            alias[0] = 99
            x[at[0]] = 1

    x, shared = floats(8), ints(1)
    assert_checked(sneak[1], (x, ints(1), ints(1)), [(x, shared, shared)])
