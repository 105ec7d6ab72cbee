"""Device arrays, and which device a launch runs on."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32
from kernelbook.lang import index
from tests.conformance.support import REJECTED, assert_mentions, floats, ramp

MISUSE = (TypeError, ValueError, RuntimeError)


@kb.kernel
def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = index()
    y[i] = a * x[i] + y[i]


@pytest.fixture
def other(backend):
    """A device that is not the one under test."""
    return kb.device("debug" if backend.backend == "cpu" else "cpu")


def run_python(code, **environment):
    root = str(Path(kb.__file__).parent.parent)
    result = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "PYTHONPATH": root, **environment},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def assert_holds(array, expected, dtype):
    assert (array.shape, array.dtype) == (np.shape(expected), dtype)
    assert_array_equal(array.numpy(), np.asarray(expected, dtype), strict=True)


def test_array_copies_values_and_narrows_64_bit_data(backend):
    assert_holds(kb.array([1, -2]), [1, -2], np.int32)
    assert_holds(kb.array([[0.1], [2]]), [[0.1], [2]], np.float32)
    assert_holds(kb.array(np.array([2**32 - 1], np.uint64)), [2**32 - 1], np.uint32)
    assert_holds(kb.array([1, 2], dtype=f32), [1, 2], np.float32)
    assert_holds(kb.array([1, 2], dtype=np.uint32), [1, 2], np.uint32)
    assert_holds(kb.array(ramp(2, 3, 4).astype(">f8").T[::-1]), ramp(2, 3, 4).T[::-1], np.float32)
    assert_holds(kb.array(floats(0, 3)), floats(0, 3), np.float32)
    assert_holds(kb.array(kb.array([1, 2])), [1, 2], np.int32)
    with pytest.raises(REJECTED):
        kb.array(np.array([2**31]))


def test_constructors_follow_numpy(backend):
    assert_holds(kb.zeros(5), [0] * 5, np.float32)
    assert_holds(kb.zeros((2, 3), np.int32), [[0] * 3] * 2, np.int32)
    assert_holds(kb.full((2, 2), 1.5), [[1.5] * 2] * 2, np.float32)
    assert_holds(kb.full(3, -7), [-7] * 3, np.int32)
    assert_holds(kb.full(3, 7, dtype=f32), [7] * 3, np.float32)
    assert_holds(kb.arange(4), [0, 1, 2, 3], np.int32)
    assert_holds(kb.arange(10, 0, -3), [10, 7, 4, 1], np.int32)
    assert_holds(kb.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75], np.float32)
    assert_holds(kb.arange(0), [], np.int32)
    empty = kb.empty((4, 2), dtype=np.uint32)
    assert (empty.shape, empty.dtype, empty.device) == ((4, 2), np.uint32, backend)
    with pytest.raises(REJECTED):
        kb.zeros(-1)


def test_like_forms_take_host_and_device_arrays(backend):
    for model in (np.ones((2, 3), np.int64), kb.full((2, 3), 1)):
        assert_holds(kb.zeros_like(model), np.zeros((2, 3)), np.int32)
        assert_holds(kb.zeros_like(model, dtype=np.float32), np.zeros((2, 3)), np.float32)
        assert_holds(kb.full_like(model, 9), np.full((2, 3), 9), np.int32)
        assert (kb.empty_like(model).shape, kb.empty_like(model).dtype) == ((2, 3), np.int32)


def test_zeros_are_zero_in_recycled_memory(backend):
    for _ in range(3):
        kb.full(1000, 7.0).free()
        assert not kb.zeros(1000).numpy().any()


def test_an_array_shares_no_memory_with_the_host(backend):
    host = ramp(8)
    array = kb.array(host)
    host[:] = -1
    before = array.numpy()
    saxpy[8](1, array, array)
    assert_array_equal(array.numpy(), 2 * ramp(8))
    assert_array_equal(before, ramp(8))


def test_repr_gives_shape_type_and_device(backend):
    text = repr(kb.zeros((13, 17)))
    assert_mentions(text, 13, 17, backend.backend)
    assert "float32" in text or "f32" in text


def test_queued_launches_run_in_order_each_with_its_own_scalars(backend):
    x, y = kb.full(10, 1.0), kb.zeros(10)
    for a in range(300):
        saxpy[1 + a % 10](a, x, y)
    expected = [sum(a for a in range(300) if a % 10 >= i) for i in range(10)]
    assert y.numpy().tolist() == expected


def test_host_and_device_arrays_mix(backend):
    on_device, host = kb.zeros(8), floats(8)
    saxpy[8](2, ramp(8), on_device)
    saxpy[8](3, on_device, host)
    assert_array_equal(host, 6 * ramp(8))


def test_a_device_array_is_never_reinterpreted(backend):
    y = kb.zeros(4)
    with pytest.raises(REJECTED) as caught:
        saxpy[4](1, kb.zeros((2, 2)), y)
    assert_mentions(caught.value, "x")
    with pytest.raises(TypeError) as caught:
        saxpy[4](1, y, kb.arange(4))
    assert_mentions(caught.value, "y")


def test_inputs_may_be_freed_or_dropped_while_in_flight(backend):
    x, y = kb.full(500, 1.0), kb.zeros(500)
    saxpy[500](1, x, y)
    x.free()
    saxpy[500](1, kb.full(500, 2.0), y)
    gc.collect()
    kb.full(500, 100.0)
    assert_array_equal(y.numpy(), 3)


def test_a_freed_array_raises(backend, other):
    x, y = kb.zeros(4), kb.zeros(4)
    saxpy[4](1, x, y)
    x.free()
    x.free()
    assert repr(x)
    for use in (x.numpy, lambda: x.to(other), lambda: saxpy[4](1, x, y)):
        with pytest.raises(MISUSE, match="free"):
            use()
    assert_array_equal(y.numpy(), 0)


def test_to_copies_between_devices_after_pending_work(backend, other):
    x = kb.array(ramp(8))
    saxpy[8](1, x, x)
    moved = x.to(other)
    saxpy[8](1, x, x)
    back = moved.to(backend.backend)
    assert (x.device, moved.device, back.device) == (backend, other, backend)
    assert_holds(back, 2 * ramp(8), np.float32)


def test_an_array_on_another_device_is_an_error_that_names_to(backend, other):
    here, there = kb.zeros(4), kb.array(ramp(4), device=other)
    with pytest.raises(MISUSE, match=r"\.to\(") as caught:
        saxpy[4](1, there, here)
    assert_mentions(caught.value, "x", backend.backend, other.backend)
    # The explicit choice wins even when all the arrays agree on another device.
    with pytest.raises(MISUSE, match=r"\.to\("):
        saxpy[4](1, there, there)


def test_the_innermost_choice_wins_and_ends_with_its_block(backend, other):
    outer = kb.full(4, 1.0)
    saxpy[4](1, outer, outer)
    with kb.use(other):
        inner = kb.full(4, 1.0)
        saxpy[4](2, inner, inner)
        with pytest.raises(MISUSE, match=r"\.to\("):
            saxpy[4](1, outer, outer)
    assert (inner.device, kb.zeros(1).device) == (other, backend)
    assert (inner.numpy()[0], outer.numpy()[0]) == (3, 2)
    with pytest.raises(KeyError), kb.use(other):
        raise KeyError
    assert kb.zeros(1).device == backend


def test_without_a_choice_a_launch_follows_its_arrays(backend, other):
    # A `with` block belongs to its thread, so a new thread has made no choice.
    def launch(x, y):
        saxpy[4](2, x, y)
        return y.numpy().tolist()

    here, there = kb.zeros(4), kb.zeros(4, device=other)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch, ramp(4), here).result() == [0, 2, 4, 6]
        assert pool.submit(launch, ramp(4), there).result() == [0, 2, 4, 6]
        with pytest.raises(MISUSE, match=r"\.to\("):
            pool.submit(launch, here, there).result()


def test_several_threads_launch_at_once(backend):
    def work(a):
        with kb.use(backend):
            x, y = kb.full(50, 1.0), kb.zeros(50)
            for _ in range(20):
                saxpy[50](a, x, y)
            return y.numpy().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[20 * a] * 50 for a in range(4)]


def test_a_device_describes_itself(backend, request):
    assert backend.backend == request.node.callspec.params["backend"]
    assert backend.name
    assert backend.kind
    assert backend == kb.device(backend.backend.upper())
    assert backend.backend == "debug" or backend in kb.devices()


def test_the_default_comes_from_the_environment_until_use_sets_it():
    code = """
