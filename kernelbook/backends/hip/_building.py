"""hipRTC's part in compiling CUDA C++ that a user wrote."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePath

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends.cudalike._building import NEEDLESS, PRELUDE, Output, Toolchain
from kernelbook.backends.cudalike._host_headers import HOST_HEADERS
from kernelbook.backends.hip import _hiprtc
from kernelbook.backends.hip._llvm import entries_in
from kernelbook.frontends.cuda._diagnostics import Diagnostic
from kernelbook.frontends.cuda._interface import Entry, Request
from kernelbook.frontends.cuda._rewriting import FILE

_BUILT_IN = """
    cooperative_groups.h cuda_fp16.h hip/hip_cooperative_groups.h hip/hip_fp16.h hip/hip_runtime.h
    hip/hip_runtime_api.h cublas_v2.h cublasLt.h
"""
"""hipRTC declares their device code by itself."""
_NVIDIAS = re.compile(r"`(cuda_\w+\.h|mma\.h|(cub|cuda|thrust|cooperative_groups)/\S+)`")
_WITH_A_VALUE = {
    "-D": "-D", "--define-macro": "-D", "-U": "-U", "--undefine-macro": "-U",
    "-I": "-I", "--include-path": "-I", "-std": "-std=", "--std": "-std=",
    "-arch": "", "--gpu-architecture": "", "-maxrregcount": "", "--maxrregcount": "",
}  # fmt: skip
"""Each as clang has it, or "" if only NVIDIA's GPUs have a use for it."""
_FOR_NVIDIA = re.compile(r"-lineinfo|--generate-line-info|--?restrict")
_FOR_CLANG = re.compile(r"-[DUI].+|-w|-W[\w=+-]+|-ffp-contract=\w+|-munsafe-fp-atomics")
"""Only these, as clang's own can end the process that it runs in."""
_SYNONYMS = {
    "--use_fast_math": _hiprtc.FAST_MATH, "-use_fast_math": _hiprtc.FAST_MATH,
    "--fmad=false": ("-ffp-contract=off",), "-fmad=false": ("-ffp-contract=off",),
}  # fmt: skip
_INSTANCE = "__kb_instance"
"""The file that hipRTC seems to add the name of an instance to."""
_ASM = re.compile(r"\b(asm|__asm__)\b")
_UNASKED_FOR = re.compile(
    r"^[^\n]*-- Begin function __(cxa|assert|ockl_fprintf).*?-- End function\n.*?^\t\.text\n",
    re.MULTILINE | re.DOTALL,
)
"""The assembly of what hipRTC puts in every module."""
_QUOTED = re.compile(r"(?<!\w)'([^'\n]+)'")
_OF_THE_BACK_END = re.compile(r"^(?:(?:ld\.)?lld: )?(?=error: )", re.MULTILINE)


