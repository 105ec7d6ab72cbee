"""How many bytes each rank sends and gets. Remembered, since a loop repeats its calls."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from kernelbook.cluster.comm._call import Statement
from kernelbook.cluster.comm._forms import Form

_Statements = tuple[Statement, ...]


class Division(NamedTuple):
    result: Form
    """This rank's, if it gets one."""
    counts: Any
    """In bytes, as the carrier's call takes them."""
    total: int
    """The bytes of all ranks together."""


def _forms(statements: _Statements) -> list[Form]:
    return [each.form for each in statements if each.form]


@lru_cache(maxsize=64)
def of_gather(statements: _Statements, rank: int) -> Division:
    forms = _forms(statements)
    whole = forms[rank].with_rows(sum(form.rows for form in forms))
    return Division(whole, tuple(form.nbytes for form in forms), whole.nbytes)


@lru_cache(maxsize=64)
def of_scatter(roots: Statement, rank: int) -> Division:
    (form,) = _forms((roots,))
    counts = tuple(rows * form.row_bytes for rows in roots.extra)
    return Division(form.with_rows(roots.extra[rank]), counts, form.nbytes)


@lru_cache(maxsize=16)
def of_alltoall(statements: _Statements, rank: int) -> Division:
    form = _forms(statements)[rank]
    counts = tuple(tuple(rows * form.row_bytes for rows in each.extra) for each in statements)
    result = form.with_rows(sum(each.extra[rank] for each in statements))
    return Division(result, counts, sum(map(sum, counts)))
