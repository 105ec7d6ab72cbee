"""Shows what the ranks print and display, labelled, and once for all that agree."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from kernelbook.profiler._labels import label

displayers: list[Callable[[dict[str, Any], dict[str, Any]], None]] = []
"""A notebook's way to show a MIME bundle and its metadata."""

_PATIENCE_SECONDS = 1.0
"""How long a line waits for other ranks to say the same."""
_WIDGET = "application/vnd.jupyter.widget-view+json"
_Item = tuple[str, str]
"""`stdout` or `stderr` and a line, or `display` and a bundle as JSON."""


def _as_a_terminal_shows(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2]


class Folder:
    def __init__(self, size: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._queues: list[deque[tuple[_Item, float]]] = [deque() for _ in range(size)]
        self._holders: dict[_Item, Counter[int]] = {}
        self._unfinished: dict[tuple[int, str], str] = {}

    def write(self, rank: int, stream: str, text: str) -> None:
        *lines, rest = (self._unfinished.pop((rank, stream), "") + text).split("\n")
        if rest:
            self._unfinished[rank, stream] = rest[max(0, rest.rfind("\r", 0, -1)) :]
        for line in lines:
            self._add(rank, (stream, _as_a_terminal_shows(line)))

    def display(self, rank: int, data: dict[str, Any], metadata: dict[str, Any]) -> None:
        shown = {kind: value for kind, value in data.items() if kind != _WIDGET}
        self._add(rank, ("display", json.dumps([shown, metadata], sort_keys=True)))

    def _add(self, rank: int, item: _Item) -> None:
        self._queues[rank].append((item, self._clock()))
        self._holders.setdefault(item, Counter())[rank] += 1

    def finish(self) -> None:
        for rank, stream in list(self._unfinished):
            self.write(rank, stream, "\n")
        self._show_until(float("inf"))

    def show_due(self) -> None:
        self._show_until(self._clock() - _PATIENCE_SECONDS)

    def _show_until(self, due: float) -> None:
        while True:
            heads: dict[_Item, list[int]] = {}
            for rank, queue in enumerate(self._queues):
                if queue:
                    heads.setdefault(queue[0][0], []).append(rank)
            is_unanimous = len(heads) == 1 and all(self._queues)
            if not is_unanimous and not any(q and q[0][1] <= due for q in self._queues):
                return
            item = min(heads, key=lambda each: self._turn(each, heads[each], due))
            self._take(item, heads[item])
            _show(item, f"[{label(heads[item])}]")

    def _turn(self, item: _Item, ranks: list[int], due: float) -> tuple[bool, bool]:
        """An item that more ranks will come to goes last."""
        is_new = all(self._queues[rank][0][1] > due for rank in ranks)
        return len(self._holders[item]) > len(ranks), is_new

    def _take(self, item: _Item, ranks: list[int]) -> None:
        for rank in ranks:
            self._queues[rank].popleft()
        if left := self._holders.pop(item) - Counter(ranks):
            self._holders[item] = left


def _show(item: _Item, tag: str) -> None:
    kind, text = item
    if kind != "display":
        (sys.stderr if kind == "stderr" else sys.stdout).write(f"{tag} {text}\n")
        return
    data, metadata = json.loads(text)
    plain = str(data.get("text/plain", ""))
    gap = "\n" if "\n" in plain else " "
    if not displayers:
        print(f"{tag}{gap}{plain}")
    elif data.keys() <= {"text/plain"}:
        displayers[-1]({"text/plain": f"{tag}{gap}{plain}"}, {})
    else:
        displayers[-1]({"text/plain": tag}, {})
        displayers[-1](data, metadata)
