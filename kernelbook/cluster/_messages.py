"""What the notebook asks of a rank, and what the rank answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kernelbook.cluster._pickling import Parcel

WAITING = "kernelbook.waiting"
"""The key under which a rank publishes what it is waiting for."""


@dataclass
class Shipment:
    values: dict[str, Parcel | str] = field(default_factory=dict)
    """By name: a variable, or why it could not be packed."""
    deleted: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """The notebook has bound these anew, and the job is not known to read them."""


@dataclass(frozen=True)
class Setting:
    """What the notebook's process has in force."""

    backend: str | None = None
    """Of the `with kb.use(…)` block or the cell around the job."""
    default: tuple[str, str] | None = None
    """The latest `kb.use(…)`, and a token that changes with it."""
    fast_math: bool = False
    unchecked: bool = False
    threads: int | None = None
    place: tuple[str, list[str]] | None = None
    """The working folder and `sys.path`, for ranks on the same machine."""


@dataclass(frozen=True)
class Order:
    call: Parcel
    """The function, its arguments and its keyword arguments."""
    shipment: Shipment
    setting: Setting
    profile: Any
    is_interruptible: bool


@dataclass(frozen=True)
class Failure:
    summary: str
    """Such as `ValueError: no`."""
    frames: tuple[tuple[str, str], ...] = ()
    """The places in users' code, the innermost last, each with its line."""
    error: Parcel | None = None
    is_interrupt: bool = False


@dataclass
class Answer:
    value: Parcel | None = None
    failure: Failure | None = None
    has_variables: bool = False
    unopened: list[str] = field(default_factory=list)
    bound: dict[str, str] = field(default_factory=dict)
    profile: Any = None
