"""Runs each notebook in a Jupyter kernel, and then checks its results against NumPy."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import NAMED_BACKENDS
from tests.notebook.reuse import START_OVER
from tests.portability import harvest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
_SET_UP = """
import kernelbook.display._playback, tests.portability.harvest
kernelbook.display._playback._STILL_SAMPLES = 8
if tests.portability.harvest.folder():
    tests.portability.harvest.install()
"""

CHECKS = {
    "01_quickstart": """
assert y.tolist() == [1, 3, 5, 7, 9, 11, 13, 15]
expected = photo.astype(float)
for _ in range(2):
    sums = np.pad(expected, [(RADIUS + 1, RADIUS), (0, 0), (0, 0)], "edge").cumsum(0)
    side = 2 * RADIUS + 1
    expected = (sums[side:] - sums[:-side]).swapaxes(0, 1) / side
assert np.abs(blurred - expected).max() < 1e-5

i, j = np.mgrid[:800:4, :1200:4]
c = -0.7 + (j - 600 + 1j * (400 - i)) * 3.6 / 1200
z, counts = np.zeros_like(c), np.zeros(c.shape, int)
for _ in range(200):
    inside = abs(z) <= 2
    counts += inside
    z[inside] = z[inside] ** 2 + c[inside]
assert (steps.numpy()[::4, ::4] == counts % 200).mean() > 0.995
""",
    "02_devices": """
assert "cpu" in results
assert all(each.tolist() == [0, 1, 4, 9, 16, 25, 36, 49] for each in results.values())
assert np.allclose(copied, np.linspace(0, 1, 2**22))
assert kb.device().memory().arrays == 0
""",
    "03_tiled_matmul": """
exact = a.numpy().astype(float) @ b.numpy()
assert np.abs(c.numpy() - exact).max() < 1e-3 and np.abs(d.numpy() - exact).max() < 1e-3
""",
    "04_nbody": """
assert np.allclose(velocities.numpy().mean(0), first_velocities.mean(0), atol=1e-4)
assert np.isclose(frames[0].sum(), 2 * np.pi * N, rtol=0.01)
gained = np.zeros((N, 3))
accelerate[N](first_positions, gained, 1.0)
offsets = first_positions - first_positions[::64, None]
pulls = offsets / ((offsets**2).sum(-1, keepdims=True) + SOFTENING**2) ** 1.5
assert np.allclose(gained[::64], pulls.mean(1), atol=1e-3)
""",
    "05_debugging": """
assert y.tolist() == x[::-1].tolist()
assert np.isnan(heights[0, 0]) and heights[100, 150] == 1
""",
    "06_shader_toy": """
import numpy as np
import PIL.Image

with PIL.Image.open(clip) as gif:
    assert (gif.size, gif.n_frames) == ((384, 216), 30)
    first = np.array(gif.convert("RGB"), float)
    gif.seek(29)
    assert np.abs(np.array(gif.convert("RGB")) - first).mean() > 2
red, green, _ = first[:100].mean((0, 1))
assert red > green  # The glow was set to orange.

# Rays end on the surface that NumPy finds there, and none has stepped over the ball.
@kb.kernel
def drop(points: Array[vec3]):
    points[index()] = march(points[index()], vec3(0, -1, 0), 6.0)[1]

starts = np.random.default_rng(0).uniform((-1, 2, -1), (1, 2, 1), (500, 3))
ends = starts.copy()
drop[500](ends)
p = np.linspace(starts, ends, 200)
walls = (abs((np.sin(6 * p) * np.cos(6 * np.roll(p, -1, -1))).sum(-1)) - 0.3) / 10.2
ball = np.hypot((np.linalg.norm(p, axis=-1) - 0.97).clip(0), walls.clip(0)) - 0.02
gaps = np.minimum(ball, p[..., 1] + 1)
assert gaps.min() > -0.005 and (gaps[-1] < 0.002).mean() > 0.95

def grain():
    return np.abs(np.diff(bounced.snapshot().astype(float), axis=1)).mean()

bounced.pause()
bounced.restart()
rough = grain()
for _ in range(3):
    bounced.step()
