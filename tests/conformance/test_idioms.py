"""Things that people write out of habit, from NumPy, shaders and other compilers."""

import runpy
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, f64, i32, u8, u32, vec3
from kernelbook.lang import atomic_add, index, mod


def test_a_row_in_a_variable(backend):
    @kb.kernel
    def last_of_each(a: Array[i32, 2], out: Array[i32]):
        row = a[index()]
        out[index()] = row[-1] + len(row)

    a, out = np.arange(15).reshape(5, 3), np.zeros(5, i32)
    last_of_each[5](a, out)
    assert_array_equal(out, a[:, -1] + 3)


@kb.kernel
def swap_and_dim(photo, swapped, dimmed):
    y, x = index()
    r, g, b = photo[y, x]
    swapped[y, x] = b, g, r
    dimmed[y, x] = u8(vec3(photo[y, x]) * 0.5)


def test_the_channels_of_a_byte_photo_move_together(backend):
    photo = np.random.default_rng(0).integers(256, size=(7, 21, 3), dtype=u8)
    swapped, dimmed = np.zeros_like(photo), np.zeros_like(photo)
    swap_and_dim[7, 21](photo, swapped, dimmed)
    assert_array_equal(swapped, photo[..., ::-1])
    assert_array_equal(dimmed, photo // 2)


def test_a_row_of_another_length_is_a_fault(backend):
    photo = np.zeros((2, 2, 4), u8)
    with pytest.raises(kb.KernelError, match="`photo` has 4 items, where 3"):
        swap_and_dim[2, 2](photo, photo.copy(), photo.copy())


def test_spellings_from_python_and_shaders(backend):
    @kb.kernel
    def spellings(x: Array[f32], out: Array[f32, 2]):
        i = index()
        best = float("inf")
        for step in [-1, 0, 1]:
            best = min(best, abs(x[i] + step))
        out[i] = best, mod(x[i], 2), round(x[i], 1)

    x, out = np.array([-3.27, -0.52, 0.74, 5.18], f32), np.zeros((4, 3), f32)
    spellings[4](x, out)
    nearest = np.abs(x[:, None] + [-1, 0, 1]).min(axis=1)
    assert_allclose(out, np.stack([nearest, x % 2, x.round(1)], axis=1), rtol=1e-5)


def test_a_literal_is_not_narrowed_by_a_count(backend):
    @kb.kernel
    def masks(labels: Array[u8], out: Array[i32, 2]):
        label = labels[index()]
        out[index()] = 1 << label, 2**label

    labels, out = np.array([0, 7, 10, 30], u8), np.zeros((4, 2), i32)
    masks[4](labels, out)
    assert out.tolist() == [[2**n, 2**n] for n in labels.tolist()]


def test_doubles_keep_their_digits(backend):
    if "f64" not in backend.features:
        pytest.skip("this device has no f64")

    @kb.kernel
    def precise(single: Array[f32], double: Array[f64], out: Array[f64, 2]):
        i = index()
        weights = (0.1, 0.2)
        grown = single[i]
        grown = grown * double[i]
        out[i] = weights[i] * double[i], double[i] * ((0.1 if i else 0.7) * 3), grown

    out = np.zeros((2, 3))
    precise[2](np.array([2, 4], f32), np.array([1e200, 1 / 3]), out)
    want = [[0.1 * 1e200, 1e200 * (0.7 * 3), 2e200], [0.2 / 3, 0.1 * 3 / 3, 4 / 3]]
    assert_allclose(out, want, rtol=1e-15)


def test_a_huge_unsigned_step_still_rises(backend):
    @kb.kernel
    def trips(step: u32, out: Array[i32]):
        for _ in range(0, 10, step):
            out[0] += 1

    out = np.zeros(1, i32)
    trips[1](2**32 - 3, out)
    assert out[0] == len(range(0, 10, 2**32 - 3))


def test_an_old_array_takes_a_struct_s_new_methods(backend, run_source):
    definition = """
        @kb.struct
        class Cell:
            value: i32

            def scaled(self):
                return self.value * {}
    """
    run_source(definition.format(2))
    names = run_source("""
        @kb.kernel
        def read(cells, out):
            out[0] = cells[0].scaled()

        cells, out = kb.array([Cell(7)]), kb.zeros(1, i32)
    """)
    for factor in (2, 3):
        run_source(definition.format(factor))
        names["read"][1](names["cells"], names["out"])
        assert names["out"].numpy()[0] == 7 * factor


def test_arrays_without_axes_as_numbers(backend):
    @kb.kernel
    def mark(a: Array[i32], place: i32):
        a[place] += 1

    a = kb.zeros(4, i32)
    for place in (3, 3, 1):
        mark[1](a, np.array(place))
    assert a.numpy().tolist() == [0, 1, 0, 2]


def test_reset_ends_another_thread_s_endless_launch(backend):
    if backend.backend not in ("cpu", "cuda", "hip"):
        pytest.skip("this backend cannot stop a launch from outside")

    @kb.kernel
    def spin(a: Array[i32]):
        while atomic_add(a, 0, 0) == 0:
            pass

    started, errors = threading.Event(), []

    def run():
        with kb.use(backend), pytest.raises(RuntimeError, match="reset") as caught:
            spin[1](np.ones(1, i32))
            started.set()
            spin[1](np.zeros(1, i32))
        errors.append(caught.value)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    assert started.wait(60)
    time.sleep(0.5)
    backend.reset()
    thread.join(60)
    assert errors
    assert kb.ones(2).numpy().tolist() == [1, 1]


@kb.kernel
def number(out: Array[i32]):
    out[index()] = index()


def test_an_output_may_start_as_garbage(backend):
    out = np.full(3, 2**50)
    number[3](out)
    assert out.tolist() == [0, 1, 2]
    out = np.full(3, 2**50)
    with pytest.raises(OverflowError, match=str(2**50)):
        number[2](out)
    assert out[2] == 2**50


def test_a_stream_for_each_point_of_a_grid(backend):
    @kb.kernel
    def draw(out):
        out[index()] = kb.Rng(5, index()).bits()

    flat, square = np.zeros(12, u32), np.zeros((3, 4), u32)
    draw[flat](flat)
    draw[square](square)
    assert_array_equal(square.ravel(), flat)
    assert len(set(flat)) == 12


def test_one_call_does_not_change_another_s_types(backend):
    def total(a, halve):
        s = 0
        s += a[0]
        if halve:
            s = s / 2
        return s

    @kb.kernel
    def both(a: Array[i32], whole: Array[i32], half: Array[f32]):
        whole[0], half[0] = total(a, False), total(a, True)

    whole, half = np.zeros(1, i32), np.zeros(1, f32)
    both[1]([2**24 + 1], whole, half)
    assert (whole[0], half[0]) == (2**24 + 1, 2**23)


def test_an_annotation_in_text_may_name_a_local(backend):
    def doubler(element):
        @kb.kernel
        def double(a: "Array[element]"):
            a[index()] *= 2

        return double

    a = np.array([200, 3], u8)
    doubler(u8)[2](a)
    assert a.tolist() == [144, 6]


def test_a_kept_launch_follows_redefinitions(backend, run_source):
    step = run_source("""
        STEP = 1000

        @kb.kernel
        def advance(a: Array[i32]):
            a[index()] += STEP
    """)["advance"][2]
    a, want = kb.zeros(2, i32), 0
    for size in (1000, 1000, 2000):
        run_source(f"STEP = {size}")
        for _ in range(3):
            step(a)
        want += 3 * size
    assert a.numpy().tolist() == [want, want]


def test_a_file_edited_since_its_import_is_refused(tmp_path):
    path = tmp_path / "helpers.py"
    path.write_text("def bump(x):\n    return x + 1\n")
    bump = runpy.run_path(str(path))["bump"]
    path.write_text("def bump(x):\n    return x + 200\n")

    @kb.kernel
    def bumped(a: Array[i32]):
        a[0] = bump(a[0])

    with kb.use("cpu"), pytest.raises(kb.CompileError, match="has changed"):
        bumped[1](np.zeros(1, i32))


def test_the_fault_of_a_thread_that_never_waited_is_shown(backend, capsys):
    a = kb.zeros(3, i32)
    thread = threading.Thread(target=lambda: number[4](a))
    thread.start()
    thread.join()
    backend.synchronize()
    assert "index 3 is out of range" in capsys.readouterr().err


def test_a_device_array_remembers_its_vectors(backend):
    @kb.kernel
    def place(points):
        points[index()] = vec3(index(), 1, 2)

    for points in (kb.zeros(2, vec3), kb.empty_like(kb.array(np.ones((2, 3)), vec3).copy())):
        place[points](points)
        assert points.numpy().tolist() == [[0, 1, 2], [1, 1, 2]]


def test_a_widened_integer_compares_with_a_constant(backend):
    if "i64" not in backend.features:
        pytest.skip("this device has no 64-bit integers")

    @kb.kernel
    def small(a: Array[i32], out: Array[bool]):
        out[index()] = kb.i64(a[index()]) < 2

    a, out = np.array([-5, 0, 1, 2, 70_000], i32), np.zeros(5, bool)
    small[5](a, out)
    assert_array_equal(out, a < 2)


def test_a_helper_that_was_reloaded_by_itself(run_source):
    names = run_source("""
        SCALE = 2
        def level(): return 1
        @kb.kernel
        def fill(a: Array[i32]): a[0] = SCALE * level()
    """)
    path = Path(names["__file__"])
    path.write_text(path.read_text().replace("return 1", "return 21"))
    # As IPython's `%autoreload` does.
    exec(compile("def level(): return 21", str(path), "exec"), patched := {})
    names["level"].__code__ = patched["level"].__code__
    with kb.use("cpu"):
        names["fill"][1](a := np.zeros(1, np.int32))
    assert a[0] == 42
