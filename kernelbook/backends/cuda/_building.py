"""Compiles CUDA C++ that a user wrote. It needs no GPU."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from kernelbook._errors import CompileError
from kernelbook.backends._cache import cached
from kernelbook.backends._waiting import interruptibly
from kernelbook.backends.cuda import _headers, _nvrtc
from kernelbook.backends.cuda._ptx import entries_in
from kernelbook.frontends.cuda._declarations import Declaration
from kernelbook.frontends.cuda._diagnostics import Diagnostic, diagnostics_in, refusal
from kernelbook.frontends.cuda._interface import Build, Request
from kernelbook.frontends.cuda._own_headers import own_headers
from kernelbook.frontends.cuda._rewriting import FILE, Rewritten, in_ascii

_PRELUDE = "__kb_prelude.h"
_MOST_ATTEMPTS = 5
_UNUSED_NAMES = "--diag-suppress=177,550"
_NEEDLESS = re.compile(
    r"-O[1-3]|--?expt-relaxed-constexpr|--?(expt-)?extended-lambda|.*=native|--?std=c\+\+(03|11|14)"
    r"|(-rdc|--relocatable-device-code)=true"
)
"""Options for nvcc and its linker, and for standards that C++17 covers."""
_ABOUT_OUR_KERNEL = re.compile(
    r"Compiling entry function '__kb.*?(?=Compiling entry|\Z)", re.DOTALL
)
_HALF = re.compile(r"`(__)?(nv_bfloat16|half|float2half|half2float)\w*`")
_MACRO = re.compile(
    r"(?:(?P<defines>-D|--define-macro)|-U|--undefine-macro)=?"
    r"(?P<name>[A-Za-z]\w*)(?P<parameters>\([^)]*\))?(?:=(?P<value>.*))?"
)
_ARCHITECTURE = re.compile(r"^(?:-arch|--gpu-architecture)[=\n][a-z]+_(\d+)[a-z]?$", re.MULTILINE)
_READS_FILES = ("-I", "--include-path", "-include", "--pre-include")


def build(request: Request, architecture: int) -> Build:
    request = replace(request, options=_without_older_gpus(request.options, architecture))
    output, rewritten = _compile(request, architecture, is_run=True)
    entries = entries_in(output.ptx, list(rewritten.fields), request.text.unset_constants)
    wanted = [each for each in entries if output.symbol in ("", each.symbol)]
    warnings = [
        str(each.located(rewritten.span_of))
        for each in diagnostics_in(_ABOUT_OUR_KERNEL.sub("", output.log))
        if each.message and (each.file.endswith(FILE) or not each.file)
        if "__kb" not in each.message and "redefinition of macro" not in each.message
    ]
    return Build(output.code, tuple(wanted), tuple(warnings))


def assembly(request: Request, architecture: int) -> str:
    return _compile(request, architecture, is_run=False)[0].ptx


def _compile(
    request: Request, architecture: int, *, is_run: bool
) -> tuple[_nvrtc.Output, Rewritten]:
    """Declarations that are not marked for the device, and do not compile, are the host's."""
    text, options = request.text, _options(request, architecture)
    own, left_out = own_headers(text, request.options, _headers.STAND_INS), text.for_the_host()
    marked = text.for_the_device.union(*(header.for_the_device for header in own.values()))
    set_aside: list[tuple[Diagnostic, Declaration]] = []
    for attempts_left in reversed(range(_MOST_ATTEMPTS)):
        rewritten = Rewritten(text, left_out, own, is_run=is_run)
        output = _run(request, rewritten, options, is_run)
        if output.code:
            return output, rewritten
        errors = [
            _explained(each, request).located(rewritten.span_of)
            for each in diagnostics_in(output.log)
            if each.is_error
        ]
        doubtful = [
            (error, owner)
            for error in errors
            if (owner := rewritten.declaration_of(error.file, error.file_line, error.column))
            if owner not in marked and owner not in left_out
        ]
        if not (doubtful and attempts_left):
            break
        set_aside += doubtful
        left_out |= {owner for _, owner in doubtful}
    if not errors:
        raise CompileError(f"NVRTC could not compile this:\n{output.log}")
    raise refusal(_with_causes(errors, set_aside))


