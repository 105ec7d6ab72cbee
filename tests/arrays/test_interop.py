"""PyTorch, CuPy and JAX themselves. Each test skips without its library."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, Image, f32, vec4
from tests.arrays.test_dlpack import add, in_turn
from tests.conftest import BACKENDS

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
pytestmark = pytest.mark.xdist_group("libraries")  # Importing them takes seconds.
N, ROUNDS = 1 << 20, 3_000_000


@kb.kernel
def slow_copy(x: Array[f32], y: Array[f32], rounds: int):
    """One thread that takes milliseconds, and leaves the GPU free for whatever would overtake."""
    zero = 0.5
    for _ in range(rounds):
        zero = zero * zero
    for i in range(0, len(y), 1024):
        y[i] = x[i + int(zero)] + zero


@kb.kernel
def paint(image: Image, levels: Array[f32, 2]):
    image[index()] = vec4(levels[index()], 0, 0, 1)  # noqa: F821


@kb.kernel
def swap(rows: Array[vec4]):
    rows[index()] = rows[index()].wzyx  # noqa: F821


SHADER = """
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn twice(@builtin(global_invocation_id) i: vec3u) { y[i.x] *= 2; }
"""


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def gpu():
    if "cuda" not in BACKENDS or not any(each.backend == "cuda" for each in kb.devices()):
        pytest.skip("it needs an NVIDIA GPU")
    return kb.device("cuda")


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    device = request.getfixturevalue("gpu") if request.param == "cuda" else kb.device("cpu")
    with kb.use(device):
        yield request.param
    device.synchronize()


@pytest.fixture(params=["torch", "cupy"])
def library(request, gpu):
    """What the two have in common. `stall` keeps the current stream busy for some milliseconds."""
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        return SimpleNamespace(
            full=lambda n, value: module.full((n,), float(value), device="cuda"),
            stall=lambda: module.cuda._sleep(20_000_000),
            streams=[module.cuda.stream(None), module.cuda.stream(module.cuda.Stream())],
            from_dlpack=module.from_dlpack,
            asarray=lambda array: module.as_tensor(array, device="cuda"),
        )
    text = 'extern "C" __global__ void f() { for (auto t = clock64(); clock64() < t + 20000000;); }'
    spin = module.RawKernel(text, "f")
    return SimpleNamespace(
        full=lambda n, value: module.full(n, value, "f4"),
        stall=lambda: spin((1,), (1,), ()),
        streams=[module.cuda.Stream.null, module.cuda.Stream(non_blocking=True)],
        from_dlpack=module.from_dlpack,
        asarray=module.asarray,
    )


def test_tensors_go_into_kernels_in_place(torch, where):
    host = np.arange(40, dtype="f4")
    tensor = torch.tensor(host, device=where)
    for _ in range(3):
        for x, y in [
            (np.s_[:8], np.s_[9:17]),
            (np.s_[1:17:2], np.s_[2:18:2]),
            (np.s_[3:], np.s_[3:]),
        ]:
            part = tensor[y]
            add[part](tensor[x], part)
            host[y] += host[x]
    add[40](tensor, tensor)
    add[0](tensor[:0], tensor[:0])
    swap[9](tensor[1:37].view(9, 4))
    swap[4](tensor[:16].view(4, 4).T)
    host *= 2
    host[1:37] = host[1:37].reshape(9, 4)[:, ::-1].ravel()
    host[:16] = host[:16].reshape(4, 4)[::-1].ravel()
    assert tensor.tolist() == host.tolist()


def test_tensors_go_into_wgsl_and_cuda(torch, where):
    tensor, twice = torch.ones(8, device=where), kb.wgsl(SHADER).twice
    twice[8](tensor)
    twice[3](tensor[1:4])
    assert tensor.tolist() == [2, 4, 4, 4, 2, 2, 2, 2]
    if where == "cuda":
        text = "__global__ void one(float* y, int n) { if (threadIdx.x < n) y[threadIdx.x] = 1; }"
        one = kb.cuda(text).one
        one[2](tensor[1:], 2)
        one[2](tensor[5::2], 2)
        assert tensor.tolist() == [2, 1, 1, 4, 2, 1, 2, 1]


def test_cpu_tensors_are_written_back(torch, backend):
    tensor = torch.arange(6, dtype=torch.float64)
    add[3](tensor[:3], tensor[3:])
    assert tensor.tolist() == [0, 1, 2, 3, 5, 7]


def test_each_type_both_ways(torch, where):
    for name in ("bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"):
        host = (np.arange(12).reshape(3, 4) % 3).astype(name)
        tensor = torch.tensor(host, device=where)
        for index in (np.s_[...], np.s_[1:], np.s_[:0], np.s_[1, 1]):
            array = kb.from_dlpack(tensor[index])
            back = torch.from_dlpack(array)
            assert array.device.backend == where and array.dtype == host.dtype
            assert back.dtype == tensor.dtype and back.tolist() == host[index].tolist()
            assert not back.numel() or back.data_ptr() == tensor[index].data_ptr()


def test_array_copies_and_operations_share(torch, where):
    tensor = torch.arange(6.0, device=where)
    copy, total = kb.array(tensor), kb.ones(6) + tensor
    tensor.zero_()
    assert copy.numpy().tolist() == [0, 1, 2, 3, 4, 5]
    assert total.numpy().tolist() == [1, 2, 3, 4, 5, 6]
    assert kb.zeros_like(tensor).shape == (6,)


def test_tensors_that_are_refused(torch, where):
    ones = torch.ones(4, device=where)
    for tensor, error, words in [
        (ones.clone().requires_grad_(), TypeError, r"requires grad(.|\n)*\.detach\(\)"),
        (ones.bfloat16(), TypeError, "bfloat16"),
        (ones.cfloat(), TypeError, "complex64"),
        (ones.cfloat().conj().imag, TypeError, "resolve_neg"),
        (ones.to_sparse(), BufferError, "dense|strided"),
        (ones.to("meta"), BufferError, "meta"),
    ]:
        for attempt in (lambda x: add[4](x, ones), kb.from_dlpack, kb.array):
            with pytest.raises(error, match=words):
                attempt(tensor)


def test_tensors_as_pictures(torch, where, monkeypatch):
    levels, stills = torch.ones(4, 6, device=where), []
    monkeypatch.setattr("kernelbook.display._show.viewers", [stills.append])
    kb.show(levels)
    assert stills[0].size == (6, 4)
    for view in (kb.live(paint, size=(6, 4), levels=levels), kb.live(lambda: levels)):
        picture = view.snapshot()
        view.close()
        assert picture.shape == (4, 6, 4) and (picture[..., 0] == 255).all()


def test_jax_arrays_are_read_but_never_written(where):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(64, dtype="f4"), jax.devices(where)[0]) * 2
    y = kb.ones(64)
    add[x](x, y)
    assert jax.numpy.from_dlpack(y).tolist() == [2 * n + 1 for n in range(64)]
    assert kb.from_dlpack(x)._memory.handle == x.unsafe_buffer_pointer()
    for given in (x, kb.from_dlpack(x)):
        with pytest.raises(TypeError, match="read-only"):
            add[64](y, given)
    with pytest.raises(TypeError, match="bfloat16"):
        add[64](x.astype("bfloat16"), y)
    with pytest.raises(TypeError, match=r"jax\.jit"):
        jax.jit(lambda traced: add[64](traced, y))(x)


def test_a_launch_runs_where_the_tensor_lives(torch, gpu):
    tensor = torch.ones(4, device="cuda")
    with kb.profile() as profile:
        add[4](tensor, tensor)
    assert not {"upload", "download"} & set(profile.events.kind) and tensor.tolist() == [2] * 4
    with kb.use("cpu"), pytest.raises(ValueError, match="lives on cuda"):
        add[4](tensor, tensor)
    with pytest.raises(BufferError, match=r"kb\.from_dlpack"), kb.use(gpu), kb.graph():
        add[4](tensor, tensor)
    array = kb.from_dlpack(tensor)
    with kb.use(gpu), kb.graph() as graph:
        add[4](array, array)
    graph.replay()
    assert torch.from_dlpack(array).tolist() == [4] * 4


def test_a_repeated_launch_notices_each_change(torch, gpu):
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    own = kb.zeros(4, device=gpu)
    for _ in range(3):
        for target in (y, y, own, own, y):
            add[target](x, target)
    assert y.tolist() == [9] * 4 and own.tolist() == [6] * 4
    with pytest.raises(TypeError, match="requires grad"):
        add[y](x.requires_grad_(), y)
    add[y](x.requires_grad_(False), y)
    gpu.reset()
    add[y](x, y)
    assert y.tolist() == [11] * 4
    chain = torch.zeros(9, device="cuda")
    for _ in range(3):
        in_turn[1](chain[:-1], torch.zeros(8, device="cuda"))
        in_turn[1](torch.zeros(8, device="cuda"), chain[1:])
        in_turn[1](chain[:-1], chain[1:])
        assert chain.tolist() == list(range(9))


def rounds_on_each_stream(library):
    """Compiling and first allocations wait, so only the later rounds are races."""
    for stream in library.streams:
        with stream:
            yield from range(1, 4)


def test_a_launch_follows_the_current_stream(library):
    for value in rounds_on_each_stream(library):
        x, y = library.full(N, 0), library.full(N, 0)
        library.stall()
        x += value
        add[N](x, y)
        assert float(y.min()) == float(y.max()) == value


def test_the_current_stream_follows_a_launch(library, gpu):
    for value in rounds_on_each_stream(library):
        y = library.full(N, 0)
        slow_copy[1](library.full(N, value), y, ROUNDS)
        library.full(N, -1)  # It takes the memory of that temporary.
        assert float(y[::1024].min()) == value
        with kb.use(gpu), kb.stream():
            slow_copy[1](library.full(N, 2 * value), y, ROUNDS)
        assert float(y[::1024].min()) == 2 * value


def test_an_operation_is_ordered_both_ways(library, gpu):
    ones, scratch = kb.ones(N, device=gpu), kb.ones(N, device=gpu)
    for value in rounds_on_each_stream(library):
        x = library.full(N, 0)
        library.stall()
        x += value
        slow_copy[1](ones, scratch, 2 * ROUNDS)
        total = ones + x
        x *= 0
        assert float(x.max()) == 0 and (total.numpy() == 1 + value).all()


def test_an_import_follows_its_producer_and_holds_its_memory(library, gpu):
    y = kb.zeros(N, device=gpu)
    for value in rounds_on_each_stream(library):
        x = library.full(N, 0)
        library.stall()
        x += value
        assert (kb.from_dlpack(x).numpy() == value).all()
        slow_copy[1](kb.from_dlpack(library.full(N, value)), y, ROUNDS)
        library.full(N, -1)
        assert (y.numpy()[::1024] == value).all()


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_an_export_is_ordered_and_not_reused_under_its_consumer(library, gpu, protocol):
    for value in rounds_on_each_stream(library):
        x, y = kb.full(N, float(value), device=gpu), kb.zeros(N, device=gpu)
        slow_copy[1](x, y, ROUNDS)
        theirs = getattr(library, protocol)(y)
        early = theirs[::1024].min()
        y.free()
        library.stall()
        late = theirs[::1024].min()
        del theirs, y
        others = [kb.zeros(N, device=gpu) for _ in range(3)]
        assert float(early) == float(late) == value and len(others) == 3


def test_jax_temporaries_outlast_the_launch(gpu):
    jax = pytest.importorskip("jax")
    y, square = kb.zeros(N, device=gpu), jax.numpy.ones((4096, 4096))
    for value in range(1, 5):
        slow_copy[1](jax.numpy.full(N, value / 4096) * (square @ square)[0, 0], y, ROUNDS)
        others = [jax.numpy.full(N, -1.0) for _ in range(4)]
        assert (y.numpy()[::1024] == value).all() and float(others[0][0]) == -1


def test_a_producer_with_only_the_cuda_interface(gpu):
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(12, dtype="f4")

    def speaking(**changes):
        interface = x[::-2].__cuda_array_interface__ | changes
        return type("Producer", (), {"__cuda_array_interface__": interface})()

    assert kb.from_dlpack(speaking()).numpy().tolist() == [11, 9, 7, 5, 3, 1]
    add[6](kb.ones(6, device=gpu), speaking(stream=None))
    assert x[::-2].tolist() == [12, 10, 8, 6, 4, 2]
    for changes, error, words in [
        ({"mask": x}, BufferError, "mask"),
        ({"stream": 0}, BufferError, "stream 0"),
        ({"data": (np.zeros(99).ctypes.data + 80, False)}, BufferError, "none of"),
        ({"data": (x[11:].data.ptr, True)}, TypeError, "read-only"),
    ]:
        with pytest.raises(error, match=words):
            add[6](x[:6].copy(), speaking(**changes))


def test_cupy_shares_unified_memory(gpu):
    cupy = pytest.importorskip("cupy")
    array = kb.zeros(8, device=gpu, memory="unified")
    theirs = cupy.from_dlpack(array)
    add[8](cupy.ones(8, "f4"), theirs)
    assert theirs.tolist() == array.numpy().tolist() == [1] * 8
