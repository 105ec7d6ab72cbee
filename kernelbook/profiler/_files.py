"""Saving a profile to a file, and loading it. docs/profile-files.md describes the formats."""

from __future__ import annotations

import codecs
import contextlib
import errno
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from kernelbook._errors import kind_of
from kernelbook.profiler import _file_csv, _file_trace
from kernelbook.profiler._data import COLUMNS, ProfileData
from kernelbook.profiler._file_record import BadFile

_CHUNK = 2**20
_LARGEST = 2**32
"""Bytes. Over ten million events, which would take some tens of gigabytes to load."""


def _write_page(data: ProfileData, file: TextIO) -> None:
    from kernelbook.profiler._page import page_html

    file.write(page_html(data))


_WRITERS: dict[str, Callable[[ProfileData, TextIO], None]] = {
    ".csv": _file_csv.write,
    ".json": _file_trace.write,
    ".html": _write_page,
}


def save(data: ProfileData, path: str | os.PathLike[str]) -> Path:
    """The file is replaced whole or not at all."""
    path = _as_path(path)
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise ValueError(
            f"Cannot save a profile as {str(path)!r}: end the name in .csv (a table), "
            ".json (a trace for Perfetto) or .html (a page)."
        )
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".kernelbook-{os.urandom(8).hex()}.tmp")
    try:
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, f"there is no folder {str(path.parent)!r}")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            if target.is_dir():
                raise OSError(errno.EISDIR, "it is a folder")
            raise OSError(errno.EACCES, "it is not a file that may be written")
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write(data, file)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(
            error.errno, f"Cannot save the profile as {str(path)!r}: {error.strerror or error}"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    return path


def load(path: str | os.PathLike[str]) -> ProfileData:
    """The content tells the format, since a spreadsheet may have changed the suffix."""
    path = _as_path(path)
    size = path.stat().st_size
    try:
        if not path.is_file():
            raise BadFile("it is a folder" if path.is_dir() else "it is not a plain file")
        if size > _LARGEST:
            raise BadFile(f"at {size / 1e9:.1f} GB it is too large to be a profile")
        return _read(path)
    except BadFile as error:
        place = f"{path}, line {error.line}" if error.line else path
        raise ValueError(f"Cannot load {place}: {error}.") from None


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"A profile's file is given by its path, not by {kind_of(path)}.")
    return Path(os.path.expanduser(path))


def _read(path: Path) -> ProfileData:
    with path.open("rb") as raw:
        start = raw.read(_CHUNK)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadFile("it is a workbook or an archive. Save it as CSV, or unpack it")
    with path.open(encoding=_encoding(start), errors="replace") as file:
        head = file.read(_CHUNK).lstrip("\ufeff \t\n")
        file.seek(0)
        if _file_csv.MARK.search(head) and not re.match(r'\{\s*"|<!', head):
            return _file_csv.read(file)
        if head.startswith("{"):
            # A small file is parsed in any case, to say where it is cut off.
            if len(start) < _CHUNK or _contains(file, _file_trace.KEY):
                return _file_trace.read(_exact_text(path, file.encoding))
            raise BadFile(
                f"it ends without otherData.{_file_trace.KEY}, so it is cut off or is not a "
                "kernelbook profile",
                _count_lines(file),
            )
    raise BadFile(_what_else(head), 1)


def _encoding(start: bytes) -> str:
    """A CSV file's record is ASCII, so UTF-8 also stands in for cp1252 and its like."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith(codecs.BOM_UTF16_LE) or start[1:4:2] == b"\0\0":
        return "utf-16-le"
    if start.startswith(codecs.BOM_UTF16_BE) or start[0:4:2] == b"\0\0":
        return "utf-16-be"
    return "utf-8"


def _exact_text(path: Path, encoding: str) -> str:
    content = path.read_bytes()
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise BadFile(
            f"it is cut off, or is not in {encoding.upper()}. Save it again as UTF-8",
            content.count(b"\n", 0, error.start) + 1,
        ) from None


def _contains(file: TextIO, word: str) -> bool:
    """Without holding a huge foreign file in memory."""
    text = ""
    while chunk := file.read(_CHUNK):
        text = text[-len(word) :] + chunk
        if word in text:
            return True
    return False


def _count_lines(file: TextIO) -> int:
    file.seek(0)
    return 1 + sum(chunk.count("\n") for chunk in iter(lambda: file.read(_CHUNK), ""))


def _what_else(head: str) -> str:
    if not head:
        return "it is empty"
    if head.startswith("<"):
        return "it is a page, which is only for viewing. Load a profile saved as .csv or .json"
    if all(column in head[:1000] for column in COLUMNS):
        return (
            "it has a profile's columns but not its record, so it is cut off, lost its last "
            "column, or was not written by Profile.save. pandas.read_csv reads it as a table"
        )
    return "it is not a profile that Profile.save wrote as .csv or .json, or it is cut off"
