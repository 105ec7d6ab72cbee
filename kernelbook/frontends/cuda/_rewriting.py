"""The text that a run-time compiler gets. Every line stays where it was."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from kernelbook.frontends.cuda._declarations import Declaration, field_names
from kernelbook.frontends.cuda._kernels import QUALIFIERS, TYPE_WORDS
from kernelbook.frontends.cuda._text import Text
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._source import Span

FILE = "kernelbook_text.cu"
"""What compilers are told that the text is called."""
_NOT_FIELDS = QUALIFIERS | TYPE_WORDS | {
    "public", "private", "protected", "operator", "default", "delete", "noexcept", "true", "false",
    "nullptr", "this", "friend", "constexpr", "static", "mutable", "template", "inline", "new",
    "return", "break", "continue", "else", "do", "try", "throw", "defined", "wchar_t",
}  # fmt: skip
_MAILBOX_NAMES = (
    "FAULTED", "PRINTED", "ABANDONED", "FAULT", "TICKET", "SITE", "THREAD", "VALUES",
    "RECORD_WORDS", "HEADER_WORDS", "MOST_LINES",
)  # fmt: skip
_FIELD = """#ifdef {1}
#define __KB_FIELD_{0}(X)
#else
#define __KB_FIELD_{0}(X) X({0}, {1}, {2})
#endif"""
"""What looks like a field may be a macro, as in `float angle = 2 * M_PI;`."""
_DECLARES_SIZED_INTEGERS = re.compile(r"(typedef\b[^;\n]*|using\s+|define\s+)\bu?int\d+_t\s*[;=\w]")


def in_ascii(code: str) -> str:
    """Compilers refuse other letters in the names of device code."""
    return re.sub(r"[^\x00-\x7f]", lambda letter: f"_kbu{ord(letter[0]):06x}", code)


def as_written(message: str) -> str:
    message = re.sub(r"_kbu(0[0-9a-f]{5})", lambda code: chr(int(code[1], 16)), message)
    return message.replace("__kb_printf", "printf")


@cache
def _header(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


class Rewritten:
    def __init__(
        self,
        text: Text,
        left_out: set[Declaration],
        own_headers: Mapping[str, Text],
        *,
        is_run: bool,
    ) -> None:
        """Unless it `is_run`, it is only to be read, and gets none of kernelbook's additions."""
        self._text, self._own_headers = text, own_headers
        code = [token for each in (text, *own_headers.values()) for token in each.tokens.code]
        self.fields = {
            name: is_bits
            for name, is_bits in field_names(code).items()
            if name not in _NOT_FIELDS and not name.startswith("__") and name.isidentifier()
        }
        self.headers = {
            name: Rewritten(header, left_out, {}, is_run=False).code
            for name, header in own_headers.items()
            if not left_out.isdisjoint(header.declarations)
        }
        """Those of its own that had to be changed."""
        self.prelude = self._prelude(is_run)
        edits = {t.start: (t.end, in_ascii(t.text)) for t in text.tokens.names if _is_wide(t.text)}
        dropped = [token for each in text.declarations if each in left_out for token in each.tokens]
        dropped += [t for line in text.tokens.directives if line[1].text == "line" for t in line]
        edits |= {token.start: (token.end, "\n" * token.text.count("\n")) for token in dropped}
        for number, (declaration, function) in enumerate(text.kernels.items() if is_run else ()):
            assert declaration.body is not None
            types = in_ascii(", ".join(each.type_text for each in function.parameters))
            brace = declaration.body
            edits[brace.start] = brace.end, f"{{ __kb::enter<{number}, void({types})>();"
        pieces, done, length = [], 0, 0
        self._anchors = [(0, 0, len(text.text))]
        """Where each piece starts here, and where it starts and ends in the text."""
        for start, (end, replacement) in sorted(edits.items()):
            length += start - done
            self._anchors += [(length, start, start), (length + len(replacement), end, 1 << 62)]
            pieces += [text.text[done:start], replacement]
            done, length = end, length + len(replacement)
        self.code: str = "".join([*pieces, text.text[done:]])

    def offset_of(self, line: int, column: int) -> int:
        """In the text, of a line here and a column in bytes."""
        lines = self.code.split("\n")
        line = min(max(line, 1), len(lines))
        before = lines[line - 1].encode()[:column].decode(errors="ignore")
        at = sum(len(each) + 1 for each in lines[: line - 1]) + len(before)
        here, start, end = self._anchors[bisect_right(self._anchors, at, key=lambda a: a[0]) - 1]
        return min(start + at - here, end)

    def span_of(self, line: int, column: int | None) -> Span:
        return self._text.span_at(self.offset_of(line, column or 0), whole_line=column is None)

    def declaration_of(self, file: str, line: int, column: int | None) -> Declaration | None:
        """Where a compiler points, in the text or in one of its own headers."""
        if file.endswith(FILE):
            at = -1 if column is None else self.offset_of(line, column)
            return self._text.declaration_at(at, at + 1)
        for name, header in self._own_headers.items():
            if file == name or os.path.abspath(file) == os.path.abspath(header.source.label):
                return header.declaration_on(line)
        return None

    def _prelude(self, is_run: bool) -> str:
        parts = [_header("library.h")]
        if not _DECLARES_SIZED_INTEGERS.search(self._text.text):
            parts.append(_header("integers.h"))
        if is_run:
            layout = ", ".join(f"{name} = {getattr(mailbox, name)}" for name in _MAILBOX_NAMES)
            fields = " ".join(f"__KB_FIELD_{number}(X)" for number in range(len(self.fields)))
            parts += [
                _FIELD.format(number, in_ascii(name), int(is_bits))
                for number, (name, is_bits) in enumerate(self.fields.items())
            ]
            parts += [f"namespace __kb {{ enum {{ {layout} }}; }}", _header("reports.h")]
            parts += [f"#define __KB_FIELDS(X) {fields}", _header("probe.h")]
        return "\n".join(parts)


def _is_wide(name: str) -> bool:
    """Anything else that is not ASCII, such as a curly quote, is left for the compiler to name."""
    return not name.isascii() and name.isidentifier()
