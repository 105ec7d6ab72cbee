"""`KERNELBOOK_PROFILE`: profiles a whole script that knows nothing of it."""

from __future__ import annotations

import atexit
import os
import sys
from pathlib import Path

from kernelbook.profiler._profile import USUAL_LIMIT

_SUFFIXES = {"": (), "0": (), "1": (".csv",), "trace": (".csv", ".json")}


def profile_if_asked() -> None:
    asked = os.environ.get("KERNELBOOK_PROFILE", "")
    suffixes = _SUFFIXES.get(asked.strip().lower())
    if suffixes is None:
        raise ValueError(f"KERNELBOOK_PROFILE is {asked!r}; set it to 1 or trace, or unset it")
    if not suffixes:
        return
    from kernelbook.profiler._files import save
    from kernelbook.profiler._recorder import Recorder

    recorder, process = Recorder(USUAL_LIMIT, views=True, ranks=True), os.getpid()
    stem = Path("kernelbook_profile").absolute()  # The script may change its folder.

    @atexit.register
    def write() -> None:
        if os.getpid() != process:
            return
        # A script that was interrupted may have left an endless launch.
        was_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        recorder.catch_up(wait=not was_interrupted)
        recorder.stop()
        data = recorder.data()
        dropped = f" ({data.dropped:,} more were dropped)" * bool(data.dropped)
        for suffix in suffixes:
            try:
                path = save(data, stem.with_suffix(suffix))
                message = f"wrote {len(data.events):,} events{dropped} to {path}"
            except OSError as error:
                message = f"could not write its profile: {error}"
            print(f"kernelbook {message}", file=sys.stderr)

    recorder.start()
