"""The record: all of a profile as JSON values, which both file formats hold.

Its keys are the fields of `_data.py`. A field that is added there needs a default, so that older
files still load; renaming one, or changing what it means, needs a new `VERSION`.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import re
import reprlib
from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from kernelbook.profiler._data import KINDS, OVERHEADS, ProfileData

VERSION = 1
_WANTED = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class BadFile(Exception):
    """What is wrong with a file, and on which line if that is known."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def printable(text: str) -> str:
    """For other programs to show: they stumble over control characters and half surrogates."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def check_version(version: object, line: int | None = None) -> None:
    if not isinstance(version, int | float) or not version >= 1:
        raise BadFile(f"{reprlib.repr(version)} is not a format version", line)
    if version > VERSION:
        raise BadFile(
            f"it has format version {reprlib.repr(version)}, and this kernelbook reads up to "
            f"version {VERSION}. Upgrade kernelbook to open it",
            line,
        )


def to_json(data: ProfileData) -> str:
    """ASCII, with a line for each field."""
    # The default is for NumPy's scalars.
    dump = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_item).encode
    fields = {"version": VERSION, **_pack(data, ProfileData)}
    if not data.ranks:
        del fields["ranks"]
    return "{" + ",\n".join(f'"{name}":{dump(value)}' for name, value in fields.items()) + "}"


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise BadFile(f"its JSON is cut off or damaged ({problem})", error.lineno) from None
    except RecursionError:
        raise BadFile("its JSON is nested more deeply than a profile's ever is") from None
    except ValueError:
        raise BadFile("its JSON has a number or a character that no profile has") from None


def from_record(record: Any) -> ProfileData:
    _expect(record, dict, "the record")
    check_version(record.get("version"))
    for field in ("duration_us", "events", "overheads", "kernels", "lines", "memory", "devices",
                  "sources", "dropped", "notes"):  # fmt: skip
        if field not in record:
            raise BadFile(f"the record has no {field!r}")
    data: ProfileData = _unpack([record], ProfileData, "record")[0]
    for name, kinds in (("events", KINDS), ("overheads", OVERHEADS)):
        for kind in set(record[name]["kind"]).difference(kinds):
            raise BadFile(f"record.{name}.kind has {reprlib.repr(kind)}, which is none of {kinds}")
    for name, least in (("events", -1), ("overheads", -1), ("lines", 0)):
        for kernel in set(map(attrgetter("kernel"), getattr(data, name) or ())):
            if not least <= kernel < len(data.kernels):
                raise BadFile(f"record.{name}.kernel has {kernel}, and there is no such kernel")
    return data


def _item(value: Any) -> Any:
    return value.item()


def _has_fields(hint: Any) -> bool:
    return dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")


def _without_none(hint: Any) -> Any:
    return next(each for each in get_args(hint) if each is not NoneType)


def _pack(value: Any, hint: Any) -> Any:
    """A list of things with fields becomes a list for each field, which is small and quick."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return None if value is None else _pack(value, _without_none(hint))
    if _has_fields(hint):
        return {name: _pack(getattr(value, name), of) for name, of in get_type_hints(hint).items()}
    if origin is dict:
        return {key: _pack(each, inner[1]) for key, each in value.items()}
    if origin is list and _has_fields(inner[0]):
        columns = {}
        for name, of in get_type_hints(inner[0]).items():
            column = list(map(attrgetter(name), value))
            is_plain = of in _WANTED or of == tuple[int, ...]
            columns[name] = column if is_plain else [_pack(each, of) for each in column]
        return columns
    return [_pack(each, inner[0]) for each in value] if origin in (list, tuple) else value


def _unpack(values: list[Any], hint: Any, where: str) -> list[Any]:
    """Undoes `_pack` for many values at once, and checks their types."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType:
        given = [value for value in values if value is not None]
        unpacked = iter(_unpack(given, _without_none(hint), where))
        return [None if value is None else next(unpacked) for value in values]
    if hint in _WANTED:
        return _scalars(values, hint, where)
    is_table = origin is list and _has_fields(inner[0])
    shape = list if origin in (list, tuple) and not is_table else dict
    for value in values:
        _expect(value, shape, where)
    if is_table:
        return [_rows(columns, inner[0], where) for columns in values]
    if origin is dict:
        return [
            dict(zip(value, _unpack(list(value.values()), inner[1], where), strict=True))
            for value in values
        ]
    if origin is None:
        return [
            _rows({name: [each] for name, each in value.items()}, hint, where)[0]
            for value in values
        ]
    items = _unpack(list(chain.from_iterable(values)), inner[0], where)
    sequences, end = [], 0
    for value in values:
        sequences.append(origin(items[end : (end := end + len(value))]))
    return sequences


def _rows(columns: dict[str, Any], row: Callable[..., Any], where: str) -> list[Any]:
    """Columns that `row` does not know are left out, and missing ones take its defaults."""
    hints, parameters = get_type_hints(row), inspect.signature(row).parameters
    unpacked: list[list[Any]] = []
    for name, hint in hints.items():
        if name in columns:
            _expect(columns[name], list, f"{where}.{name}")
            unpacked.append(_unpack(columns[name], hint, f"{where}.{name}"))
        elif parameters[name].default is inspect.Parameter.empty:
            raise BadFile(f"{where} has no {name!r}")
        else:
            unpacked.append([_default(row, name) for _ in unpacked[0]])
        if len(unpacked[-1]) != len(unpacked[0]):
            raise BadFile(f"{where}.{name} has {len(unpacked[-1])} values, not {len(unpacked[0])}")
    return list(map(row, *unpacked))


def _default(row: Any, name: str) -> Any:
    if not dataclasses.is_dataclass(row):
        return row._field_defaults[name]
    field = next(field for field in dataclasses.fields(row) if field.name == name)
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )


def _scalars(values: list[Any], hint: type, where: str) -> list[Any]:
    if set(map(type, values)) - {hint}:
        values = [_converted(value, hint, where) for value in values]
    if hint is float and not all(map(math.isfinite, values)):
        raise BadFile(f"{where} has a number that is not finite")
    if hint is int and max(map(abs, values), default=0) >= 2**63:
        raise BadFile(f"{where} has a number that is too large")
    return values


def _converted(value: Any, hint: type, where: str) -> Any:
    """JSON does not tell 1 from 1.0."""
    if type(value) is hint:
        return value
    if hint is float and type(value) is int and abs(value) < 1e308:
        return float(value)
    if hint is int and type(value) is float and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    raise BadFile(f"{where} has {reprlib.repr(value)} in place of {_WANTED[hint]}")


def _expect(value: Any, shape: type, where: str) -> None:
    if type(value) is not shape:
        wanted = "a list" if shape is list else "an object"
        raise BadFile(f"{where} has {reprlib.repr(value)} in place of {wanted}")
