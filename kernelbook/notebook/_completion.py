"""Completes the magics' flags and commands, and the built-ins inside kernels."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from kernelbook import lang
from kernelbook.backends import _registry as registry
from kernelbook.lang._types import TYPE_NAMES
from kernelbook.notebook import _flags as flags
from kernelbook.notebook._cells import Shell
from kernelbook.notebook._languages import LANGUAGES, language_of
from kernelbook.notebook._line_magic import COMMANDS

_BACKENDS = ("auto", *registry.NAMES)
_VALUES = {
    "--backend": _BACKENDS,
    "--compare": _BACKENDS,
    "--emit": ("ir", *registry.NAMES),
    "--lang": tuple(LANGUAGES),
}
_LISTS = ("--backend", "--compare")

_MAGIC = re.compile(r"\s*(?P<name>%%?gpu)\s(?P<before>.*?)(?P<word>[\w-]*)")
_GPU_CELL = re.compile(r"\s*%%gpu(?!\S)(?P<line>.*)")
_NAME = re.compile(r"(?<![\w.])(?:[^\W\d]\w*)?\Z")
_STRING_OR_COMMENT = re.compile(
    r"""(?P<quote>'{3}|"{3}|['"]) (?:\\.|.)*? (?:(?P=quote)|\Z) | \#[^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_KERNEL_DECORATOR = re.compile(r"@(\w+\.)?(kernel|struct)\b")


def attach(shell: Shell, undo: ExitStack) -> None:
    def magics(context: CompletionContext) -> SimpleMatcherResult:
        return _match_magic(shell, context)

    for name, match, priority in (("magics", magics, 1), ("builtins", _match_builtin, 0)):
        matcher = context_matcher(identifier=f"kernelbook.{name}", priority=priority)(match)
        shell.Completer.custom_matchers.append(matcher)
        undo.callback(shell.Completer.custom_matchers.remove, matcher)


def _result(word: str, choices: Iterable[str], kind: str, *, alone: bool) -> SimpleMatcherResult:
    matches = [SimpleCompletion(each, type=kind) for each in choices if each.startswith(word)]
    return {"completions": matches, "matched_fragment": word, "suppress": alone}


def _lines_above(context: CompletionContext) -> list[str]:
    return context.full_text.split("\n")[: context.cursor_line]


def _match_magic(shell: Shell, context: CompletionContext) -> SimpleMatcherResult:
    magic = _MAGIC.fullmatch(context.text_until_cursor)
    if magic is None or "#" in magic["before"]:
        return {"completions": []}
    before, word = magic["before"], magic["word"]
    if magic["name"] == "%gpu":
        choices = _after_line_magic(before)
    elif any(line.strip() for line in _lines_above(context)):
        choices = []
    elif _ends_in_expression(before) and not word.startswith("--"):
        # Jedi finds nothing on this line, which is not Python.
        name = _NAME.search(context.text_until_cursor)
        variables = [str(n) for n in list(shell.user_ns) if n not in shell.user_ns_hidden]
        return _result(name[0] if name else "", variables if name else [], "instance", alone=False)
    else:
        choices = _after_cell_magic(before, word)
    return _result(word, choices, "keyword", alone=True)


def _after_line_magic(before: str) -> list[str]:
    command, _, rest = before.lstrip().partition(" ")
    if not command:
        return list(COMMANDS)
    if command in ("dashboard", "ranks"):
        return [] if rest.strip() else ["stop"]
    return _still_to_name(_BACKENDS, rest, is_list=True) if command in COMMANDS else []


def _ends_in_expression(before: str) -> bool:
    return any(flag in flags.EXPRESSIONS for flag, _ in list(flags.split(before))[-1:])


def _after_cell_magic(before: str, word: str) -> list[str]:
    given = list(flags.split(before))
    flag, value = given[-1] if given else ("", "")
    if not word.startswith("-"):
        if values := _still_to_name(_VALUES.get(flag, ()), value, is_list=flag in _LISTS):
            return values
        if flag in flags.EXAMPLES and not value:
            return []
    if before[-1:].strip():
        return []
    taken = {name for name, _ in given}
    taken |= {name for pair in flags.EXCLUSIVE if taken & set(pair) for name in pair}
    return [name for name in flags.KNOWN if name not in taken]


def _still_to_name(names: Iterable[str], value: str, *, is_list: bool) -> list[str]:
    """What may follow the part of a value that has been typed."""
    *named, last = (part.strip() for part in value.lstrip("\"'").lower().split(","))
    return [] if last or (named and not is_list) else [n for n in names if n not in named]


def _match_builtin(context: CompletionContext) -> SimpleMatcherResult:
    name = _NAME.search(context.text_until_cursor)
    text = "\n".join([*_lines_above(context), context.text_until_cursor])
    if name is None or not _ends_in_kernel_code(text, context.full_text):
        return {"completions": []}
    result = _result(name[0], lang.__all__, "function", alone=False)
    for each in result["completions"]:
        if each.text in TYPE_NAMES:
            each.type = "class"
    return result


def _ends_in_kernel_code(text: str, cell: str) -> bool:
    """In a `%%gpu` cell any function may be a kernel's helper; elsewhere it takes a decorator."""
    if heading := _GPU_CELL.match(cell):
        language = dict(flags.split(heading["line"])).get("--lang")
        if flags.unquoted(language or language_of(cell)).lower() != "python":
            return False
        text = text[heading.end() :]
    # The stand-in for the cursor vanishes if it is in a string or a comment.
    code = _STRING_OR_COMMENT.sub("", text + "\0")
    if not code.endswith("\0"):
        return False
    *above, current = code.expandtabs().split("\n")
    depth, in_function, may_be_decorated = _indentation(current), False, False
    for line in reversed(above):
        statement = line.strip()
        if not statement or statement[0] in ")]":  # The end of a signature of several lines.
            continue
        if _indentation(line) < depth:
            depth = _indentation(line)
            may_be_decorated = statement.startswith(("def ", "class "))
            in_function |= statement.startswith("def ")
            if in_function and heading:
                return True
        elif _indentation(line) == depth and in_function and may_be_decorated:
            if _KERNEL_DECORATOR.match(statement):
                return True
            may_be_decorated = statement.startswith("@")
    return False


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
