"""The clusters of a notebook: which one a cell gets, and `%gpu ranks`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from kernelbook.cluster._cluster import Cluster, open_clusters
from kernelbook.cluster._folding import displayers
from kernelbook.notebook._cells import Shell
from kernelbook.notebook._output import show_object
from kernelbook.notebook._rebinding import Rebindings

_started: list[Cluster] = []
"""By `--ranks` cells. No variable keeps these open."""


def attach(shell: Shell, undo: ExitStack) -> None:
    displayers.append(_display)
    undo.callback(displayers.remove, _display)
    shell.ast_transformers.append(rebindings := Rebindings())
    undo.callback(shell.ast_transformers.remove, rebindings)
    undo.callback(_close_started)


def _display(data: dict[str, Any], metadata: dict[str, Any]) -> None:
    show_object(data, metadata=metadata, raw=True)


def _close_started() -> None:
    while _started:
        _started.pop().close()


def cluster_of(size: int) -> Cluster:
    """The latest open one of that size, or else a new one."""
    if fitting := [each for each in open_clusters() if each.size == size]:
        return fitting[-1]
    _started[:] = [*(each for each in _started if not each.closed), Cluster(size)]
    return _started[-1]


def list_clusters() -> None:
    print("\n".join(map(repr, open_clusters())) or "No cluster is open.")


def close_clusters() -> None:
    if not (clusters := open_clusters()):
        print("No cluster is open.")
    for cluster in clusters:
        cluster.close()
        print(cluster)
