"""Gives code the cell number and the line numbers that the editor shows."""

from __future__ import annotations

import ast
import itertools
import linecache
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

Shell = Any
"""IPython's `InteractiveShell`, most of which has no annotations."""


def listen(shell: Shell, undo: ExitStack, **hooks: Callable[[Any], None]) -> None:
    """Registers each hook for IPython's event of that name."""
    for event, hook in hooks.items():
        shell.events.register(event, hook)
        undo.callback(shell.events.unregister, event, hook)


@dataclass(frozen=True)
class CellText:
    """The body of a cell magic, padded so that its lines keep their numbers."""

    filename: str
    python: str
    magic_line: int


def _leading_blanks(text: str) -> int:
    return len(list(itertools.takewhile(lambda line: not line.strip(), text.splitlines())))


class _TimedCompiler:
    """Stands in for the shell's compiler, which gives all `%%time` bodies one name and no text."""

    def __init__(self, compiler: Any, register: Callable[[], tuple[str, int]]) -> None:
        """`register` gives the body's own file name, and the number of lines above it."""
        self.wrapped, self._register = compiler, register
        self._place: tuple[str, int] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    def __call__(self, tree: Any, filename: str, mode: str, **options: Any) -> Any:
        # The body comes first, and its last expression apart. Any other is a `%time` inside it.
        is_first = self._place is None and filename in ("<timed exec>", "<timed eval>")
        if is_first or (filename, mode) == ("<timed exec>", "eval"):
            filename, above = self._place = self._place or self._register()
            tree = ast.increment_lineno(tree, above)
        return self.wrapped(tree, filename, mode, **options)


class Cells:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._offsets: dict[str, int] = {}
        """The blank lines that IPython took off the top of a cell, by file name."""
        for count, raw in enumerate(self._history):
            self._note(raw, count)
            self._note(raw + "\n", count)  # The history drops a final line break.

    @property
    def _history(self) -> list[str]:
        return getattr(self._shell.history_manager, "input_hist_raw", [])

    def before(self, info: Any) -> None:
        heading, _, body = info.raw_cell.lstrip().partition("\n")

        def register() -> tuple[str, int]:
            cell = self.register_body(heading, body, is_python=True)
            return cell.filename, cell.magic_line + _leading_blanks(body)

        if heading.split()[:1] == ["%%time"]:
            self._shell.compile = _TimedCompiler(self._shell.compile, register)

    def after(self, result: Any) -> None:
        self._note_result(result)
        self.restore_compiler()

    def restore_compiler(self) -> None:
        if isinstance(self._shell.compile, _TimedCompiler):
            self._shell.compile = self._shell.compile.wrapped

    def _note_result(self, result: Any) -> None:
        if result is not None and result.execution_count is not None:
            self._note(result.info.raw_cell, result.execution_count)

    def _note(self, raw: str, count: int) -> None:
        if blanks := _leading_blanks(raw):
            python = self._shell.input_transformer_manager.transform_cell(raw)
            name = self._shell.compile.get_code_name(raw, python, count)
            self._offsets.setdefault(name, blanks)

    def name(self, filename: str) -> tuple[str, int] | None:
        """A `CellNamer`."""
        if (label := self._shell.compile.format_code_name(filename)) is None:
            return None
        self._note_result(self._shell.displayhook.exec_result)  # It may be the running cell.
        return " ".join(label), self._offsets.get(filename, 0)

    def register_body(self, magic: str, body: str, *, is_python: bool) -> CellText:
        """Puts a magic's body into `linecache`, where the compiler and tracebacks read it."""
        shell = self._shell
        raw, count, above = self._cell_ending_with(body) or (
            f"{magic}\n{body}",  # `run_cell_magic` was called from code.
            shell.displayhook.prompt_count,
            1,
        )
        heading = "\n" * (above - 1) + f"# {magic}".rstrip() + "\n"
        if is_python:
            body = "\n" * _leading_blanks(body) + shell.transform_cell(body).lstrip("\n")
        python = heading + body
        filename = shell.compile.cache(python, count, raw_code=raw)
        lines = linecache.getlines(filename)
        lines[:] = map(sys.intern, lines)  # Every edit is kept, and most of its lines are old.
        self._offsets[filename] = 0
        return CellText(filename, python, above)

    def _cell_ending_with(self, body: str) -> tuple[str, int, int] | None:
        """The running cell's text and number, and how many of its lines are above `body`."""
        hook = self._shell.displayhook
        # The history has all of a cell whose rest another magic, such as `%%capture`, is running.
        cells = [(raw, hook.prompt_count) for raw in self._history[-1:]]
        if (running := hook.exec_result) is not None:
            whole = running.info.raw_cell, running.execution_count
            cells = [whole] if running.info.store_history else [*cells, whole]
        own = [each.strip() for each in body.rstrip().splitlines()]
        for raw, count in cells:
            lines = [each.strip() for each in raw.rstrip().splitlines()]
            if (above := len(lines) - len(own)) > 0 and lines[above:] == own:
                return raw, count, above
        return None
