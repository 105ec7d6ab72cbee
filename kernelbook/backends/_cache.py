"""Compiled code, in memory and on disk, under a hash of all that went into it.

The folder is disposable: whatever goes wrong with it costs only a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

from kernelbook.backends._waiting import interruptibly

_DEFAULT_MEGABYTES = 256
_ENTRIES_IN_MEMORY = 256
_WRITES_BETWEEN_SWEEPS = 64
_DIGEST_BYTES = 32
_OURS = re.compile(r"([0-9a-f]{32}){1,2}\.kbc")

_recent: OrderedDict[str, bytes] = OrderedDict()
_lock = threading.Lock()
_writes = 0
_bytes_since_sweep = 0


def folder() -> Path:
    if chosen := os.environ.get("KERNELBOOK_CACHE_DIR"):
        return Path(chosen)
    usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA", "~")}
    base = usual.get(sys.platform) or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "kernelbook")


def _most_bytes() -> int:
    text = os.environ.get("KERNELBOOK_CACHE_MB", str(_DEFAULT_MEGABYTES))
    try:
        return int(float(text) * (1 << 20))
    except (ValueError, OverflowError):
        raise ValueError(
            f"KERNELBOOK_CACHE_MB is {text!r}; set it to a number, such as 256"
        ) from None


def cached(inputs: tuple[str, ...], build: Callable[[], bytes]) -> bytes:
    code = look_up(inputs)
    if code is None:
        keep(inputs, code := interruptibly(build))
    return code


def look_up(inputs: tuple[str, ...]) -> bytes | None:
    key = _key(inputs)
    code = _recent.get(key)
    if code is None:
        code = _read(folder() / f"{key}.kbc")
    if code is not None:
        _note_use(key, code)
    return code


def keep(inputs: tuple[str, ...], code: bytes) -> None:
    key = _key(inputs)
    _write(folder() / f"{key}.kbc", code)
    _note_use(key, code)


def _key(inputs: tuple[str, ...]) -> str:
    return hashlib.sha256("\0".join(inputs).encode(errors="surrogatepass")).hexdigest()


def _note_use(key: str, code: bytes) -> None:
    with _lock:
        _recent[key] = code
        _recent.move_to_end(key)
        if len(_recent) > _ENTRIES_IN_MEMORY:
            _recent.popitem(last=False)


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    if entry[:_DIGEST_BYTES] != _digest(path, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return code


def _write(path: Path, code: bytes) -> None:
    global _writes, _bytes_since_sweep
    limit = _most_bytes()
    draft = path.with_name(f"{uuid.uuid4().hex}.kbc")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(_digest(path, code) + code)
        draft.replace(path)
        _bytes_since_sweep += len(code)
        if _writes % _WRITES_BETWEEN_SWEEPS == 0 or _bytes_since_sweep > limit // 8:
            _bytes_since_sweep = 0
            _sweep(path.parent, limit - limit // 8)
        _writes += 1
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _sweep(directory: Path, limit: int) -> None:
    """Deletes the entries that were used longest ago, and no file of anyone else's."""
    entries = []
    for entry in os.scandir(directory):
        if _OURS.fullmatch(entry.name):
            with contextlib.suppress(OSError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            with contextlib.suppress(OSError):
                os.unlink(path)
