"""How a case is declared, and how it compares. It has no `assert`, which `python -O` removes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class WrongResult(Exception):
    pass


class Case(NamedTuple):
    run: Callable[[], None]
    needs: frozenset[str]
    """A device without one of these features has to refuse it."""


def case(*needs: str) -> Callable[[Callable[[], None]], Case]:
    return lambda run: Case(run, frozenset(needs))


def expect(what: str, got: ArrayLike, wanted: ArrayLike, tolerance: float = 0) -> None:
    """The tolerance is relative for numbers above 1, and absolute below."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.shape != wanted.shape:
        raise WrongResult(f"{what}: expected {wanted!r:.300}, but got {got!r:.300}")
    right = got == wanted
    if tolerance:
        right = np.abs(got - wanted) <= tolerance * np.maximum(1, np.abs(wanted))
    if np.all(right):
        return
    wrong = np.argwhere(~np.asarray(right))
    first = tuple(wrong[0].tolist())
    where = f"{len(wrong)} of {got.size} are wrong; at {list(first)}, " if got.ndim else ""
    raise WrongResult(
        f"{what}: {where}expected {wanted[first].item()!r}, but got {got[first].item()!r}"
    )


def random() -> np.random.Generator:
    return np.random.default_rng(1)