assert grain() < 0.8 * rough
""",
    "07_fluid": """
def around(field):
    return sum(np.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1))

reef.pause()
a, b = u.numpy().astype(float), v.numpy().astype(float)
assert 0.02 < (b > 0.2).mean() < 0.6
for _ in range(20):
    a, b = (
        a + 0.2 * (around(a) - 4 * a) - a * b * b + 0.055 * (1 - a),
        b + 0.1 * (around(b) - 4 * b) + a * b * b - (0.055 + 0.062) * b,
    )
reef.step()
assert np.abs(u.numpy() - a).max() < 1e-4 and np.abs(v.numpy() - b).max() < 1e-4
row, column = np.unravel_index(b.argmax(), b.shape)
coral(1, kb.Mouse(x=column, y=row, down=True), 0.055, 0.062, wipe=True)
assert v.numpy()[row, column] < 1e-3

def divergence(flow):
    x, y = flow.numpy().transpose(2, 0, 1)
    return (np.roll(x, -1, 1) - np.roll(x, 1, 1) + np.roll(y, -1, 0) - np.roll(y, 1, 0)) / 2

tank.pause()
assert (tank.snapshot()[..., :3].max(-1) > 50).mean() > 0.05
assert np.abs(outflow.numpy() - divergence(moved)).max() < 1e-5
advance(0.0)
assert np.abs(divergence(velocity)).mean() < 0.7 * np.abs(divergence(moved)).mean()
carry[PIXELS](kb.array(np.full((*CELLS, 2), (2.0, -1.0)), vec2), ink, moved_ink, 1.0)
assert np.abs(moved_ink.numpy() - np.roll(ink.numpy(), (-4, 8), (0, 1))).max() < 1e-3
water(1, kb.Mouse(x=380, y=60, down=True, dx=6), 0.0, vec3(0, 2, 0), jets=False)
assert ink.numpy()[60, 380:410, 1].max() > 5 and velocity.numpy()[15, 93:99, 0].max() > 0.5
""",
    "08_profiling": """
from kernelbook.profiler._advice import findings
from kernelbook.profiler._evidence import Evidence

