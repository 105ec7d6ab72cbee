"""Reads the line after `%%gpu`. argparse will not do, as a value may be raw Python."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbook.backends import _registry as registry
from kernelbook.backends._naga import BACKEND_OF
from kernelbook.notebook._languages import LANGUAGES
from kernelbook.notebook._usage import UsageError, did_you_mean, nearest
from kernelbook.runtime._discovery import backend_name, backend_names

EXAMPLES = {
    "--backend": "cuda,cpu", "--device": "0", "--lang": "wgsl", "--grid": "(h, w)",
    "--groups": "n // 256", "--compare": "cpu,debug", "--threads": "4", "--ranks": "4",
    "--block": "(16, 16)", "--shared": "4 * n", "--options": '"-DTILE=16 --std=c++20"',
}  # fmt: skip
"""The flags that need a value."""
_SWITCHES = ("--profile", "--profile-lines", "--timeit", "--fast-math", "--unchecked")
EXPRESSIONS = ("--grid", "--groups", "--block", "--shared")
_SHORT = {"-b": "--backend", "-d": "--device"}
KNOWN = (*EXAMPLES, "--emit", "--live", *_SWITCHES)
EXCLUSIVE = (
    ("--grid", "--groups"), ("--compare", "--backend"), ("--live", "--grid"),
    ("--live", "--groups"),
)  # fmt: skip

_FLAG = r"(?<!\S)(?P<flag>--?[A-Za-z][\w-]*)(?:=|(?!\S))"
_STRING = r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """
_TOKEN = re.compile(
    rf"{_FLAG} | {_STRING} | (?P<open>[(\[{{]) | (?P<close>[)\]}}]) | (?P<comment>\#.*) | .",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Flags:
    backend: str | None = None
    device: str | None = None
    lang: str | None = None
    grid: str | None = None
    groups: str | None = None
    compare: tuple[str, ...] = ()
    emit: str | None = None
    """Empty for the backend that each kernel runs on."""
    live: tuple[int, ...] | None = None
    """The view's width and height; empty for the usual size."""
    profile: bool = False
    profile_lines: bool = False
    timeit: bool = False
    fast_math: bool = False
    unchecked: bool = False
    threads: int | None = None
    ranks: int | None = None
    block: str | None = None
    shared: str | None = None
    options: tuple[str, ...] = ()


def parse(line: str) -> Flags:
    given: dict[str, str] = {}
    for flag, value in split(line):
        if flag in given:
            raise UsageError(f"`{flag}` is given twice")
        _check(flag, value)
        given[flag] = value
    for one, other in EXCLUSIVE:
        if one in given and other in given:
            raise UsageError(f"`{one}` and `{other}` do the same job; keep one of them")
    emit = given.get("--emit")
    return Flags(
        backend=unquoted(given.get("--backend", "")) or None,
        device=unquoted(given.get("--device", "")) or None,
        lang=_language(given["--lang"]) if "--lang" in given else None,
        grid=given.get("--grid"),
        groups=given.get("--groups"),
        compare=_backends_to_compare(given["--compare"]) if "--compare" in given else (),
        emit=emit and _target(unquoted(emit)),
        live=_view_size(given["--live"]) if "--live" in given else None,
        profile="--profile" in given or "--profile-lines" in given,
        profile_lines="--profile-lines" in given,
        timeit="--timeit" in given,
        fast_math="--fast-math" in given,
        unchecked="--unchecked" in given,
        threads=_count("--threads", given.get("--threads")),
        ranks=_count("--ranks", given.get("--ranks")),
        block=given.get("--block"),
        shared=given.get("--shared"),
        options=_options(given.get("--options", "")),
    )


def split(line: str) -> Iterator[tuple[str, str]]:
    flag, value, depth = "", "", 0
    for token in _TOKEN.finditer(line):
        name = _SHORT.get(token["flag"], token["flag"])
        if flag in EXPRESSIONS:
            depth += bool(token["open"]) - bool(token["close"])
            # `n -m` subtracts, but `n --timit` is far more likely a typing error.
            if name and (depth > 0 or not (name.startswith("--") and nearest(name, KNOWN))):
                name = ""
        elif flag == "--options" and name not in KNOWN:
            name = ""  # It is the compiler's.
        if name:
            if flag or value.strip():
                yield flag, value.strip()
            flag, value, depth = name, "", 0
        elif not token["comment"]:
            value += token[0]
    if flag or value.strip():
        yield flag, value.strip()


def _check(flag: str, value: str) -> None:
    if not flag:
        word = value.split()[0]
        is_backend = word.lower().split(",")[0] in ("auto", *registry.NAMES, *registry.ALIASES)
        hint = f"Did you mean `--backend {word}`? " if is_backend else did_you_mean(word, KNOWN)
        raise UsageError(f"`%%gpu` takes flags, not `{value}`\n{hint}`%%gpu?` explains them.")
    if flag not in KNOWN:
        hint = did_you_mean(flag, KNOWN)
        raise UsageError(f"`%%gpu` has no flag `{flag}`\n{hint}They are {' '.join(KNOWN)}.")
    if flag in _SWITCHES and value:
        raise UsageError(f"`{flag}` takes no value, but `{value}` follows it")
    if flag in EXAMPLES and not unquoted(value):
        raise UsageError(f"`{flag}` needs a value, as in `{flag} {EXAMPLES[flag]}`")
    if flag in EXPRESSIONS:
        try:
            is_set = isinstance(ast.parse(value, mode="eval").body, ast.Set)
            problem = "braces are not expanded" if is_set else ""
        except SyntaxError as error:
            problem = "`$` is not expanded" if "$" in value else error.msg
        if problem:
            fix = f"Write plain Python, as in `{flag} {EXAMPLES[flag]}`."
            raise UsageError(f"`{flag} {value}`: {problem}\n{fix}")


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value


def _target(text: str) -> str:
    name = backend_name(text, "ir", "ptx", *BACKEND_OF)
    return BACKEND_OF.get(name, name)


def _language(value: str) -> str:
    if (name := unquoted(value).lower()) not in LANGUAGES:
        hint = did_you_mean(name, LANGUAGES)
        raise UsageError(f"there is no language `{value}`\n{hint}They are {', '.join(LANGUAGES)}.")
    return name


def _backends_to_compare(value: str) -> tuple[str, ...]:
    names = tuple(backend_names(unquoted(value)))
    if len(names) < 2:
        raise UsageError(f"`--compare` needs two backends or more, as in `--compare {value},debug`")
    return names


def _view_size(value: str) -> tuple[int, ...]:
    if not value:
        return ()
    if not (match := re.fullmatch(r"([0-9]{1,9}) ?[xX×] ?([0-9]{1,9})", unquoted(value))):
        raise UsageError(f"`--live` takes a size such as `1280x720`, or nothing, not `{value}`")
    return int(match[1]), int(match[2])


def _count(flag: str, value: str | None) -> int | None:
    if value is None:
        return None
    if not re.fullmatch(r"[0-9]{1,6}", value) or not int(value):
        raise UsageError(f"`{flag}` needs a number of {flag[2:]}, such as 4, not `{value}`")
    return int(value)


def _options(value: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(unquoted(value)))
    except ValueError as error:
        raise UsageError(f"`--options {value}`: {error}") from None
