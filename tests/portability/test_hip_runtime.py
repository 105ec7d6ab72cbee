"""The whole backend on a mock of AMD's runtime, each time in a process of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.portability.hip import ARCHITECTURES, give_up, load_hiprtc

ROOT = Path(__file__).parents[2]
MISCOMPILED = (  # By ROCm 6.3, unless its vectoriser is turned off.
    "conformance/test_bounds_analysis.py::"
    "test_a_launch_faults_exactly_when_python_does[hip-after a loop]"
)
SAMPLES = {
    "gfx942": f"""
        conformance/test_subgroups.py::test_only_active_threads_take_part
        conformance/test_subgroups.py::test_a_reduction_through_subgroups_and_shared_memory
        conformance/test_idioms.py::test_reset_ends_another_thread_s_endless_launch
        {MISCOMPILED}
        cuda_cpp/test_on_gpu.py::test_warps_have_32_lanes
        cuda_cpp/test_on_gpu.py::test_every_kind_of_parameter
        cuda_cpp/test_on_gpu.py::test_a_grid_wide_sync
        cuda_cpp/test_on_gpu.py::test_a_failed_assertion_gives_its_line_and_spares_the_gpu
        arrays/test_streams.py
        arrays/test_graphs.py
        backends/test_gpu_memory.py""",
    "gfx1100": """
        conformance/test_subgroups.py::test_only_active_threads_take_part
        conformance/test_subgroups.py::test_shuffles
        cuda_cpp/test_on_gpu.py::test_printf_is_ordered_and_belongs_to_its_thread
        cuda_cpp/test_on_gpu.py::test_profiles_and_views
        arrays/test_dlpack.py::test_overlapping_arguments_see_each_other
        arrays/test_dlpack.py::test_an_export_outlives_its_array
        backends/test_contract.py""",
}


@pytest.fixture(scope="module")
def run_on(tmp_path_factory):
    from tests.portability.hip_mock import build_runtime

    load_hiprtc()
    if sys.platform != "linux":
        pytest.skip("the mock is for Linux")
    if not shutil.which("g++"):
        give_up("the mock of AMD's runtime needs g++")
    runtime = str(build_runtime(tmp_path_factory.mktemp("rocm")))

    def run(architecture, *arguments):
        variables = os.environ | {
            "KERNELBOOK_MOCK_GPU": architecture,
            "KERNELBOOK_MOCK_RUNTIME": runtime,
            "KERNELBOOK_TEST_BACKENDS": "hip",
            "KERNELBOOK_HARVEST": "",
        }
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    return run


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_sample_of_the_suite_passes(run_on, architecture):
    tests = [f"tests/{each.strip()}" for each in SAMPLES[architecture].strip().splitlines()]
    plugins = "-p", "tests.portability.hip_mock", "-p", "no:cacheprovider"
    said = run_on(architecture, "-m", "pytest", "-q", *plugins, "-k", "hip", *tests)
    assert int(re.search(r"(\d+) passed", said)[1]) >= len(tests) and "skipped" not in said


SURVEY = """
import ctypes, os
ctypes.CDLL(os.environ["KERNELBOOK_MOCK_RUNTIME"])
os.environ["ROCM_PATH"] = os.environ.get("KERNELBOOK_TEST_ROCM", os.environ.get("ROCM_PATH", ""))
os.environ["CUDA_VISIBLE_DEVICES"] = ""
import kernelbook as kb
try:
    print(kb.device("hip")._driver.lanes, "lanes")
except kb.BackendUnavailable as error:
    print(error)
print("auto is", kb.device())
"""


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("gfx942", r"64 lanes\nauto is hip \(Mock GPU, gfx942; compiled, not yet run on AMD"),
        ("gfx9999", r"architecture 'gfx9999'; install a newer ROCm.*auto is (?!hip)"),
    ],
)
def test_auto_chooses_a_gpu_that_rocm_can_compile_for(run_on, architecture, expected):
    assert re.search(expected, run_on(architecture, "-c", SURVEY), re.DOTALL)
