"""kernelbook's own kernels are translated once, not once in each process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import kernelbook as kb

SCRIPT = """
import sys
import kernelbook as kb
from kernelbook.runtime import _python_kernel

translate, names = _python_kernel.translate, []

def noting(function, *rest, **options):
    names.append(function.__name__)
    return translate(function, *rest, **options)

_python_kernel.translate = noting

def paint(surface):
    return SHADE

scene = kb.Scene()
scene.add(kb.Mesh.quad(), paint if sys.argv[1:] else 0.5)
scene.add(kb.Environment(1))
scene.camera = kb.Camera(fov=1)
SHADE = float(sys.argv[-1]) if sys.argv[1:] else 0
print(round(float(scene.render((2, 2), 1).mean()), 3), "trace_paths" in names)
"""


def test_only_an_edit_or_a_user_s_function_needs_another_translation(tmp_path):
    package = tmp_path / "kernelbook"
    shutil.copytree(Path(kb.__file__).parent, package, ignore=shutil.ignore_patterns("static"))
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = {"KERNELBOOK_BACKEND": "cpu", "KERNELBOOK_CACHE_DIR": str(tmp_path / "cache")}

    def run(*arguments):
        command = [sys.executable, tmp_path / "script.py", *arguments]
        return subprocess.check_output(command, env=os.environ | settings, text=True).split()

    assert run() == ["0.5", "True"]
    assert run() == ["0.5", "False"]
    assert run("0.1") == ["0.1", "True"]
    assert run("0.2") == ["0.2", "True"]
    diffuse = package / "render/materials/_diffuse.py"
    diffuse.write_text(diffuse.read_text().replace("saturate(self.color)", "self.color / 2"))
    assert run() == ["0.25", "True"]
