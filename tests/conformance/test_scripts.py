"""What only a process of its own can show: its exit status, and real signals."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FAULTY_AT_LAST = """
import sys
import kernelbook as kb

@kb.kernel
def number(a):
    a[index()] = index()

unflushed = open(sys.argv[1], "w")
unflushed.write("kept")
number[int(sys.argv[2])](kb.zeros(3))
"""
INTERRUPTED = """
import signal
import kernelbook as kb

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, signal.default_int_handler)
a = kb.arange(8)
a + a - a
for turn in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 + turn * 1e-6)
        for _ in range(1_000_000):
            a + a - a
    except KeyboardInterrupt:
        continue
    raise SystemExit("an interrupt was lost")
print((a + a - a).tolist())
"""


@pytest.fixture
def run_script(tmp_path):
    def run(text, *arguments):
        (script := tmp_path / "script.py").write_text(text)
        chosen = {"PYTHONPATH": str(Path(__file__).parents[2]), "KERNELBOOK_BACKEND": "cpu"}
        command = [sys.executable, script, *arguments]
        return subprocess.run(
            command, env=os.environ | chosen, capture_output=True, text=True, timeout=300
        )

    return run


def test_a_fault_that_nothing_waited_for_fails_the_script(run_script, tmp_path):
    done = run_script(FAULTY_AT_LAST, tmp_path / "file", "4")
    assert done.returncode == 120
    assert "index 3 is out of range" in done.stderr and "OSError" not in done.stderr
    assert (tmp_path / "file").read_text() == "kept"
    done = run_script(FAULTY_AT_LAST, tmp_path / "file", "3")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no interval timer")
def test_no_interrupt_is_lost_in_a_temporary_s_finaliser(run_script):
    done = run_script(INTERRUPTED)
    assert (done.stdout, done.stderr) == (f"{[*range(8)]}\n", "")