import kernelbook as kb
print(kb.zeros(1).device.backend)
kb.use("cpu")
with kb.use("debug"):
    print(kb.zeros(1).device.backend)
print(kb.zeros(1).device.backend)
"""
    assert run_python(code, KERNELBOOK_BACKEND="debug") == ["debug", "debug", "cpu"]


def test_importing_loads_no_driver_and_no_notebook_library():
    loaded = run_python("import sys, kernelbook; print(*sys.modules)")
    assert not {"wgpu", "llvmlite", "cuda.bindings", "IPython", "ipywidgets", "plotly"} & {*loaded}


def test_ispc_is_another_name_for_cpu():
    assert kb.device("ispc") == kb.device("cpu")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has Metal")
@pytest.mark.parametrize("choose", ["device", "use"])
def test_a_missing_backend_says_why_and_what_works(choose):
    with pytest.raises(kb.BackendUnavailable, match=r"(?i)metal") as caught:
        getattr(kb, choose)("metal")
    assert_mentions(caught.value, "macOS", "cpu")


def test_asking_for_cuda_never_gives_the_cpu():
    try:
        device = kb.device("cuda")
    except kb.BackendUnavailable as error:
        assert_mentions(error, "cpu")
    else:
        assert device.backend == "cuda"


def test_an_unknown_backend_or_adapter_is_named():
    with pytest.raises((kb.BackendUnavailable, ValueError), match="vulcan"):
        kb.device("vulcan")
    with pytest.raises((kb.BackendUnavailable, ValueError), match="no such adapter"):
        kb.device("cpu", "no such adapter")
