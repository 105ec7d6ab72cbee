"""Host data is converted by value, whatever its layout, and a wrong argument is named."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, u32, vec3
from kernelbook.lang import index
from tests.conformance.support import (
    I32_MAX,
    I32_MIN,
    REJECTED,
    U32_MAX,
    assert_mentions,
    floats,
    ints,
    ramp,
)


@kb.kernel
def double(source: Array[f32], target: Array[f32]):
    i = index()
    target[i] = 2 * source[i]


@kb.kernel
def double_2d(source: Array[f32, 2], target: Array[f32, 2]):
    i, j = index()
    target[i, j] = 2 * source[i, j]


@kb.kernel
def copy_integers(source: Array[i32], target: Array[i32]):
    i = index()
    target[i] = source[i]


# Each is a type for a (12, 12) array and a view of that array.
LAYOUTS = {
    "transposed": ("f4", lambda a: a[:5].T),
    "square transposed": ("f4", lambda a: a.T),
    "rows": ("f4", lambda a: a[3:7]),
    "sliced": ("f4", lambda a: a[1:9:2, 2::3]),
    "reversed": ("f4", lambda a: a[::-1, 10:2:-1]),
    "one column": ("f4", lambda a: a[:, 4:5]),
    "byte-swapped": (">f4", lambda a: a),
    "float64": ("f8", lambda a: a),
    "all at once": (">f8", lambda a: a.T[::-2, 1:]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written_by_value(backend, layout):
    dtype, view = LAYOUTS[layout]
    source = view(ramp(12, 12).astype(dtype))
    whole = np.full((12, 12), -1, dtype)
    expected = whole.copy()
    view(expected)[...] = 2 * source
    double_2d[source.shape](source, view(whole))
    assert_array_equal(whole, expected)


def test_unaligned_fields_of_a_record_array(backend):
    records = np.zeros(20, [("tag", "u1"), ("x", "f4"), ("y", "f4")])
    records["tag"], records["x"] = 7, ramp(20)
    double[20](records["x"], records["y"])
    assert records.tolist() == [(7, i, 2 * i) for i in range(20)]


def test_an_unaligned_contiguous_array(backend):
    x = np.zeros(4 * 40 + 1, np.uint8)[1:].view(np.float32)
    x[:] = ramp(40)
    double[40](x, x)
    assert_array_equal(x, 2 * ramp(40))


def test_strided_arrays_of_vectors(backend):
    @kb.kernel
    def rotate(points: Array[vec3]):
        i = index()
        points[i] = points[i].yzx

    rgba, columns = ramp(9, 4), ramp(3, 9)
    rotate[9](rgba[:, :3])
    rotate[9](columns.T)
    assert_array_equal(rgba, ramp(9, 4)[:, [1, 2, 0, 3]])
    assert_array_equal(columns, ramp(3, 9)[[1, 2, 0]])


def test_inputs_that_cannot_be_written(backend):
    sources = [
        [1, 2.5, 3],
        (1, 2, 3),
        np.broadcast_to(np.float32(4), (3,)),
        np.frombuffer(ramp(3).tobytes(), np.float32),
        np.array([1, -2, 3], np.int64),
        np.array([1, 2, 255], np.uint8),
    ]
    for source in sources:
        target = floats(3)
        double[3](source, target)
        assert_array_equal(target, 2 * np.array(source, float))
    for source in [[[1, 2, 3], [4, 5, 6]], np.broadcast_to(ramp(3), (2, 3))]:
        target = floats(2, 3)
        double_2d[2, 3](source, target)
        assert_array_equal(target, 2 * np.array(source))


def test_a_pandas_column_is_taken_by_position(backend):
    pandas = pytest.importorskip("pandas")
    target = floats(3)
    double[3](pandas.Series([1.0, 2.0, 3.0], index=[2, 0, 1]), target)
    assert target.tolist() == [2, 4, 6]


def test_float64_keeps_its_precision_where_the_kernel_changed_nothing(backend):
    @kb.kernel
    def touch(x: Array[f32]):
        x[0] = 5
        x[1] = x[1]
        x[2] = x[3]

    x = np.array([0.1, 0.2, 0.3, 0.4, 2**24 + 1, 1e-300, np.nan])
    touch[1](x)
    assert_array_equal(x, [5, 0.2, float(np.float32(0.4)), 0.4, 2**24 + 1, 1e-300, np.nan])


def test_elements_that_no_thread_writes_are_kept(backend):
    target = floats(100) + 7
    double[3](ramp(100), target)
    assert target.tolist() == [0, 2, 4] + [7] * 97


def test_host_changes_between_launches_are_seen(backend):
    source, target = floats(5), floats(5)
    for value in (1, 2):
        source[:] = value
        double[5](source, target)
        assert_array_equal(target, 2 * value)


def test_int64_in_range_goes_both_ways(backend):
    source, target = np.array([I32_MIN, -1, 0, I32_MAX], np.int64), np.ones(4, np.int64)
    copy_integers[4](source, target)
    assert_array_equal(target, source)


@pytest.mark.parametrize(
    "source",
    [np.array([0, 2**31]), np.array([0, I32_MIN - 1]), np.array([0, 2**31], np.uint32), [0, 2**40]],
    ids=["above", "below", "uint32", "list"],
)
def test_integers_out_of_range_are_rejected(backend, source):
    target = ints(2) + 7
    with pytest.raises(REJECTED, match="source"):
        copy_integers[2](source, target)
    assert_array_equal(target, 7)


def test_empty_arrays_beside_a_grid_that_is_not(backend):
    @kb.kernel
    def measure(x: Array[f32], y: Array[f32, 2], out: Array[i32]):
        for j in range(len(x)):
            x[j] = y[0, j]
        out[index()] = 100 * len(x) + 10 * y.shape[0] + y.shape[1]

    for x in (floats(0), np.zeros(0), kb.zeros(0, np.float32)):
        out = ints(3)
        measure[3](x, floats(4, 0), out)
        assert_array_equal(out, 40)
    double[0]([], floats(0))


@pytest.mark.parametrize("kind", ["float32", "float64", "strided", "device"])
def test_the_same_array_twice_is_one_array(backend, kind):
    @kb.kernel
    def interleave(a: Array[f32], b: Array[f32], seen: Array[f32]):
        i = index()
        a[i] = 1
        b[i] += 2
        a[i] *= 5
        seen[i] = b[i]

    make = {
        "float32": lambda: floats(20),
        "float64": lambda: np.zeros(20),
        "strided": lambda: floats(40)[::-2],
        "device": lambda: kb.zeros(20, np.float32),
    }[kind]
    seen = floats(20)
    # Distinct, shared, then distinct again: what was compiled for one must not serve the other.
    for shared in (False, True, False):
        a = make()
        interleave[20](a, a if shared else make(), seen)
        assert_array_equal(seen, 15 if shared else 2)
        assert_array_equal(a.numpy() if kind == "device" else a, 15 if shared else 5)


def test_one_array_as_both_input_and_output(backend):
    host, on_device = ramp(20), kb.array(ramp(20))
    double[20](host, host)
    double[20](on_device, on_device)
    assert_array_equal([host, on_device.numpy()], [2 * ramp(20)] * 2)


def carry(source, target):
    for j in range(len(source)):
        target[j] = source[j] + 100
        source[j] += 1


VIEW_PAIRS = {
    "equal": lambda a: (a[:], a[:]),
    "shifted up": lambda a: (a[:-1], a[1:]),
    "shifted down": lambda a: (a[3:], a[:-3]),
    "halves": lambda a: (a[:6], a[6:]),
    "interleaved": lambda a: (a[::2], a[1::2]),
    "reversed": lambda a: (a, a[::-1]),
    "different steps": lambda a: (a[:6], a[::2]),
    "row and column": lambda a: (a.reshape(3, 4)[:, 2], a.reshape(3, 4)[1]),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("views", VIEW_PAIRS)
def test_views_of_one_array_share_its_memory(backend, views, dtype):
    @kb.kernel
    def one_thread(source: Array[f32], target: Array[f32]):
        carry(source, target)

    actual, expected = ramp(12, dtype=dtype), ramp(12, dtype=dtype)
    one_thread[1](*VIEW_PAIRS[views](actual))
    carry(*VIEW_PAIRS[views](expected))
    assert_array_equal(actual, expected)


def test_a_matrix_and_its_transpose_share_memory(backend):
    @kb.kernel
    def mirror(a: Array[f32, 2], b: Array[f32, 2]):
        a[0, 1] = 50
        b[2, 0] = b[1, 0] + 1

    a = floats(2, 3)
    mirror[1](a, a.T)
    assert a.tolist() == [[0, 50, 51], [0, 0, 0]]


@kb.kernel
def report(gain: f32, count: i32, mask: u32, flag: bool, real: Array[f32], whole: Array[u32]):
    real[0] = gain
    whole[0], whole[1], whole[2] = u32(count), mask, u32(flag)


def test_scalars_arrive_by_value(backend):
    cases = [
        (0.1, I32_MIN, U32_MAX, True),
        (3, I32_MAX, 0, False),
        (np.float64(-2.5), np.int64(-1), np.uint8(200), np.True_),
    ]
    for gain, count, mask, flag in cases:
        real, whole = floats(1), np.zeros(3, np.uint32)
        report[1](gain, count, whole=whole, flag=flag, real=real, mask=mask)
        assert real[0] == np.float32(gain)
        assert whole.tolist() == [int(count) % 2**32, mask, flag]


def test_parameters_without_annotations_take_their_arguments_types(backend):
    @kb.kernel
    def add(x, amount=1):
        x[index()] += amount

    whole, real = np.array([2**24, I32_MAX], np.int64), np.array([0.5, 2.0**24])
    add[2](whole)
    add[2](real, 0.25)
    assert whole.tolist() == [2**24 + 1, I32_MIN]
    assert real.tolist() == [0.75, 2**24]


@kb.kernel
def strict(gain: f32, count: i32, mask: u32, labels: Array[i32], points: Array[vec3]):
    points[0] = vec3(gain, count + labels[0], mask)


def good_arguments():
    return {"gain": 1.0, "count": 2, "mask": 3, "labels": ints(4), "points": floats(4, 3)}


WRONG = {
    "text for a float": ("gain", "1.5", TypeError),
    "None for a float": ("gain", None, TypeError),
    "array for a float": ("gain", floats(3), REJECTED),
    "float for an integer": ("count", 2.5, TypeError),
    "integer too large": ("count", 2**31, REJECTED),
    "negative for unsigned": ("mask", -1, REJECTED),
    "floats for integers": ("labels", floats(4), TypeError),
    "list of floats for integers": ("labels", [0.5], TypeError),
    "number for an array": ("labels", 3, REJECTED),
    "too many axes": ("labels", ints(2, 2), REJECTED),
    "ragged list": ("labels", [[1], [2, 3]], REJECTED),
    "strings": ("labels", np.array(["a"]), TypeError),
    "complex": ("points", np.zeros((4, 3), complex), TypeError),
    "wrong component count": ("points", floats(4, 4), REJECTED),
    "read-only output": ("points", np.broadcast_to(floats(3), (4, 3)), TypeError),
    "list as output": ("points", [[0.0, 0.0, 0.0]], TypeError),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_argument_names_the_parameter(backend, case):
    name, value, error = WRONG[case]
    arguments = good_arguments()
    strict[1](**arguments)  # The check has to hold once the launch is cached too.
    assert arguments["points"][0].tolist() == [1, 2, 3]
    with pytest.raises(error) as caught:
        strict[1](*{**arguments, name: value}.values())
    assert_mentions(caught.value, name)


def test_missing_unknown_and_surplus_arguments(backend):
    x = floats(2)
    with pytest.raises(TypeError, match="target"):
        double[2](x)
    with pytest.raises(TypeError, match="colour"):
        double[2](x, x, colour=1)
    with pytest.raises(TypeError, match="source"):
        double[2](x, x, source=x)
    with pytest.raises(TypeError, match="double"):
        double[2](x, x, x)


def test_a_call_without_a_grid_shows_the_brackets(backend):
    with pytest.raises(TypeError, match=r"double\["):
        double(floats(2), floats(2))


def test_an_output_keeps_nothing_that_only_rounds_to_what_was_written(backend):
    source, target = np.array([0, np.inf, 0.5]), np.array([5e-324, 1e300, 1e-60, 1e-60, -1e300])
    double[3](source, target)
    assert target.tolist() == [0, np.inf, 1, 1e-60, -1e300]


def test_type_names_win_in_annotations(run_source):
    names = run_source("""
        from PIL import Image
        vec3 = object()
        @kb.struct
        class Canvas:
            pixels: Image
        @kb.kernel
        def paint(canvas: Canvas, colours: Array[vec3]):
            canvas.pixels[0, index()] = vec4(colours[index()], 1)
    """)
    pixels = np.zeros((1, 2, 4))
    with kb.use("cpu"):
        names["paint"][2](names["Canvas"](pixels), [(1, 2, 3), (4, 5, 6)])
    assert pixels.tolist() == [[[1, 2, 3, 1], [4, 5, 6, 1]]]
