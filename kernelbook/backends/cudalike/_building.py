"""Compiles CUDA C++ that a user wrote, with either vendor's compiler. It needs no GPU."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kernelbook._errors import CompileError
from kernelbook.backends._cache import cached
from kernelbook.backends._waiting import interruptibly
from kernelbook.frontends.cuda._declarations import Declaration
from kernelbook.frontends.cuda._diagnostics import Diagnostic, diagnostics_in, refusal
from kernelbook.frontends.cuda._interface import Build, Entry, Request
from kernelbook.frontends.cuda._own_headers import own_headers
from kernelbook.frontends.cuda._rewriting import FILE, Rewritten, in_ascii

PRELUDE = "__kb_prelude.h"
_MOST_ATTEMPTS = 5
NEEDLESS = re.compile(
    r"-O[1-3]|--?expt-relaxed-constexpr|--?(expt-)?extended-lambda|.*=native|--?std=c\+\+(03|11|14)"
    r"|(-rdc|--relocatable-device-code)=true"
)
"""Options for nvcc and its linker, and for standards that C++17 covers."""
_MACRO = re.compile(
    r"(?:(?P<defines>-D|--define-macro)|-U|--undefine-macro)=?"
    r"(?P<name>[A-Za-z]\w*)(?P<parameters>\([^)]*\))?(?:=(?P<value>.*))?"
)
_READS_FILES = ("-I", "--include-path", "-include", "--pre-include")


class Output(NamedTuple):
    log: str
    code: bytes = b""
    """What a driver loads. Empty if the compilation failed."""
    listing: str = ""
    """The same as text."""
    symbol: str = ""
    """Of the instance that was asked for."""


def generated_code(output: Output, compiler: str) -> bytes:
    if not output.code:
        log = "\n".join(output.log.splitlines()[:10])
        raise CompileError(
            f"{compiler} refused the generated code, which is a bug in kernelbook:\n{log}"
        )
    return output.code


class Toolchain(ABC):
    """A run-time compiler, set to one architecture."""

    name: str
    stand_ins: Mapping[str, str]
    """Headers that are given as text."""

    @abstractmethod
    def _options(self, request: Request) -> list[str]: ...

    @abstractmethod
    def _prelude(self, shared: str, is_run: bool) -> str:
        """The front end's, with this compiler's parts around it."""

    @abstractmethod
    def _edition(self, request: Request) -> str | None:
        """Changes when the compiler or its headers do. None if the user's own may be read."""

    @abstractmethod
    def _translate(
        self,
        code: str,
        options: Sequence[str],
        headers: Mapping[str, str],
        instance: str,
        is_run: bool,
    ) -> Output: ...

    @abstractmethod
    def _entries(self, listing: str, fields: Sequence[str], unset: set[str]) -> Iterator[Entry]: ...

    @abstractmethod
    def _explained(self, error: Diagnostic, request: Request) -> Diagnostic: ...

    def build(self, request: Request) -> Build:
        output, rewritten = self._compile(request, is_run=True)
        entries = self._entries(output.listing, [*rewritten.fields], request.text.unset_constants)
        wanted = [each for each in entries if output.symbol in ("", each.symbol)]
        warnings = [
            str(each.located(rewritten.span_of))
            for each in diagnostics_in(output.log)
            if each.message and (each.file.endswith(FILE) or not each.file)
            if "__kb" not in each.message and "redefinition of macro" not in each.message
        ]
        return Build(output.code, tuple(wanted), tuple(warnings))

    def assembly(self, request: Request) -> str:
        return self._compile(request, is_run=False)[0].listing

    def _compile(self, request: Request, *, is_run: bool) -> tuple[Output, Rewritten]:
        """Declarations that are not marked for the device, and do not compile, are the host's."""
        text, options = request.text, self._options(request)
        own, left_out = own_headers(text, request.options, self.stand_ins), text.for_the_host()
        marked = text.for_the_device.union(*(header.for_the_device for header in own.values()))
        set_aside: list[tuple[Diagnostic, Declaration]] = []
        for attempts_left in reversed(range(_MOST_ATTEMPTS)):
            rewritten = Rewritten(text, left_out, own, is_run=is_run)
            output = self._run(request, rewritten, options, is_run)
            if output.code:
                return output, rewritten
            errors = [
                self._explained(each, request).located(rewritten.span_of)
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
            raise CompileError(f"{self.name} could not compile this:\n{output.log}")
        raise refusal(_with_causes(errors, set_aside))

    def _run(
        self, request: Request, rewritten: Rewritten, options: Sequence[str], is_run: bool
    ) -> Output:
        options, macros = _macros_apart(options)
        prelude = self._prelude(rewritten.prelude, is_run) + macros
        headers = {PRELUDE: prelude, **self.stand_ins, **rewritten.headers}
        instance = in_ascii(request.instance)
        run = partial(self._translate, rewritten.code, options, headers, instance, is_run)
        edition = self._edition(request)
        if edition is None or any(each.startswith(_READS_FILES) for each in request.options):
            return interruptibly(run)

        def packed() -> bytes:
            log, code, listing, symbol = run()
            return json.dumps([log, listing, symbol]).encode() + b"\n" + code

        key = "cuda c++", self.name, edition, *options, instance, repr(headers), rewritten.code
        head, _, code = cached(key, packed).partition(b"\n")
        log, listing, symbol = json.loads(head)
        return Output(log, code, listing, symbol)


def _with_causes(
    errors: list[Diagnostic], set_aside: list[tuple[Diagnostic, Declaration]]
) -> list[Diagnostic]:
    """If device code misses a declaration that was left out, that one's error comes first."""
    for error, owner in reversed(set_aside):
        missed = {word for each in errors for word in re.findall(r"`(\w+)`", each.message)}
        if any(token.text in missed for token in ([owner.name] if owner.name else owner.tokens)):
            errors = [error, *errors]
    return errors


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


def reached(symbol: str, names: Mapping[str, set[str]], indirect_call: str) -> set[str]:
    """The names in a function and in those that it may call."""
    used: set[str] = set()
    waiting = [symbol]
    while waiting:
        new = names[waiting.pop()] - used
        used |= new
        calls_anything = indirect_call in new
        waiting += [name for name in names if calls_anything or name in new]
    return used
