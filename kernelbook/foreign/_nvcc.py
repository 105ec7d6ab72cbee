"""Builds a whole CUDA program, one with `main()`, with the system's nvcc, and runs it."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kernelbook._errors import BackendUnavailable, CompileError, KernelError, Unsupported
from kernelbook.foreign._cuda_builds import options_of
from kernelbook.foreign._nvcc_child import run_child
from kernelbook.frontends.cuda._diagnostics import diagnostics_in, refusal
from kernelbook.frontends.cuda._rewriting import FILE
from kernelbook.frontends.cuda._text import Text
from kernelbook.ir._source import Source, Span
from kernelbook.runtime._scope import state

_USUAL_TOOLKIT = "/usr/local/cuda"
_CHOOSES_A_GPU = ("-arch", "--gpu-architecture", "-gencode", "--generate-code")
_UNBUFFERED = """#include <stdio.h>
static const int kernelbook_unbuffered = setvbuf(stdout, 0, _IONBF, 0);
"""
"""C would hold back what goes to a pipe, and lose it in a crash."""
_NO_GPU = "Cannot find valid GPU"
_LINKER = re.compile(r"undefined reference to .*|cannot find -l.*|unresolved external symbol .*")


def has_main(text: str, source: Source) -> bool:
    return Text(text, source).has_main


def run_program(text: str, source: Source, options: Any = ()) -> None:
    """In the current folder, with its output on `sys.stdout` and `sys.stderr` as it comes."""
    if (chosen := state.scope.device) is not None and not chosen._adapter.has_cuda_memory:
        raise Unsupported(f"a CUDA program cannot run on {chosen}; leave the backend out")
    with _folder() as folder:
        program = folder / ("program.exe" if sys.platform == "win32" else "program")
        (header := folder / "unbuffered.h").write_text(_UNBUFFERED)
        _build(Text(text, source), options_of(options), program, ["-include", str(header)])
        if status := run_child([str(program)], sys.stdout.write, sys.stderr.write):
            raise KernelError(f"the program {_fate(status)}")


def program_ptx(text: str, source: Source, options: Any = ()) -> str:
    with _folder() as folder:
        _build(Text(text, source), options_of(options), folder / "program.ptx", ["-ptx"])
        return (folder / "program.ptx").read_text(errors="replace")


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kernelbook-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _find_nvcc() -> str:
    roots = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), _USUAL_TOOLKIT))
    for path in (None, *(os.path.join(root, "bin") for root in roots)):
        if found := shutil.which("nvcc", path=path):
            return found
    raise BackendUnavailable(
        f"a program with `main()` is built by nvcc, which is not on the PATH, in CUDA_HOME or in "
        f"{_USUAL_TOOLKIT}\nInstall NVIDIA's CUDA Toolkit. Or remove `main()` and launch the "
        "kernels from Python, which needs no toolkit."
    )


def _build(text: Text, options: Sequence[str], output: Path, more: Sequence[str]) -> None:
    (file := output.with_name(FILE)).write_text(text.text + "\n", encoding="utf-8")
    usual = ["-arch=native"] * (not any(each.startswith(_CHOOSES_A_GPU) for each in options))
    usual += ["--use_fast_math"] * state.scope.fast_math
    command = [_find_nvcc(), str(file), "-o", str(output), "-I.", *usual, *more, *options]
    pieces: list[str] = []
    status = run_child(command, pieces.append, pieces.append, {"LC_MESSAGES": "C"})
    log = "".join(pieces)

    def locate(line: int, column: int | None) -> Span:
        lines = text.source.lines[:line]
        before = lines[-1].encode()[: column or 0].decode(errors="ignore")
        offset = sum(map(len, lines[:-1])) + len(before)
        return text.span_at(offset, whole_line=column is None)

    found = [each.located(locate) for each in diagnostics_in(log)]
    if status and (missing := dict.fromkeys(_LINKER.findall(log))):
        fix = "Define it, or name its library in the options, as in `-lcublas`."
        raise CompileError("\n".join(["the program could not be linked", *missing, fix]))
    if status and (errors := [each for each in found if each.is_error]):
        if "No such file" in errors[0].message:
            errors[0].fix = "Give its folder with the option `-I`, or remove the `#include`."
        raise refusal(errors)
    if status or not output.exists():
        raise CompileError(f"nvcc {_fate(status)}, and made no program\n{log}".rstrip())
    for warning in found:
        if _NO_GPU not in warning.message:
            sys.stderr.write(f"{warning}\n")
        elif "-ptx" not in more:
            sys.stderr.write("warning: nvcc found no GPU, so this program's CUDA calls will fail\n")


def _fate(status: int) -> str:
    with suppress(ValueError):
        if status < 0:
            return f"was ended by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    return f"ended with status {status}"
