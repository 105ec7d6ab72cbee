"""Tells a cell's language from its text. The extension's `highlighting.ts` does likewise."""

from __future__ import annotations

import ast
import re

LANGUAGES = {"python": "Python", "wgsl": "WGSL", "cuda": "CUDA C++"}
_MAGIC_LINE = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)
_LONG_STRING_OR_COMMENT = re.compile(
    r"""("{3}|'{3}).*?(?:\1|\Z)|(?<!\S)(?://[^\n]*|/\*.*?(?:\*/|\Z))""", re.DOTALL
)
_PYTHON_FUNCTION = re.compile(r"^[ \t]*def\s+\w+\s*\(", re.MULTILINE)
_SIGNS = {
    "wgsl": re.compile(
        r"^[ \t\ufeff]*(@(compute|workgroup_size|group|binding|vertex|fragment)\b|fn\s+\w+\s*\()"
        r"|@compute\s+@workgroup_size\b",
        re.MULTILINE,
    ),
    "cuda": re.compile(
        r"""^(?:[^"'#\n]|"C")*?\b__(global|device)__\s(?!\s*=)"""
        r"""|^[ \t\ufeff]*(\#\s*include\s*[<"]|int\s+main\s*\()""",
        re.MULTILINE,
    ),
}


def language_of(body: str) -> str:
    code = _LONG_STRING_OR_COMMENT.sub("", body)
    signed = [language for language, sign in _SIGNS.items() if sign.search(code)]
    if not signed or _PYTHON_FUNCTION.search(code):
        return "python"
    try:
        ast.parse(_MAGIC_LINE.sub(r"\1pass", body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return signed[0]
    return "python"
