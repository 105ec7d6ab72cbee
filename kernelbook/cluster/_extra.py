"""Checks for the packages that a cluster needs, before anything imports them."""

from __future__ import annotations

from importlib.util import find_spec

from kernelbook._errors import BackendUnavailable

INSTALL = (
    'In kernelbook\'s folder, run `pip install ".[cluster]"` or `python run.py setup cluster`.'
)


def require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise BackendUnavailable(f"a cluster needs {', '.join(missing)}\n{INSTALL}")