plate = start.copy()
for step in range(STEPS):
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    plate[1:-1, 1:-1] += conductivity[1:-1, 1:-1] * (around - 4 * plate[1:-1, 1:-1])
    assert np.abs([first_log[step], last_log[step]] - plate[N // 2]).max() < 1e-3

# With the findings that cost too little on this machine to be advised.
kinds = [
    {each.kind for each in findings(Evidence(profile._data))} - {"software"}
    for profile in (first, second, third, last)
]
assert kinds == [{"upload", "stride"}, {"stride", "wait"}, {"wait"}, set()], kinds
assert loaded.advice() == first.advice()
moved = [p.events.query("kind in ('upload', 'download')").bytes.sum() for p in (first, last)]
assert moved == [4 * STEPS * 4 * N * N, 4 * (3 * N * N + STEPS * N)], moved
""",
    "09_ambient_occlusion": """
import inspect

assert len(inspect.getsource(occlusion).splitlines()) <= 20
assert view.stats.samples > 1  # Nobody watches, so its still was refined.
view.snapshot()
assert view.stats.samples == 1  # The ball has moved since.
is_ball, radii = hits["instance"] == ball, np.hypot(x, z)
assert is_ball[radii < 1.99].all() and not is_ball[radii > 2].any()
dome = 3 + np.sqrt(4 - radii[radii < 1.9] ** 2)
assert np.abs(hits["position"][radii < 1.9][:, 1] - dome).max() < 0.01

# A ball of radius r hides (r / d)² of the sky, weighted by the cosine, from the point d below it.
for block in range(2, 402):
    town.remove(block)
seen = kb.zeros((128, 128), vec4)
occlusion[seen](seen, town, 0, kb.Camera((0, 0.5, 0.5), (0, 0, 0), fov=1), 20.0)
assert abs(seen.numpy()[..., 0].mean() - (1 - (2 / 3) ** 2)) < 0.02
""",
    "10_cornell_box": """
assert view.stats.samples > 1
picture = view.snapshot()[..., :3].astype(float)
(red, green, _), (other_red, other_green, _) = picture[150:250, [30, -30]].mean(0)
assert red > 2 * green and other_green > other_red
assert abs(image[26:31, 92:108].mean((0, 1)) / (18.387, 13.9873, 6.75357) - 1).max() < 0.05
# The ball's dark stripes are green, as the second definition has them, in the view too.
for ball in (picture[320:345, 115:145], image[160:172, 58:72]):
    red, green, blue = ball.T
    assert (blue > green).mean() < 0.02 and (green > red).mean() > 0.1
""",
    "11_gltf_model": """
assert scene.accel.triangles == 2 * 2 * 96 * 32 + 4 * 32 * 31 + 2
assert np.allclose([low, high], trimesh.load(model_path).bounds, atol=0.2)
red, green, blue = np.moveaxis(view.snapshot()[..., :3].astype(float), -1, 0)
assert (red > 2 * green).mean() > 0.02 and (blue > 2 * red).mean() > 0.003

# Far from the model, the floor reflects 0.3 of the light from the upper half of the sky.
sky = kb.load_image(sky_path)[:128].astype(float)
down = (np.arange(128) + 0.5) * np.pi / 256
irradiance = (np.cos(down) * np.sin(down)) @ sky.sum(1) * (np.pi / 256) ** 2
scene.camera = kb.Camera((-30, 1, 1), (-30, 0, 0), fov=20)
floor_light = scene.render((32, 32), spp=16).mean((0, 1))
assert np.allclose(floor_light, 0.3 * irradiance / np.pi, rtol=0.03), floor_light
assert preview.view.stats.samples > 1 and preview.renderer.width == 400
""",
    "12_deforming_mesh": """
view.pause()
spots = np.random.default_rng(0).uniform((-1, 0.25, -1), (1, 0.25, 1), (500, 3))
radii = np.hypot(spots[:, 0], spots[:, 2])
pictures = []
for moment in (0.0, 0.7):
    pictures.append(waves(moment, camera, 0.2).numpy())
    surface = 0.2 * np.cos(14 * radii - 3 * moment) / (1 + 3 * radii)
    assert np.abs(accel.trace(spots, (0, -1, 0))["position"][:, 1] - surface).max() < 0.004
assert np.abs(pictures[0] - pictures[1]).mean() > 0.01
assert np.array_equal(sheet.vertices, vertices.numpy())
""",
    "13_three_languages": """
assert np.abs(gaps - exact).max() < 1e-3 and table["largest error"].max() < 1e-3
assert len(table) == (3 if kb.device().backend == "cuda" else 2)
""",
    "14_life_and_boids": """
cells = before.astype(np.float32)
nine = sum(np.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
expected = (nine == 3) | ((nine == 4) & before)
picture = np.zeros((270, 480, 4), np.uint8)
life[picture](((480, 270), 0.5, (0, 0, 0)), cells, cells, picture)
assert np.array_equal(cells == 1, expected) and np.array_equal(picture[..., 0] == 255, expected)

flying.close()
moved = np.zeros_like(start)
steer[2048](start, moved, (1, 0.6, 0.5))
offsets = start[:, :2] - start[:64, None, :2]
squares = (offsets**2).sum(-1, keepdims=True)
pulls = (offsets * (0.01 - 4 / (squares + 1)) + 0.6 * start[:, 2:]) * (squares < 24**2)
heading = start[:64, 2:] + pulls.sum(1) / (squares < 24**2).sum(1) / 2
assert np.allclose(moved[:64, 2:], 1.5 * heading / np.hypot(*heading.T)[:, None], atol=1e-3)
assert (canvas.numpy()[..., :3].max(-1) > 0.5).sum() > 1500
""",
    "15_arrays": """
taxable = np.maximum(households.income - 8000 * households.people, 0)
tax = np.where(taxable < 50_000, 0.2 * taxable, 0.45 * taxable - 12_500)
exact = (households.income - tax) / np.sqrt(households.people)
assert np.allclose(curves["after tax"].numpy(), np.sort(exact).cumsum() / exact.sum(), atol=1e-4)
assert richest.tolist() == np.argsort(exact)[-3:].tolist()
assert abs(counts.numpy() - np.histogram(exact[households.people == 1], 60, (0, 15e4))[0]).max() < 4
""",
    "16_pytorch": """
assert loss.item() < 0.01 and again.data_ptr() == y.data_ptr() and not y[:3].any()
assert torch.allclose(y[3:], (x + x.sin() ** 2)[3:], atol=1e-5)
Ripple.apply(x.requires_grad_()).sum().backward()
assert torch.allclose(x.grad, torch.autograd.grad((x + x.sin() ** 2).sum(), x)[0], atol=1e-5)
""",
    "17_cloth": """
view.close(), spiral.close()
picture = curtain(0, camera, 0.8).color.numpy()
grid = points.numpy().reshape(N, N, 3)
assert np.allclose(grid[0], hanging[:N]) and not np.allclose(grid[-1], hanging[-N:])
assert np.allclose(np.linalg.norm(np.diff(grid, axis=0), axis=-1), SPACING, rtol=0.5)
camera.aspect = 1.6
pixels = np.random.default_rng(0).integers((0, 200), (640, 400), (1500, 2))
rays = np.array([camera.ray(uv)[1] for uv in (pixels + 0.5) / (640, 400)])
ground = np.asarray(camera.position) - rays * camera.position[1] / rays[:, 1:2]
is_seen = ~accel.trace(camera.position, rays)["valid"] & (abs(ground).max(1) < 3.9)
is_dark = accel.trace(ground + (0, 0.01, 0), SUN)["valid"][is_seen]
shown = picture[pixels[:, 1], pixels[:, 0], 0][is_seen]
assert is_dark.sum() > 20 and (abs(shown - 0.5 * (0.22 + 0.64 * ~is_dark)) < 0.01).mean() > 0.98
assert galaxy(0.0, kb.Camera(position=(0, 2.2, 2.4))).color.numpy()[200, 320, 0] > 1
""",
    "18_heat_on_ranks": """
plate = np.pad(start.astype(float), 1)
for _ in range(STEPS):
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    plate[1:-1, 1:-1] += RATE * (around - 4 * plate[1:-1, 1:-1])
assert np.array_equal(together, alone) and np.abs(alone - plate[1:-1, 1:-1]).max() < 1e-4
events = kb.last_profile().events
for name, count in (("diffuse", 10), ("sendrecv", 20)):
    assert events[events.name == name].groupby("rank").size().tolist() == [count] * 4
""",
}
PICTURES = {
    "01_quickstart": 4, "04_nbody": 1, "05_debugging": 1, "09_ambient_occlusion": 1,
    "10_cornell_box": 1, "13_three_languages": 1, "16_pytorch": 1, "18_heat_on_ranks": 2,
}  # fmt: skip
VIEWS = {
    "06_shader_toy": 3, "07_fluid": 2, "09_ambient_occlusion": 1, "10_cornell_box": 1,
    "11_gltf_model": 2, "12_deforming_mesh": 1, "14_life_and_boids": 2, "17_cloth": 2,
}  # fmt: skip
LIGHT = ("05_debugging", "12_deforming_mesh", "14_life_and_boids")
PANELS = {"08_profiling": 3, "12_deforming_mesh": 1, "18_heat_on_ranks": 1}
"""Widgets that have no picture as their still."""
ERRORS = {
    "05_debugging": [
        ("Cell In[2], line 5", "sqrt"),
        ("Cell In[3], line 5", "thread 7"),
        ("Cell In[5], line 7", "tile"),
    ],
    "18_heat_on_ranks": [("rank 2 raised ZeroDivisionError", "ranks 0-1, 3 were stopped")],
}


class Kernel:
    """It starts with its first notebook, and again after one that failed."""

    def __init__(self, environment):
        self.environment, self._manager = environment, None

    def run(self, notebook, backend):
        from jupyter_client import AsyncKernelManager
        from nbclient import NotebookClient

        set_up = "" if self._manager else _SET_UP
        self._manager = self._manager or AsyncKernelManager()
        test = os.environ["PYTEST_CURRENT_TEST"]  # The harvest goes by it.
        variables = {"KERNELBOOK_BACKEND": backend, "PYTEST_CURRENT_TEST": test}

        async def begin(notebook):
            code = f"{set_up}\n__import__('os').environ.update({variables})\n{START_OVER}"
            reply = await client.kc.execute(code, silent=True, reply=True, timeout=600)
            assert reply["content"]["status"] == "ok", reply

        client = NotebookClient(notebook, self._manager, timeout=600, on_notebook_start=begin)
        try:
            if set_up:
                client.start_new_kernel(cwd=ROOT, env=self.environment)
            client.execute()
        except BaseException:
            self.close()
            raise
        finally:
            if client.kc:
                client.kc.stop_channels()

    def close(self):
        from jupyter_core.utils import run_sync

        manager, self._manager = self._manager, None
        if manager and manager.has_kernel:
            run_sync(manager.shutdown_kernel)()


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))}
    if harvest.folder():
        environment["KERNELBOOK_EMBREE"] = "0"  # So that rays are traced as on a GPU.
    yield (shared := Kernel(environment))
    shared.close()


def cells_of(name):
    return json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_bytes())["cells"]


def prose_of(name):
    return ["".join(cell["source"]) for cell in cells_of(name) if cell["cell_type"] == "markdown"]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_is_saved_without_outputs(name):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells_of(name))


@pytest.mark.parametrize("number", range(1, len(NOTEBOOKS) + 1))
def test_it_has_its_place_in_the_tour(number):
    first, *_, last = prose = prose_of(name := NOTEBOOKS[number - 1])
    assert int(name[:2]) == number and first.startswith(f"# {number}. ")
    assert "**You will learn**" in first
    following = NOTEBOOKS[number % len(NOTEBOOKS)]
    title = prose_of(following)[0].splitlines()[0].removeprefix("# ")
    assert f"[{title}]({following}.ipynb)" in last
    assert number == 1 or f"({name}.ipynb)" in prose_of(NOTEBOOKS[0])[-1]
    targets = re.findall(r"\]\(([^ )#]+)", re.sub("`.*?`", "", "\n".join(prose)))
    assert [each for each in targets if not (ROOT / "notebooks" / each).is_file()] == []
    stills = set((ROOT / "notebooks/stills").glob(f"{name[:2]}_*"))
    assert stills == {ROOT / "notebooks" / each for each in targets if each.startswith("stills/")}
    assert max(each.stat().st_size for each in stills) < 50_000


@pytest.mark.large
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_runs(name, backend, needs, kernel, request):
    needs("nbclient", "ipykernel")
    if backend.kind == "software" and name not in LIGHT and not NAMED_BACKENDS:
        pytest.skip("a software driver runs it only if KERNELBOOK_TEST_BACKENDS names that")
    if name == "16_pytorch" and (backend.backend not in ("cpu", "cuda") or not find_spec("torch")):
        pytest.skip("it needs PyTorch, and runs where that does")
    if (name, backend.backend) == ("16_pytorch", "cpu"):
        kernel = Kernel(kernel.environment | {"CUDA_VISIBLE_DEVICES": ""})
        request.addfinalizer(kernel.close)
    if name == "18_heat_on_ranks":
        request.getfixturevalue("can_start_ranks")
    import nbformat

    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    check = f"assert kb.device().backend == {backend.backend!r}{CHECKS[name]}"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    kernel.run(notebook, backend.backend)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    bundles = [output.get("data", {}) for output in outputs]
    pictures = sum("image/png" in each or "image/jpeg" in each for each in bundles)
    views = sum("application/vnd.jupyter.widget-view+json" in each for each in bundles)
    views -= PANELS.get(name, 0)
    assert (pictures - views, views) == (PICTURES.get(name, 0), VIEWS.get(name, 0))
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    errors = ["\n".join(output.traceback) for output in outputs if output.output_type == "error"]
    for error, phrases in zip(errors, ERRORS.get(name, ()), strict=True):
        assert all(phrase in error for phrase in phrases), error
