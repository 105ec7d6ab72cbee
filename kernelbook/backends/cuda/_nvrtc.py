"""Compiles CUDA C++ to machine code. It needs no GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from cuda.bindings import nvrtc

from kernelbook._errors import BackendUnavailable, Unsupported
from kernelbook.backends._cache import cached
from kernelbook.backends.cudalike._building import Output, generated_code


@cache
def version() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def oldest_architecture() -> int:
    return int(min(nvrtc.nvrtcGetSupportedArchs()[1]))


def target_option(architecture: int) -> str:
    """A cubin for exactly this architecture, or PTX if the GPU is newer than the compiler."""
    known = nvrtc.nvrtcGetSupportedArchs()[1]
    older = [number for number in known if number <= architecture]
    if not older:
        raise Unsupported(
            f"NVRTC {version()} cannot compile for this GPU (sm_{architecture}); use `vulkan`"
        )
    return f"--gpu-architecture={'sm' if architecture in known else 'compute'}_{max(older)}"


def compile_cuda(source: str, architecture: int, *, fast_math: bool) -> bytes:
    """For generated code."""
    options = [target_option(architecture), "--std=c++17", *["--use_fast_math"] * fast_math]

    def build() -> bytes:
        return generated_code(run(source, "kernel.cu", options, {}), "NVRTC")

    return cached(("nvrtc", version(), *options, source), build)


def run(
    source: str, name: str, options: Sequence[str], headers: Mapping[str, str], instance: str = ""
) -> Output:
    contents, names = ([each.encode() for each in part] for part in (headers.values(), headers))
    _, program = nvrtc.nvrtcCreateProgram(
        source.encode(), name.encode(), len(headers), contents, names
    )

    def get(kind: str) -> bytes:
        output = bytes(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        if len(output) > 1:  # Python shares its shorter strings of bytes.
            getattr(nvrtc, f"nvrtcGet{kind}")(program, output)
        return output

    try:
        if instance:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = get("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
            raise BackendUnavailable(
                f"NVRTC cannot load its library of built-ins: {log.strip()}\n"
                "Run `pip install --force-reinstall nvidia-cuda-nvrtc`."
            )
        if status:
            return Output(log or status.name)
        ptx = get("PTX")
        symbol = nvrtc.nvrtcGetLoweredName(program, instance.encode())[1] if instance else b""
        text = ptx.rstrip(b"\0").decode(errors="replace")
        return Output(log, get("CUBIN") or ptx, text, symbol.decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)
