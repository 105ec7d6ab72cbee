"""The protocols themselves, with NumPy and small stand-ins as the other library."""

import _thread
import ctypes
import gc
import itertools
import subprocess
import sys
import threading
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32
from tests.conftest import BACKENDS

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
VIEWS = [np.s_[...], np.s_[1:], np.s_[:, 1::2], np.s_[2, 1:], np.s_[:0], np.s_[1, 2, ...]]


class Foreign:
    """Speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Old(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Streamed(Foreign):
    """Like CuPy's arrays, it names its stream. Its memory outlasts a reset."""

    def __init__(self, array):
        self.array, self.kept = array, array.__dlpack__()
        self.place = array.__dlpack_device__()
        self.__cuda_array_interface__ = {
            "data": (array._memory.handle, False),
            "shape": array.shape,
            "typestr": array.dtype.str,
            "stream": array.device._connection.driver.native_stream,
        }

    def __dlpack_device__(self):
        return self.place


class Pair(NamedTuple):
    x: object
    y: object


@kb.struct
class Both:
    x: Array[f32]
    y: Array[f32]


@kb.kernel
def add(x: Array[f32], y: Array[f32]):
    i = index()  # noqa: F821
    y[i] += x[i]


@kb.kernel
def add_pair(pair):
    i = index()  # noqa: F821
    pair.y[i] += pair.x[i]


@kb.kernel
def in_turn(x: Array[f32], y: Array[f32]):
    """One thread, whose result shows whether it saw its own writes."""
    for i in range(len(y)):
        y[i] = x[i] + 1


