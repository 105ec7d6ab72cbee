"""`%%gpu --ranks`: what the notebook sends, and what each rank does with it."""

from __future__ import annotations

import inspect
import sys
from dataclasses import replace

from IPython.core.getipython import get_ipython

from kernelbook.cluster._arrivals import note_source
from kernelbook.cluster._cluster import MOST_LOCAL_RANKS, Cluster, open_clusters
from kernelbook.cluster._names import Names, identifiers, of_statements
from kernelbook.display._show import viewers
from kernelbook.frontends._places import read_source
from kernelbook.ir._source import Source
from kernelbook.notebook._cell_magic import run_body
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.notebook._clusters import cluster_of
from kernelbook.notebook._flags import Flags
from kernelbook.notebook._output import show_object, show_still
from kernelbook.notebook._python_body import PythonBody, awaits
from kernelbook.notebook._usage import UsageError
from kernelbook.runtime._kernel import Kernel


def cluster_for(shell: Shell, flags: Flags, language: str, text: str) -> Cluster:
    """After the checks that need none."""
    assert flags.ranks is not None
    if flags.live is not None:
        raise UsageError(
            "`--live` does not go with `--ranks`\n"
            "`kb.live(scene, cluster=kb.Cluster.current())` shares a scene's samples among them."
        )
    if language == "python" and awaits(shell, text):
        raise UsageError("a cell that runs on ranks cannot `await`; do that in another cell")
    if flags.ranks > MOST_LOCAL_RANKS and all(c.size != flags.ranks for c in open_clusters()):
        raise UsageError(
            f"one machine runs at most {MOST_LOCAL_RANKS} ranks; join a cluster of "
            f"{flags.ranks} with `kb.Cluster.connect` first"
        )
    return cluster_of(flags.ranks)


def run_on_ranks(
    cluster: Cluster, shell: Shell, flags: Flags, language: str, cell: CellText, text: str
) -> None:
    names = Names()
    if language == "python":
        statements = PythonBody(shell, cell).statements
        try:
            names = of_statements(statements, cell.filename)
        except SyntaxError as error:
            raise error.with_traceback(None) from None
    names.read |= _read_by_flags(shell, flags, text)
    own = replace(flags, ranks=None, profile=False, profile_lines=False)
    arguments = own, language, cell, text, read_source(cell.filename)
    cluster._note_use()
    cluster._session.run([(_run_here, arguments, {})], names)


def _read_by_flags(shell: Shell, flags: Flags, text: str) -> set[str]:
    expressions = (flags.grid, flags.groups, flags.block, flags.shared)
    names = identifiers(" ".join(filter(None, expressions)))
    if flags.grid or flags.groups:  # Only a rank can tell which kernel is the last.
        words = identifiers(text)
        kernels = (each for each in map(shell.user_ns.get, words) if isinstance(each, Kernel))
        names.update(words, *(inspect.signature(each).parameters for each in kernels))
    return names


def _run_here(flags: Flags, language: str, cell: CellText, text: str, source: Source) -> None:
    note_source(cell.filename, source)
    if not viewers:
        viewers.append(show_still)
    if (value := run_body(get_ipython(), flags, language, cell, text)) is not None:
        sys.stdout.flush()
        show_object(value)
