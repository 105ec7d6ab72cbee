"""Vulkan drivers that are broken, or that lose their device, each in a process of its own."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it builds Linux drivers")
ON_LOAD = "#include <unistd.h>\n__attribute__((constructor)) static void start(void) {{ {} }}"


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"it needs {what}")
    return found


def has_vulkan_loader():
    try:
        return bool(ctypes.CDLL("libvulkan.so.1"))
    except OSError:
        return False


def built(path, source):
    command = [need(shutil.which("cc"), "a C compiler"), "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run([*command, "-ldl"], input=source, text=True, check=True)
    return path


def as_only_driver(library):
    manifest = library.with_suffix(".json")
    driver = {"library_path": str(library), "api_version": "1.1.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return {"VK_ICD_FILENAMES": str(manifest), "VK_DRIVER_FILES": str(manifest)}


def output_of(folder, script, variables):
    (folder / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    done = subprocess.run(
        [sys.executable, folder / "script.py"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=50,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr + done.stdout


PRELUDE = """
import ctypes, os, time
import numpy as np
import kernelbook as kb

@kb.kernel
def increase(a: kb.Array[kb.i32]):
    a[index()] += 1
"""
SURVEY = """
from kernelbook.backends.webgpu import _loader
_loader.PATIENCE_SECONDS = float(os.environ.get("PATIENCE", 20))
try:
    kb.device("vulkan")
except kb.BackendUnavailable as error:
    print(error)
with kb.use("gl,debug"):
    increase[2](a := np.arange(2))
    print(a)
"""


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("garbage driver", "no Vulkan driver was found; install"),
        ("garbage loader", "loader is missing or damaged"),
        ("crash", "crashes when it is loaded (signal 11); reinstall"),
        ("hang", "did not answer within 0.5 s; reinstall"),
    ],
)
def test_a_broken_vulkan_gets_a_remedy_and_leaves_the_other_backends(tmp_path, fault, words):
    if fault != "garbage loader":
        need(has_vulkan_loader(), "the Vulkan loader")
    library = tmp_path / ("libvulkan.so.1" if fault == "garbage loader" else "driver.so")
    variables = as_only_driver(library) | {"LD_LIBRARY_PATH": str(tmp_path)}
    if fault == "crash":
        built(library, ON_LOAD.format("*(volatile int *)0 = 0;"))
    elif fault == "hang":
        built(library, ON_LOAD.format("sleep(30);"))
        variables["PATIENCE"] = "0.5"
    else:
        library.write_text("not a library" * 20)
    output = output_of(tmp_path, SURVEY, variables)
    assert words in output and "What works here" in output and output.endswith("[1 2]\n")


def test_a_late_wait_does_without_a_thread_that_python_refuses(monkeypatch):
    from kernelbook.backends.webgpu import _aborts

    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    steps = []
    monkeypatch.setattr(_aborts._thread, "start_new_thread", refuse)
    assert not _aborts.aborts(lambda: steps.append("polled")) and steps == ["polled"]


LOSSES = """
device, lose = kb.device("vulkan"), ctypes.CDLL(os.environ["FICKLE_DRIVER"]).lose_device
kb.use(device)
for has_submitted in (True, False):
    a = kb.zeros(1 << 22 if has_submitted else 4, kb.i32)
    increase[a](a)
    device.synchronize()
    increase[a](a)
    time.sleep(0.25)
    lose()
    try:
        device.synchronize()
    except kb.KernelError as error:
        print(error)
    device.reset()
    increase[2](b := np.arange(2))
    print(b)
lose()
"""


def test_a_driver_that_loses_its_device_aborts_nothing(tmp_path):
    manifests = need(sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*")), "Mesa's lavapipe")
    source = Path(__file__).with_name("fickle_driver.c").read_text()
    variables = as_only_driver(library := built(tmp_path / "fickle.so", source))
    variables["REAL_DRIVER"] = json.loads(manifests[0].read_text())["ICD"]["library_path"]
    output = output_of(tmp_path, LOSSES, variables | {"FICKLE_DRIVER": str(library)})
    assert output.count("the system took vulkan") == output.count("[1 2]") == 2
    assert "Error in wgpuDevicePoll" in output and "Error in wgpuQueueSubmit" in output  # Panics.
    assert output.count("`increase`, launched on a grid of") == 2