@cache
def _header(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


class HipRtc(Toolchain):
    name = "hipRTC"
    stand_ins = HOST_HEADERS | dict.fromkeys(_BUILT_IN.split(), "\n")

    def __init__(self, architecture: str) -> None:
        self._architecture = architecture

    def _options(self, request: Request) -> list[str]:
        return [
            _hiprtc.target_option(self._architecture),
            *_hiprtc.USUAL,
            "-Wno-c++11-narrowing",  # For NVRTC that is only a warning.
            *_hiprtc.FAST_MATH * request.fast_math,
            *_for_clang(request.options),
            "-I.",
        ]

    def _prelude(self, shared: str, is_run: bool) -> str:
        target = f'#define __KB_FILE "{FILE}"\n{_header("target.h")}' * is_run
        parts = "#pragma clang system_header", _header("warps.h"), target, shared
        return "\n".join(parts)

    def _edition(self, request: Request) -> str | None:
        is_known = all(name in self.stand_ins for name in request.text.includes)
        return _hiprtc.edition() if is_known else None

    def _translate(
        self,
        code: str,
        options: Sequence[str],
        headers: Mapping[str, str],
        instance: str,
        is_run: bool,
    ) -> Output:
        # hipRTC writes headers to a folder of its own, out of which `..` would lead.
        headers = {n: text for n, text in headers.items() if os.pardir not in PurePath(n).parts}
        pragma = "#pragma clang force_cuda_host_device"
        source = (
            f'#include "{PRELUDE}"\n{pragma} begin\n#line 1 "{FILE}"\n{code}\n\n'
            f'#line 1 "{_INSTANCE}"\n{pragma} end\n'
        )
        output = _hiprtc.run(source, options, headers, instance)
        output = output._replace(log=_as_nvrtc_words_it(output.log))
        if not output.code:
            return output
        if instance:
            source += f"__device__ const void* __kb_instance = (const void*)&{instance};\n"
        options = [*options, *(_hiprtc.AS_LLVM if is_run else _hiprtc.AS_ASSEMBLY)]
        listed = _hiprtc.run(source, [*options, *_hiprtc.INLINING * (not is_run)], headers)
        if not listed.code:
            listed = _hiprtc.run(source, options, headers)
        listing = listed.code.decode(errors="replace")
        if "amdgcn-amd-amdhsa" not in listing or "\0" in listing.rstrip("\0"):
            raise Unsupported(
                "this ROCm's hipRTC does not show the code that it makes, which CUDA C++ needs\n"
                f"Write the kernel in Python or WGSL.\n{listed.log}".rstrip()
            )
        return output._replace(listing=_UNASKED_FOR.sub("", listing))

    def _entries(self, listing: str, fields: Sequence[str], unset: set[str]) -> Iterator[Entry]:
        return entries_in(listing, fields, unset)

    def _explained(self, error: Diagnostic, request: Request) -> Diagnostic:
        message, number = error.message, error.line or 0
        line = "".join(request.text.source.lines[number - 1 : number])
        if message.endswith("file not found") and (header := _NVIDIAS.search(message)):
            error.message = f"the header {header[0]} is NVIDIA's, and `hip` has nothing like it"
            error.fix = "Do without it, or run this on `cuda`."
        elif message.endswith("file not found"):
            error.fix = (
                "If only host code needs it, remove this line. For a header of your own, give its "
                "folder with the option `-I`."
            )
        elif _ASM.search(f"{message} {line}"):
            error.fix = "Inline PTX runs only on `cuda`. Write it in C++ under `#ifdef __HIP__`."
        elif error.file == _INSTANCE and request.instance:
            error.message = f"the template cannot be instantiated as `{request.instance}`"
            error.fix = "Check the kind and the value of each template argument."
        elif "undeclared identifier `__" in message:
            error.fix = "If that is one of CUDA's built-in functions, `hip` lacks it."
        return error


def _as_nvrtc_words_it(log: str) -> str:
    return _OF_THE_BACK_END.sub("__hiprtc: ", _QUOTED.sub(r'"\1"', log))


def _for_clang(options: Sequence[str]) -> Iterator[str]:
    waiting = iter(options)
    for option in waiting:
        name, equals, value = option.partition("=")
        if NEEDLESS.fullmatch(option) or _FOR_NVIDIA.fullmatch(option):
            continue
        if name in _WITH_A_VALUE:
            value = value if equals else next(waiting, "")
            if not value:
                raise CompileError(f"the option `{name}` needs a value")
            yield from [_WITH_A_VALUE[name] + value] * bool(_WITH_A_VALUE[name])
        elif option in _SYNONYMS:
            yield from _SYNONYMS[option]
        elif _FOR_CLANG.fullmatch(option):
            yield option
        else:
            raise CompileError(
                f"`hip` does not take the option `{option}`\nIt takes `-D`, `-U`, `-I`, `-std`, "
                "`-W…`, `--use_fast_math`, `--fmad=false` and `-munsafe-fp-atomics`."
            )
