"""Shows what wgpu makes of WGSL for Metal and DX12, with an installed copy of its translator."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbook._errors import Unsupported

PACKAGE = "naga-wasm@30.1.0"
BACKEND_OF = {"msl": "metal", "hlsl": "dx12"}
_OPTIONS = {"msl": ("--metal-version", "3.1"), "hlsl": ("--shader-model", "60")}
_SUFFIXES = {"msl": "metal", "hlsl": "hlsl"}
_OVERRIDE = re.compile(r"(@id\s*\([^()]*\)\s*)?\boverride\b")
_PATIENCE_SECONDS = 120


def translated(wgsl: str, language: str) -> str:
    """Raises Unsupported, with the reason, if no translator is installed or it refuses."""
    wgsl = _OVERRIDE.sub("const", wgsl)  # It needs them fixed, so they get their defaults.
    if program := shutil.which("naga"):
        return _by_program(program, wgsl, language)
    (result,) = by_node([wgsl], language)
    if isinstance(result, Unsupported):
        raise result
    return result


def _by_program(program: str, wgsl: str, language: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "kernel.wgsl"), Path(folder, f"kernel.{_SUFFIXES[language]}")
        source.write_text(wgsl, encoding="utf-8")
        _run([program, *_OPTIONS[language], str(source), str(output)], "", language)
        if not output.is_file():
            raise _refusal(language, f"{program} wrote nothing; is it wgpu's `naga-cli`?")
        return output.read_text(encoding="utf-8")


def by_node(texts: Sequence[str], language: str) -> list[str | Unsupported]:
    """All in one process. Raises Unsupported if the translator is missing or broken."""
    node = shutil.which("node")
    entries = (folder / "naga-wasm" / "dist" / "node.js" for folder in _package_folders())
    if node is None or (entry := next(filter(Path.is_file, entries), None)) is None:
        raise Unsupported(
            f"{language.upper()} needs the translator naga, which is not installed\n"
            f"Install it with `npm install --global {PACKAGE}` or `cargo install naga-cli`."
        )
    command = [node, str(Path(__file__).with_name("naga.mjs")), entry.resolve().as_uri(), language]
    results = json.loads(_run(command, json.dumps(list(texts)), language))
    return [
        each["code"] if "code" in each else _refusal(language, each["error"]) for each in results
    ]


def _package_folders() -> Iterator[Path]:
    yield Path(sys.prefix, "node_modules")
    yield from map(Path, filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)))
    if npm := shutil.which("npm"):
        try:
            yield Path(_run([npm, "root", "--global"], "", "").strip())
        except Unsupported:
            return


def _run(command: list[str], given: str, language: str) -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _refusal(language, str(error)) from None
    if done.returncode:
        raise _refusal(language, done.stderr or f"{command[0]} ended with code {done.returncode}")
    return done.stdout


def _refusal(language: str, reason: str) -> Unsupported:
    lines = reason.strip().splitlines()[:12]
    return Unsupported("\n".join([f"naga could not make {language.upper()} of it", *lines]))
