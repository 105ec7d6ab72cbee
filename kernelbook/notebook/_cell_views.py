"""Ties live views to the cells that made them, so that running a cell again replaces its views."""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kernelbook.display._view import View
from kernelbook.notebook._cell_closers import cell_key, deleted_cells
from kernelbook.notebook._cells import Shell

if TYPE_CHECKING:
    from kernelbook.display._playback import Legacy
    from kernelbook.display._player import Player

_MOST_CELLS_REMEMBERED = 256


@dataclass(frozen=True)
class _Made:
    cell: str
    name: str | None
    source_id: int
    player: weakref.ref[Player]


@dataclass(frozen=True)
class _Loose:
    """A view that was made between cells."""

    code: Any
    view: weakref.ref[View]
    player: weakref.ref[Player]


def _code_of(source: Any) -> Any:
    return getattr(getattr(source, "__wrapped__", source), "__code__", type(source))


def _name_of(source: Any) -> str | None:
    name = getattr(source, "__qualname__", None)
    return None if name is None or "<" in name else name


class CellViews:
    """A cell is known by its id, or by its text in front ends that send none."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._running: list[str] = []
        """Cells nest, as `%%capture` and `%run` run others."""
        self._has_id = False
        self._made: list[_Made] = []
        self._loose: list[_Loose] = []
        self._legacies: dict[str, list[tuple[str | None, Legacy]]] = {}
        """Kept until the cell makes views again, which a run that fails may not."""
        self._made_this_run = 0
        if (importing := shell.displayhook.exec_result) is not None:
            self.before(importing.info)

    def before(self, info: Any) -> None:
        self._running.append(cell_key(info))
        if len(self._running) > 1:
            return
        self._has_id, self._made_this_run = bool(info.cell_id), 0
        for cell in deleted_cells(self._shell):
            # A deletion that was undone is still listed.
            players = (made.player() for made in self._made if made.cell == cell)
            if any(player and player.is_visible for player in players):
                continue
            self._retire([made for made in self._made if made.cell == cell])
            self._legacies.pop(cell, None)
        self._retire([made for made in self._made if made.cell == self._running[0]])
        for player in _tell_views(cell_is_running=True):
            player.cell_began()

    def after(self, result: Any) -> None:
        del self._running[-1:]
        if not self._running:
            error = getattr(result, "error_in_exec", None)
            for player in _tell_views(cell_is_running=False):
                player.cell_ended(was_interrupted=isinstance(error, KeyboardInterrupt))

    def _retire(self, views: list[_Made]) -> None:
        self._made = [made for made in self._made if made not in views and made.player()]
        legacies = []
        for made in views:
            if (player := made.player()) is not None:
                player.close()
                legacies.append((made.name, player.legacy))
        if legacies and self._running:
            self._legacies.pop(self._running[0], None)
            self._legacies[self._running[0]] = legacies
            if len(self._legacies) > _MOST_CELLS_REMEMBERED:
                del self._legacies[next(iter(self._legacies))]

    def legacy_for(self, source: Any) -> Legacy | None:
        if not self._running:
            return self._replace_in_callback(source)
        _tell_views(cell_is_running=True)
        cell, name = self._running[0], _name_of(source)
        legacies = self._legacies.get(cell, [])
        if not self._has_id and name is not None:
            # An edited cell has another text, but it defines the same name again.
            others = (made for made in self._made if made.cell != cell)
            self._retire([m for m in others if m.name == name and m.source_id != id(source)])
            lists = (old for old in reversed(self._legacies.values()) if name in dict(old))
            legacies = next(lists, legacies)
        namesakes = [legacy for old, legacy in legacies if old == name]
        turn = sum(made.cell == cell and made.name == name for made in self._made)
        if namesakes:
            return namesakes[turn] if turn < len(namesakes) else None
        is_renamed = len(legacies) == 1 and not self._made_this_run
        return legacies[0][1] if is_renamed else None

    def adopt(self, source: Any, view: View) -> None:
        if self._running:
            made = _Made(self._running[0], _name_of(source), id(source), weakref.ref(view._player))
            self._made.append(made)
            self._made_this_run += 1
        else:
            self._loose = [each for each in self._loose if each.player()]
            self._loose.append(
                _Loose(_code_of(source), weakref.ref(view), weakref.ref(view._player))
            )

    def _replace_in_callback(self, source: Any) -> Legacy | None:
        """`interact` makes a view for each move of its slider, and keeps none of them."""
        legacy = None
        for each in self._loose:
            player = each.player()
            if player and each.code is _code_of(source) and each.view() is None:
                player.close()
                legacy = player.legacy
        return legacy

    def close_all(self) -> None:
        self._running.clear()
        self._retire(self._made)
        _tell_views(cell_is_running=False)


def _tell_views(*, cell_is_running: bool) -> list[Any]:
    """Returns those that are open. A notebook with none never imports their modules."""
    playback = sys.modules.get("kernelbook.display._playback")
    if playback is None:
        return []
    playback.Playback.cell_is_running = cell_is_running
    return list(playback.Playback.everyone)
