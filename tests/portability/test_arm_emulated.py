"""The self-test with aarch64 Python, NumPy and llvmlite, under qemu-user."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {
    "aarch64-unknown-linux-gnu": "faults,halves,atomics,subgroups",
    "arm64-apple-darwin": "grids,printing,conversions,floats,atomics,groups",
}


@pytest.mark.parametrize("triple", SAMPLES)
def test_a_sample_runs_on_arm(triple, tmp_path):
    if not (folder := os.environ.get("KERNELBOOK_ARM_PYTHON")):
        reason = "set KERNELBOOK_ARM_PYTHON to a folder made by tests/portability/arm_python.sh"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    if "apple" in triple:
        (tmp_path / "sitecustomize.py").write_text("import tests.portability.as_apple")
    cases = SAMPLES[triple]
    command = [Path(folder).resolve() / "bin/python-on-qemu", "-m", "kernelbook", "selftest"]
    done = subprocess.run(
        [*command, "--backend", "cpu", "--only", cases, "--timeout", "300"],
        env={**os.environ, "PYTHONPATH": f"{tmp_path}:{ROOT}"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert triple in done.stdout
    assert f"cpu: {len(cases.split(','))} passed\n" in done.stdout
