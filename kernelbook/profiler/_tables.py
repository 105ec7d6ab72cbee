"""A profile's tables, as DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, get_type_hints

from kernelbook.profiler import _ranks, _totals
from kernelbook.profiler._data import COLUMNS, Event, ProfileData

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {"gb_per_s": "GB/s", "gflop_per_s": "GFLOP/s"}
_DTYPES = {str: str, int: "int64", float: "float64"}


def events(data: ProfileData) -> pd.DataFrame:
    return _frame(Event, data.events, len(COLUMNS))


def summary(data: ProfileData) -> pd.DataFrame:
    return _legible(_frame(_totals.Total, _totals.totals(data), None if data.ranks else -1))


def ranks(data: ProfileData) -> pd.DataFrame:
    if not data.ranks:
        raise ValueError(
            "This profile has no ranks. Record a cluster's work, with %%gpu --ranks 4 --profile, "
            "or with cluster.run(...) inside kb.profile()."
        )
    return _frame(_ranks.RankTotal, _ranks.rank_totals(data))


def lines(data: ProfileData) -> pd.DataFrame:
    if data.lines is None:
        raise ValueError(
            "This profile did not count lines. Record it again with kb.profile(lines=True), "
            "or with %%gpu --profile-lines."
        )
    return _frame(_totals.LineTotal, _totals.line_totals(data))


def compare(data: ProfileData, other: ProfileData) -> pd.DataFrame:
    """`data` is before and `other` after, so a speed-up above 1 says that `other` is faster."""
    return _legible(_frame(_totals.Change, _totals.changes(data, other)))


def _legible(frame: pd.DataFrame) -> pd.DataFrame:
    """It prints short numbers, and a blank for NaN. Its values stay exact, and its class plain."""
    import pandas as pd

    style: dict[str, Any] = {"float_format": _short, "na_rep": ""}

    def as_html() -> str | None:
        if not pd.get_option("display.notebook_repr_html"):
            return None
        most = pd.get_option("display.max_rows")
        return str(frame.to_html(notebook=True, max_rows=most, show_dimensions="truncate", **style))

    # A DataFrame's `repr` calls its `to_string`.
    vars(frame).update(to_string=partial(frame.to_string, **style), _repr_html_=as_html)
    return frame


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 99.95 else f"{number:#.3g}" if number else "0"


def _frame(row: type, rows: Sequence[tuple[Any, ...]], width: int | None = None) -> pd.DataFrame:
    """The dtypes come from `row`'s annotations, so that an empty table has them too."""
    import pandas as pd

    columns = {}
    for place, (name, hint) in enumerate(list(get_type_hints(row).items())[:width]):
        values = list(map(itemgetter(place), rows))
        try:
            column = pd.Series(values, dtype=_DTYPES.get(hint, object))
        except UnicodeEncodeError:  # Arrow's strings cannot hold a lone surrogate.
            column = pd.Series(values, dtype=object)
        columns[_HEADINGS.get(name, name)] = column
    return pd.DataFrame(columns)