def header_of(capsule):
    """The version and the flags, by the offsets in dlpack.h."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned")
    return (ctypes.c_uint32 * 2).from_address(pointer), ctypes.c_uint64.from_address(pointer + 24)


@pytest.fixture
def cpu():
    with kb.use("cpu") as device:
        yield device


@pytest.fixture
def sharing(backend):
    if backend.backend not in ("cpu", "debug", "cuda", "hip"):
        pytest.skip("wgpu shares no memory")
    return backend


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_type_is_shared_both_ways(cpu, dtype):
    host = (np.arange(24).reshape(4, 6) % 5).astype(dtype)
    for view in [*(host[index] for index in VIEWS), host.T]:
        for given in (view, Foreign(view)):
            array = kb.from_dlpack(given)
            back = np.from_dlpack(array)
            assert (array.shape, array.dtype, array.device) == (view.shape, view.dtype, cpu)
            assert back.dtype == view.dtype and np.array_equal(back, view)
            assert not view.size or back.ctypes.data == view.ctypes.data


def test_imports_are_written_in_place_and_kept_alive(cpu):
    host = np.arange(10, dtype="f4")
    array, alive = kb.from_dlpack(Foreign(host[::-2])), weakref.ref(host)
    add[5](np.ones(5, "f4"), array)
    assert host.tolist() == [0, 2, 2, 4, 4, 6, 6, 8, 8, 10]
    del host
    assert array.numpy().tolist() == [10, 8, 6, 4, 2] and cpu.memory().arrays == 0
    del array
    assert alive() is None


def test_only_the_whole_of_an_import_is_freed(cpu):
    host = np.arange(12, dtype=np.int32)
    imported = kb.from_dlpack(host[1::2])
    with pytest.raises(ValueError, match="view of part"):
        imported[2:].free()
    assert imported.tolist() == host[1::2].tolist()
    imported.free()
    with pytest.raises(ValueError, match="has been freed"):
        imported.numpy()


def test_copy_and_device(backend):
    host = np.arange(6, dtype="f4")
    copied = kb.from_dlpack(Foreign(host), device=backend, copy=True)
    made = kb.array(Foreign(host))
    host[:] = 0
    for array in (copied, made):
        assert array.device is backend and array.numpy().tolist() == [0, 1, 2, 3, 4, 5]
    if backend.kind not in ("cpu", "interpreter"):
        with pytest.raises(BufferError, match="only as a copy"):
            kb.from_dlpack(host, device=backend, copy=False)
        with pytest.raises(BufferError, match="only as a copy"):
            np.from_dlpack(made, device="cpu", copy=False)
    np.from_dlpack(made, device="cpu", copy=True)[:] = 9
    assert np.from_dlpack(made, device="cpu").tolist() == [0, 1, 2, 3, 4, 5]


def test_flags_and_versions(cpu):
    array, frozen = kb.arange(4.0), np.arange(4, dtype="f4")
    frozen.flags.writeable = False
    assert array.__dlpack_device__() == (1, 0) and not hasattr(array, "__cuda_array_interface__")
    assert '"dltensor"' in repr(array.__dlpack__()) + repr(array.__dlpack__(max_version=(0, 8)))
    for source, copy, expected in [(array, None, 0), (array, True, 2), (frozen, False, 1)]:
        capsule = kb.from_dlpack(source).__dlpack__(max_version=(1, 3), copy=copy)
        version, flags = header_of(capsule)
        assert (version[0], flags.value) == (1, expected)
    assert np.from_dlpack(Old(array)).tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="read-only"):
        kb.from_dlpack(frozen).__dlpack__()


def test_nothing_writes_a_read_only_array(cpu):
    frozen, ones = np.zeros(4, "f4"), kb.ones(4)
    frozen.flags.writeable = False
    for _ in range(2):
        add[4](ones, kb.zeros(4))  # The fast path learns a launch of the same shapes.
    imports = [kb.from_dlpack(each) for each in (frozen, Foreign(frozen), Old(np.zeros(4, "f4")))]
    for given in (*imports, imports[0][:], Foreign(frozen), Old(np.zeros(4, "f4"))):
        add[4](given, ones)
        with pytest.raises(TypeError, match=r"`y`.* read-only"):
            add[4](ones, given)
    for value in (0, ones, np.ones(4, "f4")):
        with pytest.raises((TypeError, ValueError), match="read-only"):
            imports[0][:] = value
    with pytest.raises((TypeError, ValueError), match="read-only"):
        imports[0] += 1
    for result in (imports[0].copy(), imports[0] + 1, kb.zeros_like(imports[0])):
        add[4](ones, result)
    assert not frozen.any()


def test_refusals_name_the_fix(cpu):
    class Newer(Foreign):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            header_of(capsule)[0][0] = 2
            return capsule

    class OnMetal(Foreign):
        def __dlpack_device__(self):
            return 8, 0

    array, host = kb.zeros(4), np.zeros(4, "f4")
    for attempt, error, words in [
        (lambda: kb.from_dlpack(Foreign(np.zeros(2, "c8"))), TypeError, "complex64.*pairs"),
        (lambda: kb.from_dlpack(np.zeros(2, ">f4")), TypeError, ">f4"),
        (lambda: kb.from_dlpack(np.zeros(9, "u1")[1:].view("f4")), BufferError, "aligned"),
        (lambda: kb.from_dlpack([1, 2]), TypeError, "kb.array"),
        (lambda: kb.from_dlpack(Newer(host)), BufferError, "DLPack 2"),
        (lambda: add[4](OnMetal(host), array), BufferError, "move it to the CPU"),
        (lambda: array.__dlpack__(stream=5), ValueError, "stream 5"),
        (lambda: array.__dlpack__(dl_device=(2, 0)), BufferError, r"\.to\("),
        (lambda: array[::-1].__dlpack__(), BufferError, "reversed"),
        (lambda: kb.zeros(2, np.dtype("f4,i4")).__dlpack__(), BufferError, "structs"),
    ]:
        with pytest.raises(error, match=words):
            attempt()


def test_wgpu_names_the_way_out(backend):
    if backend.backend in ("cpu", "debug", "cuda", "hip"):
        pytest.skip("it shares its memory")
    array = kb.zeros(3)
    for attempt in (array.__dlpack__, array.__dlpack_device__):
        with pytest.raises(kb.Unsupported, match=r"\.numpy\(\).*\.to\(") as caught:
            attempt()
        assert isinstance(caught.value, BufferError)


def test_host_arrays_of_another_library_are_written_back(backend):
    x, y = np.arange(5.0), np.ones(10, "f4")
    given = Foreign(y[::2])
    add[given](Foreign(x), y=given)
    add_pair[5](Pair(Foreign(x), given))
    add_pair[5](Both(Foreign(x), given))
    assert y[::2].tolist() == (1 + 3 * x).tolist() and (y[1::2] == 1).all()


def test_overlapping_arguments_see_each_other(sharing):
    def imported(array):
        return kb.from_dlpack(Foreign(array))

    for first, second in itertools.product((lambda array: array, Foreign, imported), repeat=2):
        for _ in range(2):  # The fast path learns launches that do not overlap.
            in_turn[1](first(kb.zeros(9)[:-1]), second(kb.zeros(9)[1:]))
        array = kb.zeros(9)
        in_turn[1](first(array[:-1]), second(array[1:]))
        assert array.numpy().tolist() == list(range(9)), (first, second)
    lent = kb.zeros(9)
    parts = Foreign(lent[:-1]), Foreign(lent[1:])
    parts = [kb.from_dlpack(Foreign(imported(part.array))) for part in parts]
    in_turn[1](*parts)
    assert lent.numpy().tolist() == list(range(9))


def test_separate_imports_of_one_host_array(cpu):
    host = np.zeros(9, "f4")
    x, y = kb.from_dlpack(host[:-1]), kb.from_dlpack(host[1:])
    for _ in range(3):
        host[:] = 0
        in_turn[1](x, y)
        assert host.tolist() == list(range(9))
    y[:] = x
    assert host.tolist() == [0, *range(8)]


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_numpy_views_host_visible_memory_in_place(sharing, memory):
    array = kb.zeros(1000, memory=memory)
    add[1000](kb.ones(1000), array)
    is_amds = (sharing.backend, memory) == ("hip", "unified")  # DLPack has no kind for that.
    view = np.from_dlpack(array, device="cpu" if is_amds else None)
    assert (view == 1).all() and np.from_dlpack(array, device="cpu").ctypes.data == view.ctypes.data
    view[:] = 5
    assert (array.numpy() == 5).all()
    kinds = {"cuda": {"pinned": 3, "unified": 13}, "hip": {"pinned": 11, "unified": 10}}
    assert array.__dlpack_device__()[0] == kinds.get(sharing.backend, {}).get(memory, 1)


@pytest.mark.parametrize("ending", ["del", "free", "reset"])
def test_an_export_outlives_its_array(sharing, ending):
    array = kb.array(np.full(50_000, 7, "f4"))
    capsule = array.__dlpack__(max_version=(1, 0))
    holder, place = Foreign(None), array.__dlpack_device__()
    holder.__dlpack_device__ = lambda: place
    holder.__dlpack__ = lambda **_: capsule
    {"del": gc.collect, "free": array.free, "reset": sharing.reset}[ending]()
    del array
    sharing.synchronize()
    others = [kb.zeros(50_000) for _ in range(3)]
    assert (kb.from_dlpack(holder).numpy() == 7).all() and not others[0].numpy().any()


def test_an_export_is_given_back_on_any_thread_and_during_an_exception(cpu):
    def export():
        host = np.zeros(3, "f4")
        return kb.from_dlpack(host).__dlpack__(), weakref.ref(host)

    *capsules, alive = export()
    thread = threading.Thread(target=capsules.clear)
    thread.start()
    thread.join()
    assert alive() is None
    *capsules, alive = export()
    with pytest.raises(ZeroDivisionError):
        print(capsules.pop(), 1 / 0)
    assert alive() is None


def test_exports_at_exit_are_quiet(sharing):
    if sharing.backend in ("debug", "hip"):
        pytest.skip("it has nothing of its own here, or a child would lack its mock")
    script = f"""if True:
        import builtins, kernelbook as kb
        a = kb.zeros(9, device={sharing.backend!r})
        builtins.kept = a.__dlpack__(), kb.zeros(9, device=a.device).__dlpack__(max_version=(1, 0))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_to_works_between_any_two_backends(backend):
    host = np.arange(24, dtype="i2").reshape(4, 6)
    array = kb.array(host)
    for device in (each for each in kb.devices() if each.backend in BACKENDS):
        for index in (np.s_[...], np.s_[1:3], np.s_[:0]):
            moved = array[index].to(device)
            assert moved.device is device and np.array_equal(moved.numpy(), host[index])


def test_a_fault_on_another_library_s_thread_is_raised_by_the_main_one(backend):
    short, long, launched = kb.zeros(2), kb.zeros(4), threading.Event()

    def backward():
        in_turn[1](short, long)
        launched.set()

    _thread.start_new_thread(backward, ())
    assert launched.wait(60)
    with pytest.raises(kb.KernelError, match=r"`in_turn`.*out of range"):
        backend.synchronize()
    backend.synchronize()


def test_a_repeated_launch_survives_a_reset(sharing):
    if sharing._connection.driver.native_stream is None:
        pytest.skip("only a GPU's arrays name a stream")
    x, y = Streamed(kb.ones(4)), Streamed(kb.zeros(4))
    add[4](x, y), add[4](x, y)
    sharing.synchronize()
    sharing.reset()
    in_turn[1](y, y)  # It meets only one of the two again.
    add[4](x, y)
    assert kb.array(y).numpy().tolist() == [4] * 4
