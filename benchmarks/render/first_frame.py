"""From loading the bunny to a picture of one sample a pixel, with the disk's caches warm.

It is timed in new processes, after their imports: the first time there, and the second.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.checks import require_close
from benchmarks.devices import device_for
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort

_BUNNY = Path(__file__).parents[3] / "shared/assets/bunny/stanford-bunny.obj"
_VARIANTS = {"cuda": "cuda_ad_rgb", "cpu": "llvm_ad_rgb"}
_ROUNDS = 5
_SCRIPTS = {
    OURS: """
import kernelbook as kb
kb.use(backend)
kb.zeros(1).numpy()  # Opens the device, as `set_variant` does.

def first_frame():
    scene = kb.Scene.load(path)
    scene.lights, scene.environment = [], kb.Environment(1.0)
    for shape in scene.accel._instances:
        scene.set_material(shape, 0.5)
    scene.camera = kb.Camera(eye, target, fov=35)
    return scene.render((512, 512), spp=1, max_depth=8, progress=False)
""",
    "Mitsuba": """
import mitsuba as mi
mi.set_variant(variant)

def first_frame():
    film = {"type": "hdrfilm", "width": 512, "height": 512, "rfilter": {"type": "box"}}
    pose = mi.ScalarTransform4f().look_at(eye, target, (0, 1, 0))
    return np.array(mi.render(spp=1, scene=mi.load_dict({
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 8},
        "sensor": {"type": "perspective", "fov": 35, "to_world": pose, "film": film},
        "sky": {"type": "constant"},
        "bunny": {"type": "obj", "filename": path},
    })))
""",
}
_FRAME = """
import json, sys
from time import perf_counter
import numpy as np
path, backend, variant = sys.argv[1:]
eye, target = (0.1, 0.2, 0.3), (-0.02, 0.11, 0)
{}
times = []
for _ in range(2):
    start = perf_counter()
    picture = first_frame()
    times.append(perf_counter() - start)
print(json.dumps([*times, float(picture.mean())]))
"""


def measure(effort: Effort) -> Iterator[Row]:
    path = Path(os.environ.get("KERNELBOOK_BUNNY", _BUNNY))
    for backend, variant in _VARIANTS.items():
        rows = [
            Row("render", f"{n} frame, {backend}", "512 × 512", 1) for n in ("first", "reloaded")
        ]
        with rows[0].attempt("measuring"), tempfile.TemporaryDirectory() as bytecode:
            if not path.exists():
                rows[0].notes.append("set KERNELBOOK_BUNNY to the Stanford bunny's OBJ file")
            elif device_for(rows[0], backend) and rows[0].can_run("Mitsuba", "mitsuba"):
                _fill(rows, [str(path), backend, variant], min(effort.rounds, _ROUNDS), bytecode)
        yield from rows if rows[0].samples else rows[:1]


def _fill(rows: list[Row], arguments: list[str], rounds: int, bytecode: str) -> None:
    # Where bytecode cannot be saved, each import would time Python's compiler too.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
    for is_warm in (False, *[True] * rounds):
        means = []
        for name, script in _SCRIPTS.items():
            command = [sys.executable, "-c", _FRAME.format(script), *arguments]
            output = subprocess.check_output(command, env=environment, text=True)
            *times, mean = json.loads(output.splitlines()[-1])
            means.append(mean)
            for row, seconds in zip(rows, times, strict=True):
                row.samples.setdefault(name, []).extend([seconds] * is_warm)
        require_close(np.array(means[:1]), np.array(means[1:]), 0.01)
