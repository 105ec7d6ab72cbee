"""A pytest plugin that puts a mock in the place of AMD's runtime. It needs g++ and hipRTC.

    KERNELBOOK_MOCK_GPU=gfx942 KERNELBOOK_TEST_BACKENDS=hip pytest -p tests.portability.hip_mock …

The real hipRTC compiles each kernel as far as optimised LLVM, with AMD's headers and mathematics.
That then runs on this processor, in waves of the architecture's size.
"""

import ctypes
import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from kernelbook.backends.hip._driver import HipDriver
from tests.portability.hip import load_hiprtc
from tests.portability.hip_mock.retarget import library


def build_runtime(folder):
    path = Path(folder, "libamdhip64.so")
    source = Path(__file__).with_name("runtime.cpp")
    subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", source, "-o", path], check=True)
    return path


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="kernelbook-hip-mock-")
    config.add_cleanup(folder.cleanup)
    runtime = os.environ.get("KERNELBOOK_MOCK_RUNTIME") or build_runtime(folder.name)
    ctypes.CDLL(str(runtime))  # The backend prefers a copy that is loaded already.
    hiprtc, numbers = load_hiprtc(), itertools.count()
    run, load = hiprtc.run, HipDriver._load

    def run_as_far_as_llvm(source, options, headers, instance=""):
        if "-fgpu-rdc" in options:
            return run(source, options, headers, instance)
        if not headers:
            return run(source, [*options, *hiprtc.AS_LLVM], {})
        output = run(source, options, headers, instance)
        if instance:
            source += f"__device__ const void* instance = (const void*)&{instance};"
        text = output.code and run(source, [*options, *hiprtc.AS_LLVM], headers).code
        return output._replace(code=text)

    def load_for_this_processor(driver, code):
        library(code.decode(), path := Path(folder.name, f"{next(numbers)}.so"), runtime)
        return load(driver, bytes(path))

    hiprtc.run, HipDriver._load = run_as_far_as_llvm, load_for_this_processor
