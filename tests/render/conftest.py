import pytest

from tests.conftest import NAMED_BACKENDS


@pytest.fixture
def one_software_driver(backend):
    """For a scene whose features `gl` also meets in another test. Each mix of them is a kernel
    that llvmpipe compiles for seconds, from the WGSL that lavapipe has just run."""
    if backend.backend == "gl" and backend.kind == "software" and not NAMED_BACKENDS:
        pytest.skip("of the software drivers, gl runs this only if named")
