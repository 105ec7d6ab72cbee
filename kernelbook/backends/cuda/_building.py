"""NVRTC's part in compiling CUDA C++ that a user wrote."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from kernelbook.backends.cuda import _headers, _nvrtc
from kernelbook.backends.cuda._ptx import entries_in
from kernelbook.backends.cudalike._building import NEEDLESS, PRELUDE, Output, Toolchain
from kernelbook.frontends.cuda._diagnostics import Diagnostic
from kernelbook.frontends.cuda._interface import Build, Entry, Request
from kernelbook.frontends.cuda._rewriting import FILE

_UNUSED_NAMES = "--diag-suppress=177,550"
_ABOUT_OUR_KERNEL = re.compile(
    r"Compiling entry function '__kb.*?(?=Compiling entry|\Z)", re.DOTALL
)
_HALF = re.compile(r"`(__)?(nv_bfloat16|half|float2half|half2float)\w*`")
_ARCHITECTURE = re.compile(r"^(?:-arch|--gpu-architecture)[=\n][a-z]+_(\d+)[a-z]?$", re.MULTILINE)


class Nvrtc(Toolchain):
    name = "NVRTC"
    stand_ins = _headers.STAND_INS

    def __init__(self, architecture: int) -> None:
        self._architecture = architecture

    def build(self, request: Request) -> Build:
        options = _without_older_gpus(request.options, self._architecture)
        return super().build(replace(request, options=options))

    def _options(self, request: Request) -> list[str]:
        given = [each for each in request.options if not NEEDLESS.fullmatch(each)]

        def unless_given(option: str, *spellings: str) -> list[str]:
            return [] if any(each.startswith(spellings) for each in given) else [option]

        return [
            *unless_given(_nvrtc.target_option(self._architecture), "-arch", "--gpu-architecture"),
            *unless_given("--std=c++17", "-std", "--std"),
            *["--use_fast_math"] * request.fast_math,
            *given,
            "--device-as-default-execution-space",
            _UNUSED_NAMES,
            f"--pre-include={PRELUDE}",
            *(f"-I{folder}" for folder in _headers.folders()),
        ]

    def _prelude(self, shared: str, is_run: bool) -> str:
        return _target_header() * is_run + shared

    def _edition(self, request: Request) -> str | None:
        headers = _headers.edition(request.text.includes)
        return None if headers is None else f"{_nvrtc.version()} {headers}"

    def _translate(
        self,
        code: str,
        options: Sequence[str],
        headers: Mapping[str, str],
        instance: str,
        is_run: bool,
    ) -> Output:
        output = _nvrtc.run(code, FILE, options, headers, instance)
        return output._replace(log=_ABOUT_OUR_KERNEL.sub("", output.log)) if output.code else output

    def _entries(self, listing: str, fields: Sequence[str], unset: set[str]) -> Iterator[Entry]:
        return entries_in(listing, fields, unset)

    def _explained(self, error: Diagnostic, request: Request) -> Diagnostic:
        message = error.message
        if message.startswith(("cannot open source file", "could not open source file")):
            error.message = message.replace("source file", "the header").partition(" (no dir")[0]
            error.fix = (
                "If only host code needs it, remove this line. For a header of your own, give its "
                "folder with the option `-I`. NVIDIA's come with kernelbook's `cuda` extra."
            )
        elif message.startswith("unrecognized option"):
            error.message = f"NVRTC has no option `{message.split()[2]}`"
            error.fix = "It takes the options of nvcc that concern device code, such as `-DN=4`."
        elif _HALF.search(message) and ("undefined" in message or "incomplete type" in message):
            error.fix = "Half precision needs `#include <cuda_fp16.h>`, or `<cuda_bf16.h>`."
        elif error.file.startswith("__nv_name_map"):
            error.message = f"the template cannot be instantiated as `{request.instance}`"
            error.fix = "Check the kind and the value of each template argument."
        return error


def _without_older_gpus(options: Sequence[str], architecture: int) -> tuple[str, ...]:
    """Code for a pasted `-arch=sm_75` would not load on a newer GPU, which can do all of it."""

    def kept(option: re.Match[str]) -> str:
        return option[0] if int(option[1]) >= architecture else ""

    return tuple(filter(None, _ARCHITECTURE.sub(kept, "\n".join(options)).split("\n")))


@cache
def _target_header() -> str:
    return f'#define __KB_FILE "{FILE}"\n{Path(__file__).with_name("target.h").read_text()}'
