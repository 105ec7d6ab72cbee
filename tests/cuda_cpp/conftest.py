import os

import pytest


@pytest.fixture(scope="session")
def nvrtc():
    try:
        from kernelbook.backends.cuda import _nvrtc

        _nvrtc.version()
    except (ImportError, OSError, RuntimeError) as error:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"NVRTC is missing; `python run.py setup cuda` installs it ({error})")