def _with_causes(
    errors: list[Diagnostic], set_aside: list[tuple[Diagnostic, Declaration]]
) -> list[Diagnostic]:
    """If device code misses a declaration that was left out, that one's error comes first."""
    for error, owner in reversed(set_aside):
        missed = {word for each in errors for word in re.findall(r"`(\w+)`", each.message)}
        if any(token.text in missed for token in ([owner.name] if owner.name else owner.tokens)):
            errors = [error, *errors]
    return errors


def _without_older_gpus(options: Sequence[str], architecture: int) -> tuple[str, ...]:
    """Code for a pasted `-arch=sm_75` would not load on a newer GPU, which can do all of it."""

    def kept(option: re.Match[str]) -> str:
        return option[0] if int(option[1]) >= architecture else ""

    return tuple(filter(None, _ARCHITECTURE.sub(kept, "\n".join(options)).split("\n")))


def _options(request: Request, architecture: int) -> list[str]:
    given = [each for each in request.options if not _NEEDLESS.fullmatch(each)]

    def unless_given(option: str, *spellings: str) -> list[str]:
        return [] if any(each.startswith(spellings) for each in given) else [option]

    return [
        *unless_given(_nvrtc.target_option(architecture), "-arch", "--gpu-architecture"),
        *unless_given("--std=c++17", "-std", "--std"),
        *["--use_fast_math"] * request.fast_math,
        *given,
        "--device-as-default-execution-space",
        _UNUSED_NAMES,
        f"--pre-include={_PRELUDE}",
        *(f"-I{folder}" for folder in _headers.folders()),
    ]


@cache
def _target_header() -> str:
    return f'#define __KB_FILE "{FILE}"\n{Path(__file__).with_name("target.h").read_text()}'


def _macros_apart(options: Sequence[str]) -> tuple[list[str], str]:
    """Macros such as `-DN=4` become lines for the prelude's end, as they would break its start."""
    others, lines, waiting = [], [], iter(options)
    for option in waiting:
        if option in ("-D", "-U", "--define-macro", "--undefine-macro"):
            option += "=" * (len(option) > 2) + next(waiting, "")
        if (macro := _MACRO.fullmatch(option)) is None or macro["name"] == "NDEBUG":
            others.append(option)
            continue
        lines.append(f"#undef {macro['name']}")
        if macro["defines"]:
            value = "1" if macro["value"] is None else macro["value"]
            lines.append(f"#define {macro['name']}{macro['parameters'] or ''} {value}")
    return others, "\n".join(["", *lines, "", ""])


def _run(
    request: Request, rewritten: Rewritten, options: Sequence[str], is_run: bool
) -> _nvrtc.Output:
    options, macros = _macros_apart(options)
    prelude = _target_header() * is_run + rewritten.prelude + macros
    headers = {_PRELUDE: prelude, **_headers.STAND_INS, **rewritten.headers}
    instance = in_ascii(request.instance)
    run = partial(_nvrtc.run, rewritten.code, FILE, options, headers, instance)
    edition = _headers.edition(request.text.includes)
    if edition is None or any(each.startswith(_READS_FILES) for each in request.options):
        return interruptibly(run)

    def packed() -> bytes:
        log, code, ptx, symbol = run()
        return json.dumps([log, ptx, symbol]).encode() + b"\n" + code

    key = "cuda c++", _nvrtc.version(), edition, *options, instance, repr(headers), rewritten.code
    head, _, code = cached(key, packed).partition(b"\n")
    log, ptx, symbol = json.loads(head)
    return _nvrtc.Output(log, code, ptx, symbol)


def _explained(error: Diagnostic, request: Request) -> Diagnostic:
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
