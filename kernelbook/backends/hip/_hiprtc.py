"""Compiles HIP C++ to machine code. It needs no GPU."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.backends._cache import cached
from kernelbook.backends.cudalike._building import Output, generated_code
from kernelbook.backends.hip._libraries import Library, Out, Signatures, path_of

SIGNATURES: Signatures = {
    "hiprtcCreateProgram": (Out(c_void_p), c_char_p, c_char_p, c_int, c_void_p, c_void_p),
    "hiprtcDestroyProgram": (c_void_p,),
    "hiprtcAddNameExpression": (c_void_p, c_char_p),
    "hiprtcCompileProgram": (c_void_p, c_int, c_void_p),
    "hiprtcGetLoweredName": (c_void_p, c_char_p, Out(c_char_p)),
    **{f"hiprtcGet{kind}": (c_void_p, c_char_p) for kind in ("ProgramLog", "Code", "Bitcode")},
    **{f"hiprtcGet{n}Size": (c_void_p, Out(c_size_t)) for n in ("ProgramLog", "Code", "Bitcode")},
}
_COMGR: Signatures = {
    "amd_comgr_get_isa_count": (Out(c_size_t),),
    "amd_comgr_get_isa_name": (c_size_t, Out(c_char_p)),
}
_TRIAL_SECONDS = 120
# Code reads memory as several types, and ROCm 6.3's vectoriser can count one trip too many.
USUAL = "-std=c++17", "-fno-strict-aliasing", "-fno-vectorize"
FAST_MATH = "-fgpu-flush-denormals-to-zero", "-fno-hip-fp32-correctly-rounded-divide-sqrt"
"""Not `-ffast-math`, under which a NaN or an infinity would make the whole kernel undefined."""
# hipRTC has no call for text, but hands back whatever clang wrote in the place of bitcode.
AS_LLVM = "-fgpu-rdc", "-Xclang", "-emit-llvm"
AS_ASSEMBLY = "-fgpu-rdc", "-Xclang", "-S"
INLINING = "-Xclang", "-mno-link-builtin-bitcode-postopt"
"""Without this, which not every ROCm takes, the text has calls that machine code has inlined."""


@cache
def architectures() -> tuple[str, ...]:
    comgr = Library("amd_comgr", _COMGR)
    names = (comgr.amd_comgr_get_isa_name(n)[1] for n in range(comgr.amd_comgr_get_isa_count()[1]))
    return tuple(name.decode().partition("--")[2] for name in names)


@cache
def _library() -> Library:
    architectures()  # hipRTC then finds this copy of the compiler, wherever that is.
    return Library("hiprtc", SIGNATURES)


@cache
def edition() -> str:
    """Or raises Absent. `hiprtcVersion` does not change from one ROCm to the next."""
    _library()
    files = [path_of(name).resolve() for name in ("hiprtc", "amd_comgr")]
    return " ".join(f"{each} {each.stat().st_size} {each.stat().st_mtime_ns}" for each in files)


def target_option(architecture: str) -> str:
    """hipRTC would crash on an architecture that it does not know."""
    if architecture not in architectures():
        raise Unsupported(
            f"this ROCm cannot compile for the architecture {architecture!r}; install a newer "
            "ROCm, or use `vulkan`"
        )
    option = f"--offload-arch={architecture}"
    cached(("hiprtc works", edition(), option), partial(_try_in_a_child, option))
    return option


def _try_in_a_child(option: str) -> bytes:
    trial = Path(__file__).with_name("_trial.py")
    files = trial, path_of("amd_comgr"), path_of("hiprtc")
    command = [sys.executable, "-I", "-S", *map(str, files), option]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS)
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0][-200:]
        problem = (said or f"status {done.returncode}") if done.returncode else ""
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem:
        raise Unsupported(
            f"{path_of('hiprtc')} cannot compile a trial kernel ({problem}); install another "
            "build of ROCm, or use `vulkan`"
        )
    return b"yes"


def compile_hip(
    source: str, architecture: str, *, fast_math: bool, more_options: Sequence[str] = ()
) -> bytes:
    """For generated code."""
    options = [target_option(architecture), *USUAL, "-w"]
    options += [*FAST_MATH * fast_math, *more_options]

    def build() -> bytes:
        return generated_code(run(source, options, {}), "hipRTC")

    return cached(("hiprtc", edition(), *options, source), build)


def _strings(texts: Sequence[str]) -> Any:
    return (c_char_p * len(texts))(*(each.encode() for each in texts))


def run(
    source: str, options: Sequence[str], headers: Mapping[str, str], instance: str = ""
) -> Output:
    """`options` must have a `target_option`."""
    rtc = _library()
    contents, names = _strings([*headers.values()]), _strings([*headers])
    status, program = rtc.hiprtcCreateProgram(
        source.encode(), b"kernel.hip", len(headers), contents, names
    )
    if status:
        return Output(f"hiprtcCreateProgram failed with status {status}")

    def get(kind: str) -> bytes:
        size = getattr(rtc, f"hiprtcGet{kind}Size")(program)[1]
        output = ctypes.create_string_buffer(size + 1)
        getattr(rtc, f"hiprtcGet{kind}")(program, output)
        return output.raw[:size]

    try:
        if instance:
            rtc.hiprtcAddNameExpression(program, instance.encode())
        (status,) = rtc.hiprtcCompileProgram(program, len(options), _strings(options))
        log = get("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            return Output(log or f"hiprtcCompileProgram failed with status {status}")
        symbol = rtc.hiprtcGetLoweredName(program, instance.encode())[1] if instance else b""
        code = get("Bitcode" if "-fgpu-rdc" in options else "Code")
        return Output(log, code, symbol=(symbol or b"").decode())
    finally:
        rtc.hiprtcDestroyProgram(ctypes.byref(c_void_p(program)))
