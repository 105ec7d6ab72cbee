"""An IPython shell in this process, for tests that need no Jupyter kernel."""

import atexit
import os
import re
import textwrap
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pytest

# Headless machines have no Jupyter. In CI the tests are collected all the same, and fail.
if not os.environ.get("CI") and not all(map(find_spec, ["IPython", "PIL"])):
    collect_ignore_glob = ["test_*.py"]


@dataclass
class Outcome:
    value: Any
    error: BaseException | None
    tracebacks: list[str]
    stdout: str
    stderr: str
    displays: list[dict]
    count: int

    @property
    def shown(self):
        (only,) = self.tracebacks
        return only

    @property
    def text(self):
        return "\n".join(each["text/plain"] for each in self.displays)


@pytest.fixture
def needs():
    def check(*modules):
        if missing := [name for name in modules if not find_spec(name)]:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{missing[0]} is missing")

    return check


@pytest.fixture
def shell(tmp_path, monkeypatch):
    import sys

    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    import kernelbook as kb
    from kernelbook.runtime import _scope

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("KERNELBOOK_BACKEND", "cpu")
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    shell = InteractiveShell.instance(config=Config(HistoryManager={"hist_file": ":memory:"}))
    yield shell
    kb.unload_ipython_extension(shell)
    InteractiveShell.clear_instance()
    atexit.unregister(shell.atexit_operations)  # Each would collect all garbage as pytest ends.
    _scope._defaults.clear()


@pytest.fixture
def bare_cell(shell, capsys):
    """Runs a cell, which is expected to succeed unless `fails` is true."""

    def run(text, *, fails=False, exactly=False):
        tracebacks, displays = [], []

        def record(kind, error, lines):
            tracebacks.append(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines)))

        shell._showtraceback = record
        shell.display_pub.publish = lambda data, *_, **__: displays.append(data)
        source = text if exactly else textwrap.dedent(text).strip("\n")
        result = shell.run_cell(source, store_history=True)
        assert result.success != fails, tracebacks
        error = result.error_before_exec or result.error_in_exec
        out, err = capsys.readouterr()
        return Outcome(result.result, error, tracebacks, out, err, displays, result.execution_count)

    return run


@pytest.fixture
def cell(bare_cell):
    """The same, with the extension loaded and a kernel `fill` to launch."""
    bare_cell("""
        %load_ext kernelbook
        import numpy as np

        @kb.kernel
        def fill(out: Array[f32], value: f32):
            out[index()] = value
    """)
    return bare_cell
