"""What is particular to render pipelines: above all, that their textures cannot be noticed."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, Image, f32, i32, vec3, vec4
from kernelbook.backends.webgpu import _native, _understudy, _watchdog
from kernelbook.lang import fragment_position, index, vertex_index

SCREEN = np.array([(-1, -1, 0.5, 1), (3, -1, 0.5, 1), (-1, 3, 0.5, 1)], f32)
SIZE = 64, 3
"""Its rows suit a copy command; others take a shader."""


@pytest.fixture
def device(backend):
    if not backend._connection.driver.has_pipelines:
        pytest.skip("it has no render pipelines")
    return backend


def placed(position: vec4):
    return position


def flat(shade: f32):
    return vec4(shade)


ADDING = kb.Rasterizer(placed, flat, depth="less_equal", blend="add")


@kb.kernel
def double(image: Image):
    image[index()] *= 2


@kb.kernel
def copy(to: Image, image: Image):
    to[index()] = image[index()]


SHADER = kb.wgsl("""
    @group(0) @binding(0) var<storage, read_write> pixels: array<vec4f>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) at: vec3u) {
        pixels[at.x] *= 2.0;
    }""")


@pytest.mark.parametrize(("size", "samples"), [(SIZE, 1), ((32, 2), 4), ((8, 8), 1)])
def test_any_order_of_draws_and_other_work_gives_what_arithmetic_does(device, size, samples):
    """Launches and a graph are prepared before the first draw, so their caches have to yield."""
    target, screen = kb.Framebuffer(size, samples), kb.array(SCREEN)
    color, depth, other = target.color, target.depth, kb.zeros(size[::-1], vec4)
    pixels, model = color.reshape(size[0] * size[1], 4), {"color": 0.0, "depth": 1.0}
    for _ in range(2):
        double[color](color)
        SHADER.main[len(pixels)](pixels)
    with kb.graph() as doubling:
        double[color](color)

    def draw():
        ADDING.draw(target, screen, shade=1)
        return {"color": model["color"] + 1, "depth": 0.5} if model["depth"] >= 0.5 else {}

    def look(array, name):
        assert_array_equal(array.numpy(), model[name])

    def doubled(_):
        return {"color": 2 * model["color"]}

    steps = [
        *[draw] * 5,
        lambda: target.clear(3, 0.75) or {"color": 3, "depth": 0.75},
        lambda: doubled(double[color](color)),
        lambda: doubled(SHADER.main[len(pixels)](pixels)),
        lambda: doubled(doubling.replay()),
        lambda: color.__setitem__(..., np.full(color.shape, 5, f32)) or {"color": 5},
        lambda: color.__setitem__(..., kb.zeros(size[::-1], vec4)) or {"color": 0},
        lambda: depth.__setitem__(..., 0.25) or {"depth": 0.25},
        lambda: depth.__setitem__(..., 1) or {"depth": 1},
        lambda: copy[other](other, color) or look(other, "color"),
        lambda: look(color, "color"),
        lambda: look(depth.copy(), "depth"),
    ]
    for step in np.random.default_rng(0).choice(steps, 300):
        model |= step() or {}
        if model["color"] > 500:  # Half precision has to hold it.
            model |= steps[5]()


def test_a_pixel_that_is_changed_and_changed_back_has_set_its_samples(device):
    target = kb.Framebuffer((1, 1), 4)
    half = [(0, -3, 0.5, 1), (0, 3, 0.5, 1), (3, 0, 0.5, 1)]
    ADDING.draw(target, half, shade=2)
    for value in (7, 1):
        target.color[0, 0] = vec4(value)
        ADDING.draw(target, SCREEN * (1, 1, 1.5, 1), shade=0)
    assert_array_equal(target.color.numpy(), 1)


def looked_up(image: Image):
    at = fragment_position()
    return image[int(at.y), int(at.x)] + 1


def test_one_framebuffer_is_read_by_a_draw_to_another(device):
    a, b = kb.Framebuffer(SIZE), kb.Framebuffer(SIZE)
    relay, screen = kb.Rasterizer(placed, looked_up, depth=None), kb.array(SCREEN)
    for _ in range(4):
        relay.draw(a, screen, image=b)
        relay.draw(b, screen, image=a)
    assert_array_equal(
        [a.color.numpy(), b.color.numpy()], np.full((2, 3, 64, 4), [[[[7]]], [[[8]]]])
    )


def test_arrays_outlive_their_framebuffer_and_its_textures_do_not(device):
    painter, target = device._connection.driver.painter, kb.Framebuffer(SIZE, 4)
    ADDING.draw(target, SCREEN, shade=2)
    color, handle = target.color, target.color._memory.handle
    del target
    gc.collect()
    reused = kb.full(SIZE[::-1], 9, f32)
    device.synchronize()
    assert not any(handle in key[:2] for key in painter._canvases)
    assert_array_equal(color.numpy(), 2)
    assert_array_equal(reused.numpy(), 9)
    target = kb.Framebuffer(SIZE)
    ADDING.draw(target, SCREEN, shade=4)
    target.color.free()
    device.synchronize()
    assert_array_equal(target.depth.numpy(), 0.5)


def test_draws_outlast_a_later_device_of_the_same_adapter(device):
    target = kb.Framebuffer(SIZE)
    device._adapter.open()
    gc.collect()
    ADDING.draw(target, SCREEN, shade=2)
    assert_array_equal(target.color.numpy(), 2)


@pytest.fixture
def passes(monkeypatch):
    """The drawings of each render pass, and None for each compute pass."""
    seen, draw, compute = [], _native.encode_drawings, _native._encode_pass

    def note(encoder, entries, writes):
        seen.append(sum(1 + len(drawing.repeats) for drawing, _, _ in entries))
        draw(encoder, entries, writes)

    monkeypatch.setattr(_native, "encode_drawings", note)
    monkeypatch.setattr(
        _native, "_encode_pass", lambda *given: seen.append(None) or compute(*given)
    )
    return seen


@kb.kernel
def spoil(faces: Array[i32, 2]):
    faces[0, 1] = -1


def test_draws_share_a_pass_until_their_faces_change(device, passes):
    target, screen, faces = kb.Framebuffer(SIZE), kb.array(SCREEN), kb.array([(0, 1, 2)], i32)
    spoil[1](kb.zeros((1, 3), i32))
    for _ in range(2):
        passes.clear()
        target.clear()
        for _ in range(20):
            ADDING.draw(target, screen, faces=faces, shade=1)
        device.synchronize()
    # An idle device gets the first at once. On Metal, a dispatch counts each pass.
    assert passes in ([1, 19], [1, None, 19, None])
    assert_array_equal(target.color.numpy(), 20)
    with pytest.raises(IndexError, match="index 2 is out of range for 2 vertices"):
        ADDING.draw(target, screen[:2], faces=faces, shade=1)
        device.synchronize()
    spoil[1](faces)
    for _ in range(6):
        with pytest.raises(IndexError, match="index -1 is out of range for 3 vertices"):
            ADDING.draw(target, screen, faces=faces, shade=1)
            device.synchronize()
    assert_array_equal(target.color.numpy(), 20)


def test_a_long_draw_is_cut_into_bands(device, passes, monkeypatch):
    monkeypatch.setattr(device._connection.driver.painter, "_ration", _watchdog.Ration(1, 30))
    target = kb.Framebuffer((10, 11))
    target.clear(2)
    ADDING.draw(target, SCREEN, shade=1)
    assert_array_equal(target.color.numpy(), 3)
    assert passes.count(1) == 4


@kb.struct
class Corner:
    place: vec4
    tint: vec3
    number: i32
    weight: f32


def tinted(corner: Corner, extra: f32, table: Array[f32]):
    print("vertex", vertex_index())
    return corner.place, corner.tint * corner.weight + extra + table[vertex_index()], corner.number


def chosen(tint, number, alphas: Array[f32]):
    while alphas[0] < 0:
        pass
    return vec4(tint, alphas[number])


def corners():
    made = np.zeros(3, Corner.dtype)
    made["place"], made["tint"], made["number"], made["weight"] = SCREEN, (1, 2, 3), (1, 2, 3), 2
    return made


def test_stages_fetch_structs_and_views_and_can_print_and_fault(device, capsys, monkeypatch):
    target, rasterizer = kb.Framebuffer((4, 2)), kb.Rasterizer(tinted, chosen, depth=None)
    extra = kb.array([0, 1] * 3, f32)[1::2]

    def draw(table, alphas):
        rasterizer.draw(target, corners(), extra, faces=[(1, 2, 0)], table=table, alphas=alphas)
        return target.color.numpy()

    assert abs(draw([8] * 3, [0, 5, 6, 7]) - (11, 13, 15, 6)).max() < 0.01
    assert set(capsys.readouterr().out.splitlines()) == {"vertex 0", "vertex 1", "vertex 2"}
    with pytest.raises(IndexError, match=r"(?s)index 2 .*table\[vertex_index.*test_pipeline.py"):
        draw([8] * 2, [0, 5, 6, 7])
    with pytest.raises(IndexError, match=r"alphas\[number\]"):
        draw([8] * 3, [0, 5])
    monkeypatch.setattr(device, "loop_budget", 2048)
    with pytest.raises(kb.KernelError, match="loop budget"):
        draw([8] * 3, [-1] * 4)


def test_a_profile_has_one_launch_for_each_draw(device):
    target, screen = kb.Framebuffer(SIZE), kb.array(SCREEN)
    with kb.profile() as profile:
        for _ in range(3):
            ADDING.draw(target, screen, shade=1)
            double[target.color](target.color)
    launches = profile.events.query("kind == 'launch'")
    assert list(launches.name) == ["placed, flat", "double"] * 3
    assert (launches.duration_us > 0).all()
    assert_array_equal(target.color.numpy(), 14)


def test_a_fragment_stage_that_could_fault_keeps_the_depth_test(device):
    target, rasterizer = kb.Framebuffer(SIZE), kb.Rasterizer(placed, looked_up)
    for z, shade in ((0.5, 1), (1.5, 2), (0.25, 3), (1, 4)):
        rasterizer.draw(target, SCREEN * (1, 1, z, 1), image=kb.full(SIZE[::-1], shade, vec4))
    assert_array_equal(target.color.numpy(), 4)
    assert_array_equal(target.depth.numpy(), 0.125)


def test_a_draw_that_crashes_the_compiler_is_an_error(device, monkeypatch):
    if device.backend == "gl":
        pytest.skip("one backend will do, as it takes another process")
    dying = (
        "import os, wgpu.backends.wgpu_native as native\n"
        "from kernelbook.backends.webgpu import _understudy_child as child\n"
        "make = native.GPUDevice.create_render_pipeline\n"
        "native.GPUDevice.create_render_pipeline = lambda *a, **k: make(*a, **k) and os._exit(1)\n"
        "child.main()"
    )
    driver = device._connection.driver
    monkeypatch.setattr(_understudy, "COMMAND", ("-c", dying))
    name, features = driver._device.adapter.info["device"], [*driver._device.features]
    understudy = _understudy.Understudy(device.backend, name, features)
    monkeypatch.setattr(driver._kernels, "_understudy", understudy)
    with pytest.raises(kb.CompileError, match="shader compiler crashes"):
        kb.Rasterizer(tinted, chosen).draw(
            kb.Framebuffer(SIZE), corners(), [0.0] * 3, table=[0] * 3, alphas=[0] * 4
        )
