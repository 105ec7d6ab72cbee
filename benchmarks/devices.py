"""Which backends a run measures."""

import kernelbook as kb
from benchmarks.row import Row

left_out: set[str] = set()


def device_for(row: Row, backend: str) -> kb.Device | None:
    """A device that this machine lacks, or that was left out, is named in the notes."""
    if backend in left_out:
        row.notes.append(f"{backend} was left out")
        return None
    try:
        return kb.device(backend)
    except kb.BackendUnavailable as error:
        row.notes.append(str(error).partition("\n")[0])
        return None
