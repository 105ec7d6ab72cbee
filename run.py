"""Sets kernelbook up in .venv, if that is still to do, and runs it from there.

    python run.py lab [ARGUMENT ...]     JupyterLab on the quick start, for this machine only
    python run.py test [ARGUMENT ...]    pytest
    python run.py setup [EXTRA ...]      install only

The extras are cuda, cluster, nccl, video, test, dev and benchmarks.
Delete .venv to start afresh.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = ROOT / "pyproject.toml"
EXTENSION = ROOT / "extension" / "prebuilt" / "package.json"
"""It names the bundle by a hash of its content."""
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
RECEIPT = VENV / "kernelbook-installed.txt"
"""A fingerprint, then the extras. It is written last, so an interrupted install is repeated."""
QUICK_START = "notebooks/01_quickstart.ipynb"
OLDEST_PYTHON = (3, 11)
LAB_DEFAULTS = {
    "share/jupyter/lab/settings/overrides.json": {
        "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}
    },
    "etc/jupyter/labconfig/page_config.json": {"buildCheck": False},
}
"""Files in .venv, against a pop-up about Jupyter's news and a warning that Node is missing."""


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def make_environment() -> None:
    if not succeeds(sys.executable, "-c", "import ensurepip, venv"):
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
        sys.exit(
            "This Python cannot make virtual environments: it lacks `venv` or `ensurepip`.\n"
            f"On Debian or Ubuntu, run `sudo apt install {package}`; elsewhere, install a "
            "complete Python. Then run this again."
        )
    print(f"Making {VENV}", flush=True)
    if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
        sys.exit(f"Could not make {VENV}; the reason is above.")


def environment_works() -> bool:
    # An interpreter whose pyvenv.cfg is missing runs, but would install into the system.
    unfit = f"sys.prefix == sys.base_prefix or sys.version_info < {OLDEST_PYTHON}"
    return succeeds(PYTHON, "-c", f"import sys; sys.exit({unfit})")


def has_pip() -> bool:
    """Adds it if need be: an environment made by another tool may have none."""
    return succeeds(PYTHON, "-m", "pip", "--version") or (
        succeeds(PYTHON, "-m", "ensurepip") and succeeds(PYTHON, "-m", "pip", "--version")
    )


def install(target: str) -> bool:
    """Shows one line for pip's hundreds. Its warnings and errors pass through."""
    options = ["--disable-pip-version-check", "--prefer-binary", "--editable"]
    command = [str(PYTHON), "-u", "-m", "pip", "install", *options, target]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as pip:
        for line in pip.stdout or ():
            text = line.decode(errors="replace")
            if text.startswith("Installing collected packages:"):
                count = text.count(",") + 1
                print(f"\r  unpacking {count} package{'s' * (count > 1)}".ljust(60), flush=True)
            elif sys.stdout.isatty() and (found := re.match(r"Collecting ([\w.-]+)", text)):
                print(f"  fetching {found[1]}".ljust(60), end="\r", flush=True)
    return pip.returncode == 0


def set_up(extras: set[str]) -> None:
    if has_nvidia_driver():
        extras = extras | {"cuda"}
    # An editable install holds the folder's path, and a copy of the JupyterLab extension.
    inputs = os.fsencode(ROOT) + PROJECT.read_bytes() + EXTENSION.read_bytes()
    fingerprint = hashlib.sha256(inputs).hexdigest()
    works = environment_works()
    receipt = RECEIPT.read_text().split() if works and RECEIPT.exists() else []
    if receipt[:1] == [fingerprint] and extras <= set(receipt[1:]):
        return
    if not (works and has_pip()):
        make_environment()
    names = sorted(extras.union(receipt[1:]))
    target = f".[{','.join(names)}]" if names else "."
    with_extras = f" with {', '.join(names)}" if names else ""
    print(f"Installing kernelbook{with_extras}. The first time takes a minute or two.", flush=True)
    if not install(target):
        sys.exit(
            "The install failed; pip's reason is above. Run this again to resume it, or delete "
            f"{VENV} to start afresh."
        )
    RECEIPT.write_text("\n".join([fingerprint, *names, ""]))


def hand_over(module: str, arguments: list[str]) -> int:
    """Runs a module as if the environment were active, and leaves Ctrl-C to it."""
    os.chdir(ROOT)
    os.environ["VIRTUAL_ENV"] = str(VENV)
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", os.defpath)])
    # Otherwise a `python3` kernel that the user once registered could hide this one.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    command = [str(PYTHON), "-m", module, *arguments]
    if sys.platform != "win32":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def lab(arguments: list[str]) -> int:
    if any(word.partition("=")[0] in ("--ip", "--ServerApp.ip") for word in arguments):
        sys.exit(
            "`run.py lab` listens on 127.0.0.1 only. From another machine, forward the port: "
            "`ssh -L 8888:127.0.0.1:8888 HOST`."
        )
    set_up(set())
    for name, settings in LAB_DEFAULTS.items():
        if not (path := VENV / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
    options = ["--ip=127.0.0.1", f"--LabApp.default_url=/lab/tree/{QUICK_START}"]
    # Without it, each kernel warns that its messages are in plain text.
    options.append("--MappingKernelManager.transport_encryption=auto")
    # Its search is slow, and the list of what it did not find would bury the server's address.
    options.append("--LanguageServerManager.autodetect=False")
    if sys.platform != "win32" and os.geteuid() == 0 and "--allow-root" not in arguments:
        options.append("--allow-root")
    return hand_over("jupyterlab", [*options, *arguments])


def test(arguments: list[str]) -> int:
    set_up({"cluster", "test"})
    # The browser tests are one group, so that only one process starts a server and a browser.
    options = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup"]
    return hand_over("pytest", [*options, *arguments])


def setup(extras: list[str]) -> int:
    import tomllib  # Not at the top, where it would fail before the check of Python's version.

    known = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    for extra in extras:
        if extra not in known:
            sys.exit(f"There is no extra {extra!r}; choose from {', '.join(known)}.")
    set_up(set(extras))
    return 0


def main(arguments: list[str]) -> int:
    if sys.version_info[:2] < OLDEST_PYTHON:
        oldest = ".".join(map(str, OLDEST_PYTHON))
        sys.exit(f"kernelbook needs Python {oldest} or newer; this is {sys.version.split()[0]}.")
    commands = {"lab": lab, "test": test, "setup": setup}
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not arguments or arguments[0] not in commands:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        return commands[arguments[0]](arguments[1:])
    except KeyboardInterrupt:
        print("\nInterrupted. Run this again to resume.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
