"""Fixtures shared by the whole suite.

`KERNELBOOK_TEST_BACKENDS=cpu,cuda` replaces the list of backends, and turns a missing one from a
skip into a failure. `KERNELBOOK_TEST_LIKE=apple` holds `vulkan` to what an Apple GPU can do.
"""

import gc
import itertools
import os
import shutil
import signal
import sys
import tempfile
import textwrap
from importlib.util import find_spec

import pytest

from tests.portability import apple, harvest

NAMED_BACKENDS = os.environ.get("KERNELBOOK_TEST_BACKENDS", "").lower().replace(",", " ").split()
BACKENDS = NAMED_BACKENDS or ["cpu", "vulkan", "gl", "cuda", "debug"]


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "large: over about 20,000 thread-iterations, so skipped on the debug interpreter"
    )
    config.addinivalue_line("markers", "harvested: compiles what an earlier run has harvested")
    # A shell's background jobs ignore SIGINT, and a test of interrupts would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cache = tempfile.mkdtemp(prefix="kernelbook-test-cache-")
    environment = pytest.MonkeyPatch()
    environment.setenv("KERNELBOOK_CACHE_DIR", cache)
    environment.delenv("KERNELBOOK_BACKEND", raising=False)
    config.add_cleanup(environment.undo)
    if harvest.folder():
        harvest.install()
    if apple.is_asked_for():
        apple.imitate(environment)
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_collection_finish():
    # Each full collection would otherwise walk thousands of tests, for half a second.
    gc.collect()
    gc.freeze()


def is_mandatory(name):
    # CI has software drivers, so a skip there would hide a broken backend.
    return name in NAMED_BACKENDS or (name in ("vulkan", "gl") and bool(os.environ.get("CI")))


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Run the test inside `with kb.use(name)` for each backend, and give it the device."""
    import kernelbook as kb  # Not at the top: the cache folder is set first.

    name = request.param
    if name == "debug" and request.node.get_closest_marker("large"):
        pytest.skip("too large for the debug interpreter")
    try:
        device = kb.device(name)
    except kb.BackendUnavailable as error:
        if is_mandatory(name):
            pytest.fail(f"the {name} backend is required here: {error}", pytrace=False)
        pytest.skip(str(error))
    with kb.use(name):
        yield device
        device.synchronize()  # A pending fault fails this test, not the next one.


@pytest.fixture(scope="session")
def can_start_ranks():
    missing = [name for name in ("cloudpickle", "ipyparallel", "mpi4py") if not find_spec(name)]
    if missing or sys.platform == "win32":
        reason = f"{missing[0]} is missing" if missing else "Windows has no local clusters"
        (pytest.fail if os.environ.get("CI") and missing else pytest.skip)(reason)


@pytest.fixture(scope="session")
def clusters(can_start_ranks):
    started = []
    yield started
    for each in started:
        each.close()


@pytest.fixture
def cluster(clusters):
    """Three ranks, which later tests get too unless this one ends them."""
    import kernelbook as kb

    if not clusters or clusters[-1].closed:
        clusters.append(kb.Cluster(3))
    return clusters[-1]


@pytest.fixture
def run_source(tmp_path):
    """A function that runs text as a new file in one lasting namespace, much as cells run.

    It returns the namespace, which starts with `kb`, `np`, `math` and the common type names.
    """
    namespace = {"__name__": "user_code"}
    numbers = itertools.count()

    def run(text):
        path = tmp_path / f"source_{next(numbers)}.py"
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        namespace["__file__"] = str(path)
        exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), namespace)
        return namespace

    run("""
        import math
        import numpy as np
        import kernelbook as kb
        from kernelbook import Array, f32, i32, u32, vec2, vec3, vec4
    """)
    return run
