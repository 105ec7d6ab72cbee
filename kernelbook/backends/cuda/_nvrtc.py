"""Compiles CUDA C++ to machine code. It needs no GPU."""

from __future__ import annotations

from functools import cache

from cuda.bindings import nvrtc

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends._cache import cached


@cache
def version() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def compile_cuda(source: str, architecture: int, *, fast_math: bool) -> bytes:
    """A cubin for exactly this architecture, or PTX if the GPU is newer than the compiler."""
    known = nvrtc.nvrtcGetSupportedArchs()[1]
    older = [number for number in known if number <= architecture]
    if not older:
        raise Unsupported(
            f"NVRTC {version()} cannot compile for this GPU (sm_{architecture}); use `vulkan`"
        )
    exact = architecture in known
    options = [f"--gpu-architecture={'sm' if exact else 'compute'}_{max(older)}", "--std=c++17"]
    options += ["--use_fast_math"] * fast_math
    return cached(("nvrtc", version(), *options, source), lambda: _run(source, options, exact))


def _run(source: str, options: list[str], to_cubin: bool) -> bytes:
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        kind = "ProgramLog" if status else "CUBIN" if to_cubin else "PTX"
        output = bytes(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if status:
        log = "\n".join(output.rstrip(b"\0").decode(errors="replace").splitlines()[:10])
        raise CompileError(
            f"NVRTC refused the generated code, which is a bug in kernelbook:\n{log}"
        )
    return output
