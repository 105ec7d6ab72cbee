"""`kernelbook doctor` and `kernelbook selftest`, with working drivers and with broken ones."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.commands import _child
from kernelbook.commands._main import main
from kernelbook.commands._report import anonymous
from kernelbook.commands.cases._all import CASES
from kernelbook.commands.cases._case import WrongResult, expect

ROOT = Path(__file__).parents[2]


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    """Runs a text at the start of each child process."""
    if sys.platform == "win32":
        pytest.skip("the faults are POSIX signals")

    def install(text):
        start = "import ctypes, faulthandler, os, signal, time\n"
        (tmp_path / "sitecustomize.py").write_text(start + textwrap.dedent(text))
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))

    return install


@pytest.fixture
def command(capsys):
    def run(line):
        try:
            status = main(line.split())
        except SystemExit as exit:
            status = exit.code
        return status, "".join(capsys.readouterr())

    return run


def outcomes(report):
    return {name: status for status, name in re.findall(r"^  (\w+) +(\w+) +[\dt]", report, re.M)}


def test_each_case_passes_or_is_refused(backend):
    for case in CASES.values():
        if case.needs <= backend.features:
            case.run()
        else:
            with pytest.raises(kb.Unsupported):
                case.run()


def test_each_case_notices_launches_that_do_nothing(monkeypatch):
    device = kb.device("debug")
    device.reset()
    monkeypatch.setattr(device._driver, "compile", lambda *_: lambda work: lambda *values: None)
    try:
        with kb.use(device):
            for case in CASES.values():
                with pytest.raises(WrongResult):
                    case.run()
    finally:
        device.reset()


@pytest.mark.parametrize(
    ("got", "wanted", "tolerance"),
    [([np.nan], [1.0], 1), ([1], [1, 1], 0), ([2**60 + 1], [2**60], 0), (1.002, 1.0, 1e-3)],
)
def test_a_comparison_lets_nothing_through(got, wanted, tolerance):
    with pytest.raises(WrongResult, match="expected"):
        expect("it", got, wanted, tolerance)


def test_a_miscompilation_is_a_failure_with_the_numbers(sabotage, command):
    sabotage("""
        from kernelbook.codegen.llvm import _operations
        _operations._INTEGER["xor"] = "or"
    """)
    status, report = command("selftest --backend cpu --only integers,launch")
    assert status == 1
    assert outcomes(report) == {"integers": "FAILED", "launch": "ok"}
    assert re.search(r"int32 .*: \d+ of 203 are wrong; at \[\d+\], expected -?\d+, but got", report)
    assert "cpu: 1 passed, 1 failed\nFAILED" in report


def test_a_crash_a_hang_and_a_missing_feature_are_told_apart(sabotage, command):
    sabotage("""
        from kernelbook.backends.debug._backend import _Driver
        _Driver.features -= {"f64"}
        compile_, arm, alarms = _Driver.compile, faulthandler.dump_traceback_later, []
        faulthandler.dump_traceback_later = lambda seconds, **options: alarms.append(options)

        def faulty(self, program, unit):
            os.write(1, b"the driver chatters\\n")
            if program.name == "_speak":
                ctypes.string_at(8)
            if program.name == "_churn":
                arm(0.1, **alarms[-1])  # So the test neither waits nor races.
                ctypes.PyDLL(None).sleep(1000)  # It keeps the interpreter's lock.
            return compile_(self, program, unit)

        _Driver.compile = faulty
    """)
    status, report = command("selftest -b debug --only printing,long_loops,doubles,launch")
    assert status == 1
    assert outcomes(report) == {
        "printing": "CRASHED", "long_loops": "HUNG", "doubles": "lacks", "launch": "ok",
    }  # fmt: skip
    assert re.search("ended by SIGSEGV\n +the driver chatters\n", report)
    assert report.count("in faulty") == 2
    assert "debug: 1 passed, 2 failed, 1 unsupported" in report


def test_a_process_that_never_starts_is_killed(sabotage, command, monkeypatch, tmp_path):
    sabotage(f"open({str(tmp_path / 'id')!r}, 'w').write(str(os.getpid())); time.sleep(1000)")
    monkeypatch.setattr(_child, "_GRACE_SECONDS", 2)
    status, report = command("selftest --backend cpu --timeout 1")
    assert status == 1
    assert "cpu: BROKEN\n  opening it hung:\n    no answer in 1 s" in report
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "id").read_text()), 0)


def test_the_doctor_survives_broken_drivers_and_names_no_user(
    sabotage, command, monkeypatch, tmp_path
):
    home = tmp_path / "people" / "zelda"
    for name, value in {"HOME": home, "USER": "zelda", "VK_ICD_FILENAMES": home / "a.json"}.items():
        monkeypatch.setenv(name, str(value))
    sabotage("""
        import atexit
        from kernelbook.backends import _registry
        from kernelbook.backends._contract import Absent, Adapter
        real = _registry.adapters

        def refuse():
            raise OSError(os.path.expanduser("~/lib/driver.so") + " is not for Zelda")

        def adapters(name):
            if name == "vulkan":
                os.abort()
            if name == "cuda":
                raise Absent("install a driver")
            if name == "metal":
                return [Adapter("bad", "discrete", refuse), *real("debug")]
            if name == "dx12":
                atexit.register(os.abort)
            return real("debug")

        _registry.adapters = adapters
    """)
    status, report = command("doctor --backend cuda,vulkan,metal,dx12")
    _, cuda, vulkan, metal, dx12, summary = report.split("\n\n")
    assert status == 1
    assert cuda == "cuda: missing\n  why       install a driver"
    assert "SIGABRT" in vulkan and "remedy" in vulkan and "vulkaninfo" in vulkan
    assert "~/lib/driver.so is not for <user>" in metal
    assert re.search(r"1: interpreter \(interpreter\)\n +features .*f64", metal)
    assert "the exit from Python crashed" in dx12
    assert summary == "Broken: vulkan, metal, dx12. Missing: cuda.\n"
    assert "VK_ICD_FILENAMES=~/a.json" in report
    assert "zelda" not in report.lower() and "people" not in report


def test_the_doctor_reports_what_the_library_sees(command):
    status, report = command("doctor --timeout 300")
    assert status == 0
    assert f"numpy=={np.__version__}" in report
    for device in kb.devices():
        section = report.partition(f"\n{device.backend}: ok\n")[2].partition("\n\n")[0]
        assert f": {device.name} ({device.kind})" in section
        assert f"array_bytes={device.limits['array_bytes']}" in section
    assert re.search(r"\ndx12: missing\n  why .*Windows", report)
    assert f"`auto` chooses {kb.device('auto').backend}." in report


def test_a_backend_or_device_that_is_missing_is_no_pass(command):
    status, report = command("selftest --backend DX,debug --device 7")
    assert status == 2
    assert "Windows" in report and "no device matches '7'" in report
    assert "NOT RUN on dx12, debug" in report


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "doctor"),
        ("selftest --backend metl", "Did you mean `metal`?"),
        ("selftest --device 1", "--device needs --backend"),
        ("selftest --only atomic", "Did you mean `atomics`?"),
        ("doctor --timeout nan", "give seconds"),
    ],
)
def test_a_wrong_command_is_explained(command, line, words):
    status, report = command(line)
    assert status == 2
    assert words in report


def test_a_windows_home_is_hidden_however_it_is_spelt(monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda _: r"C:\Users\Zoë Lee")
    monkeypatch.setenv("USERNAME", "Zoë Lee")
    text = r"c:/users/zoë lee/a 'C:\\Users\\Zoë Lee\\b' D:\Zo\xeb Lee\c"
    assert anonymous(text) == r"~/a '~\\b' D:\<user>\c"


@pytest.mark.parametrize("name", ["doctor", "selftest"])
def test_an_interrupt_ends_the_children_too(name, sabotage, tmp_path):
    sabotage(f"""
        import sys
        if "-P" in sys.orig_argv:
            os.symlink(str(os.getpid()), {str(tmp_path / "id")!r})
            time.sleep(1000)
    """)
    line = [sys.executable, "-m", "kernelbook", name, "--backend", "cpu", "--timeout", "1000"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as parent:
        while not (tmp_path / "id").is_symlink() and parent.poll() is None:
            time.sleep(0.05)
        parent.send_signal(signal.SIGINT)
        assert parent.communicate(timeout=60)[1].strip() == b"Interrupted."
    assert parent.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink(tmp_path / "id")), 0)
