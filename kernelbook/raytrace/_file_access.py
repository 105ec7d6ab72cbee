"""Reading a file, finding those that it names, and saying where one is wrong."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from kernelbook.raytrace._progress import progress_bar

MOST_BYTES = 4 << 30
_BLOCK = 16 << 20
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class BadFile(ValueError):
    """A file is damaged, of another format, or beyond a limit."""

    def __init__(self, path: object, problem: str, line: Any = None) -> None:
        super().__init__(path, problem, line)

    def __str__(self) -> str:
        path, problem, line = self.args
        return f"{path}: {problem}" if line is None else f"{path}, line {line}: {problem}"

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [f"\x1b[31mValueError\x1b[0m: {self}"]


def existing_file(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"this needs the path of a file, not {type(path).__name__}")
    if _URL.match(str(path)):
        raise ValueError(f"{path} is a URL; download the file, and give its path")
    found = Path(path).expanduser()
    if not found.exists():
        where = "" if found.is_absolute() else f" in {Path.cwd()}"
        raise FileNotFoundError(f"there is no file {str(found)!r}{where}")
    if not found.is_file():  # A pipe or a device may never end.
        raise BadFile(found, "it is a folder or a device, not a file")
    return found


def format_suffix(path: Path) -> str:
    """In lower case, and without a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def contents(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise _too_large(path)
    data = _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if not data and path.suffix.lower() != ".mtl":
        raise BadFile(path, "it is empty")
    if data.startswith(b"version https://git-lfs"):
        raise BadFile(path, "it is only a Git LFS pointer; run `git lfs pull` to get the file")
    return data


def _too_large(path: Path) -> BadFile:
    return BadFile(path, f"it holds more than the {MOST_BYTES:,} bytes that a file may have")


def _unzipped(path: Path) -> bytes:
    import gzip
    import zlib

    blocks: list[bytes] = []
    size = 0
    try:
        with gzip.open(path) as file, progress_bar(None, path.name, "B") as bar:
            while block := file.read(_BLOCK):
                size += len(block)
                if size > MOST_BYTES:
                    raise _too_large(path)
                blocks.append(block)
                bar.advance(len(block))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadFile(path, f"it is cut off, or not gzip ({error})") from None
    return b"".join(blocks)


def named_file(name: str, naming: Path) -> Path:
    """The local file that the file `naming` means, though another system may have written it."""
    if _URL.match(name) and not name.lower().startswith("file:"):
        raise FileNotFoundError(f"{name!r} is a URL, and is never fetched; name a local copy")
    written = name.replace("\\", "/")
    steps = [step for step in written.split("/") if step]
    # Windows would reach out to the host of //host/share, and has other such prefixes.
    is_local_root = re.match(r"[A-Za-z]:/" if os.name == "nt" else "/(?!/)", written)
    if is_local_root and os.path.isfile(written):
        return Path(written)
    # Files get moved together, so ever shorter ends of the path are tried.
    for tail in (*(steps[first:] for first in range(len(steps))), ["textures", *steps[-1:]]):
        if found := _in_any_case(naming.parent, tail):
            return found
    raise FileNotFoundError(f"there is no file {name!r} in {naming.parent.absolute()}")


def _in_any_case(folder: Path, steps: list[str]) -> Path | None:
    for step in steps:
        if Path(step).anchor:
            return None
        if not os.path.exists(folder / step):
            try:
                names = sorted(os.listdir(folder))
            except OSError:
                return None
            alike = [name for name in names if name.casefold() == step.casefold()]
            if not alike:
                return None
            step = alike[0]
        folder = folder / step
    return folder if os.path.isfile(folder) else None
