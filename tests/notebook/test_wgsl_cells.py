"""`%%gpu` cells of WGSL, with each flag."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.notebook._languages import language_of

SCALE = """
struct Settings { factor: f32, count: u32 }
@group(0) @binding(0) var<storage, read_write> data: array<vec3f>;
@group(0) @binding(1) var<uniform> settings: Settings;
override SHIFT = 0.0;

@compute @workgroup_size(4)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < settings.count) {
        data[id.x] = data[id.x] * settings.factor + SHIFT;
    }
}
"""
PAINT = """
struct Inputs { resolution: vec2f, frame: u32, gain: f32 }
@group(0) @binding(0) var<uniform> inputs: Inputs;
@group(0) @binding(1) var<uniform> mouse: vec2u;
@group(0) @binding(2) var<storage> tints: array<vec3f>;
@group(0) @binding(3) var screen: texture_storage_2d<rgba32float, write>;

@compute @workgroup_size(4, 4)
fn paint(@builtin(global_invocation_id) id: vec3u) {
    let ramp = vec2f(id.xy + mouse) / inputs.resolution;
    textureStore(screen, id.xy, vec4(vec3(ramp, inputs.gain) * tints[1], 1));
}
"""


@pytest.fixture
def data(cell, shell):
    cell("data, factor, count = np.ones((6, 3)), 2, 5")
    return shell.user_ns["data"]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (SCALE, "wgsl"),
        ("\ufeff@compute @workgroup_size(1) fn main() {}", "wgsl"),
        ("const N = 1; @compute @workgroup_size(N) fn main() {", "wgsl"),
        ("// Like a __global__ function.\nfn f() {}", "wgsl"),
        ("template <class T> __global__ void k(T* a) {}", "cuda"),
        ('extern "C" __global__\nvoid k() {}', "cuda"),
        ("/* It's a port of\ndef k(a):\n*/\nfn k() {}", "wgsl"),
        ("// Cut from a ''' string.\nfn k() {}", "wgsl"),
        ("/* It's empty. */ __global__ void k() {}", "cuda"),
        ("#include <cstdio>\nint main() { return 0; }", "cuda"),
        (f"text = '''{SCALE}'''\nprint(text", "python"),
        ("@compute\ndef f(): pass", "python"),
        ("#include <this>\nx = 1", "python"),
        ("kb.cuda('__global__ void k() {}'", "python"),
    ],
)
def test_the_language_is_detected(text, language):
    assert language_of(text) == language


def test_grid_takes_variables_and_the_kernel_stays(cell, data, backend):
    cell(f"%%gpu -b {backend.backend} --grid len(data){SCALE}")
    assert data[:, 0].tolist() == [2, 2, 2, 2, 2, 1]
    cell("settings, SHIFT = {'factor': 3, 'count': 1}, 0.5")
    cell(f"%%gpu --groups 1{SCALE}".replace("\n", "\r\n"))
    cell("scale[6](data, {'factor': -1, 'count': 6})")
    assert data[:, 2].tolist() == [-6.5, -2, -2, -2, -2, -1]


def test_the_reports(cell, data, backend):
    name = backend.backend
    compared = cell(f"%%gpu --grid 6 --compare {name},cpu,debug --timeit{SCALE}").text
    rows = [line.split() for line in compared.splitlines() if " / debug" in line]
    assert [row[-9:-5] for row in rows] == [[name, "/", "debug", "0"]] and "data" in rows[0]
    assert "Time for one launch" in compared
    assert data[:, 0].tolist() == [2, 2, 2, 2, 2, 1]

    count = cell(f"%%gpu -b {name} --grid 6 --profile-lines{SCALE}").count
    lines = cell("kb.last_profile().lines()").value.set_index("line")
    assert lines.executions[[9, 10]].tolist() == [8, 5]
    assert set(lines.cell) == {f"In[{count}]"}
    assert cell("list(kb.last_profile().events.query('kind == \"launch\"').name)").value == [
        "scale"
    ]


@pytest.mark.parametrize(
    ("target", "words"),
    [("vulkan", SCALE), ("cuda", "__global__"), ("cpu", "define"), ("debug", "scale, for debug")],
)
def test_emit_needs_no_launch(cell, target, words):
    assert words.strip() in cell(f"%%gpu --emit {target}{SCALE}").text


def test_an_error_has_the_cells_line(cell, backend):
    wrong = SCALE.replace("* settings.factor", "* settings.count")
    outcome = cell(f"\n\n%%gpu -b {backend.backend}{wrong}", fails=True, exactly=True)
    lines = outcome.shown.splitlines()
    assert (
        lines[0].startswith("CompileError") and lines[1] == f"  Cell In[{outcome.count}], line 12"
    )
    assert "settings.count" in lines[2] and "^" in lines[3] and ".py" not in outcome.shown

    outcome = cell(f"x = 1\nkb.wgsl('''{wrong}''')", fails=True)
    assert f"Cell In[{outcome.count}], line 11" in outcome.shown


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"--grid 4{SCALE}", "there is no `data` or `settings`"),
        ("--grid 4\nfn helper() {}", "Put `@compute"),
        (f"--block 64{SCALE}", "are for CUDA C++, but this cell is WGSL"),
        ("--live\n@compute @workgroup_size(1) fn idle() {}", "nothing that could be the picture"),
        (f"--emit ptx{SCALE}", "`--emit cuda` shows"),
        ("--lang wgsl\nx = 1", "line 2"),
    ],
)
def test_mistakes_are_explained(cell, text, words):
    shown = cell("%%gpu " + text, fails=True).shown
    assert words in shown and ".py" not in shown


def test_live_fills_in_a_uniforms_members(cell, backend):
    cell("tints, gain = [[0, 0, 0], [1, 0.5, 1]], kb.slider(0.2, 0, 1)")
    view = cell(f"%%gpu -b {backend.backend} --live 10x6{PAINT}").value
    rows, columns = np.mgrid[:6, :10]
    expected = np.dstack([columns / 10, rows / 12, np.full((6, 10), 0.2)]) * 255
    assert np.abs(view.snapshot()[..., :3] - expected).max() <= 1
    view.set(gain=1.0)
    assert (view.snapshot()[..., 2] == 255).all()

    cell("%%gpu" + PAINT.replace("tints[1]", "tints[0]"))
    assert not view.snapshot()[..., :3].any()
    view.close()


def test_a_cell_without_a_kernel_says_so(cell):
    assert "defines no kernel" in cell("%%gpu\nfn helper() {}").stdout
    assert not cell(f"%%gpu{SCALE}").stdout


def test_live_is_not_misled_by_other_variables(cell):
    timed = "%%gpu --live 2x2" + PAINT.replace("inputs", "time")
    cell("import time\ntints, gain, screen = np.ones((2, 3)), 1, 'wide'")
    assert "would draw in `screen`" in cell(timed, fails=True).shown
    cell("del screen")
    view = cell(timed).value
    assert (view.snapshot()[..., 2] == 255).all()
    view.close()


def test_live_keeps_state_in_a_buffer(cell, backend):
    cell("old = fresh = np.eye(4)[0]")
    view = cell(f"""%%gpu -b {backend.backend} --live 4x1
        @group(0) @binding(0) var<storage> old: array<f32>;
        @group(0) @binding(1) var<storage, read_write> picture: array<vec4f>;
        @group(0) @binding(2) var<storage, read_write> fresh: array<f32>;
        @compute @workgroup_size(4) fn roll(@builtin(local_invocation_index) i: u32) {{
            fresh[i] = old[(i + 3) % 4];
            picture[i] = vec4(old[i]);
        }}""").value
    view.pause()
    first = view.snapshot()[0, :, 0]
    view.step()
    assert sorted(first) == [0, 0, 0, 255]
    assert view.snapshot()[0, :, 0].tolist() == np.roll(first, 1).tolist()
    view.close()


def test_a_race_names_its_threads_with_x_first():
    racy = kb.wgsl("""
        var<workgroup> last: u32;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(4, 2) fn main(@builtin(local_invocation_id) id: vec3u) {
            if (id.x == 3) { last = id.y; out[id.y] = last; }
        }""").main
    with kb.use("debug"), pytest.raises(kb.KernelError) as error:
        racy[4, 2](np.zeros(2, np.uint32))
    for part in ("thread (3, 0) of group", "thread (3, 1) of group", "`workgroupBarrier()`"):
        assert part in str(error.value)
