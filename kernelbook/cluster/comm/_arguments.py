"""Checks the arguments that several calls have in common."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.cluster.comm._buffers import array_for
from kernelbook.cluster.comm._call import SAME_ROWS
from kernelbook.cluster.comm._carrier import Carrier
from kernelbook.cluster.comm._forms import Form, split_rows

_LISTS = list, tuple


def rank_from(given: Any, name: str, size: int) -> int:
    try:
        rank = operator.index(given)
    except TypeError:
        raise TypeError(f"`{name}` is the number of a rank, not {given!r}") from None
    if not 0 <= rank < size:
        ranks = f"the ranks are 0 to {size - 1}" if size > 1 else "the only rank is 0"
        raise ValueError(f"`{name}` is {rank}, but {ranks}")
    return rank


def has_pieces(given: Any) -> bool:
    """Whether it is a list with an array for each rank, rather than one array's rows."""
    return isinstance(given, _LISTS) and any(getattr(each, "ndim", 0) for each in given)


def divided(given: Any, carrier: Carrier) -> tuple[Any, Form, tuple[int, ...]]:
    """One array, its form, and how many of its rows are for each rank."""
    size = carrier.channel.size
    if not has_pieces(given):
        value, form = carrier.describe(given)
        if not form.shape:
            raise ValueError(f"{form} has no axis to divide among the ranks; pass an array")
        return value, form, split_rows(form.rows, size)
    if len(given) != size:
        raise ValueError(f"a list needs one array for each of the {size} ranks, not {len(given)}")
    values, forms = zip(*map(carrier.describe, given), strict=True)
    if len({(form.kind, SAME_ROWS.key(form)) for form in forms}) > 1:
        raise ValueError(
            "the arrays of a list may differ only in the length of axis 0, and are all on the host "
            f"or all on a device, but these are {', '.join(map(str, forms))}"
        )
    rows = tuple(form.rows for form in forms)
    form = forms[0].with_rows(sum(rows))
    if isinstance(values[0], Array):
        joined: Any = array_for(form, values[0]._layout.connection)
    else:
        joined = np.empty(form.shape, form.dtype)
    start = 0
    for value in values:
        joined[start : start + len(value)] = value
        start += len(value)
    return joined, form, rows
