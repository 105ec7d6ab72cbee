"""Our own kernels on a `cpu` that `fast_math.py` has made careless of NaN and infinity."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FUNCTIONS = ["tests/portability/fast_math_cases.py"]
LIBRARY = [
    "tests/display/test_live.py::test_odd_pixels_are_marked_or_clipped",
    "tests/raytrace/test_accel.py::test_unsound_rays_miss",
    "tests/raytrace/test_accel.py::test_axis_parallel_rays_through_a_grid_s_edges",
    "tests/raytrace/test_accel.py::test_a_nan_from_a_kernel_leaves_the_mesh_as_it_was",
]
PATH_TRACER = [
    "tests/render/test_path_tracer.py::test_each_segment_in_a_glowing_room_adds_one_bounce"
]


@pytest.mark.parametrize(
    ("mode", "tests"), [("flags", FUNCTIONS), ("spite", FUNCTIONS + LIBRARY + PATH_TRACER)]
)
def test_nothing_relies_on_them(mode, tests):
    variables = {"KERNELBOOK_TEST_FAST_MATH": mode, "KERNELBOOK_TEST_BACKENDS": "cpu"}
    variables |= {"KERNELBOOK_HARVEST": "", "KERNELBOOK_TEST_LIKE": ""}
    plugins = ["-p", "tests.portability.fast_math", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", *plugins, "-k", "not Embree", *tests],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
