"""One call of `kb.comm`, and how the ranks make sure that they all mean the same one."""

from __future__ import annotations

import marshal
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from threading import get_ident
from typing import Any, NamedTuple, Self

from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._forms import NUMBER, Form
from kernelbook.profiler._labels import alike
from kernelbook.runtime._communication import communication
from kernelbook.runtime._recording import here, refuse_in_graph, taps

EXIT = "exit"
"""The last collective of a script."""
_Objection = Callable[[], Exception] | None
_WORTH_A_VOTE = 32 << 20
_MOST_LINES = 12
_WITHOUT_REFERENCES = 2
"""The version of `marshal` in which equal values give equal bytes."""


class Statement(NamedTuple):
    call: str
    form: Form | None = None
    op: str | None = None
    root: int | None = None
    extra: Any = None
    """What the others need to know besides, which may differ between ranks."""
    failure: str = ""

    def __str__(self) -> str:
        if self.call == EXIT:
            return "reached the end of the program"
        if self.failure:
            return f"failed in {self.call}, with {self.failure}"
        arguments = [str(self.form)] if self.form else []
        arguments += [f'op="{self.op}"'] * (self.op is not None)
        arguments += [f"root={self.root}"] * (self.root is not None)
        return f"called {self.call}({', '.join(arguments)})"


def encoded(
    call: str,
    form: Form | None = None,
    op: str | None = None,
    root: int | None = None,
    extra: Any = None,
    failure: str = "",
) -> bytes:
    plain = call, form and tuple(form), op, root, extra, failure
    return marshal.dumps(plain, _WITHOUT_REFERENCES)


_encoded_again = lru_cache(maxsize=64)(encoded)
"""Not for Python numbers, of which 1, 1.0 and True would be one key."""


@lru_cache(maxsize=1024)
def decoded(data: bytes) -> Statement:
    call, form, *rest = marshal.loads(data)
    return Statement(call, form and Form(*form), *rest)


class Rule(NamedTuple):
    """What the ranks' values must have in common."""

    key: Callable[[Form], Hashable]
    advice: str


def _layout(spec: Any) -> Hashable:
    """A struct and a record of the same fields are one type."""
    if isinstance(spec, str):
        return spec
    return tuple((name, _layout(member), *rest) for name, member, *rest in spec[1]), spec[2]


SAME_SHAPE = Rule(
    lambda form: (_layout(form.type), form.shape), "Pass the same type and shape on every rank."
)
SAME_ROWS = Rule(
    lambda form: (_layout(form.type), len(form.shape), form.shape[1:]),
    "Pass the same type and shape on every rank; only the length of axis 0 may differ.",
)
SAME_AS_ROOT = Rule(SAME_SHAPE.key, "Pass None on every rank but the root.")


class Call:
    """A `with` block around the whole of a call, which is also its span in a profile."""

    __slots__ = "_channel", "_span", "is_awaited", "is_under_way", "name", "nbytes"

    def __init__(self, channel: Channel, name: str, *, is_collective: bool = True) -> None:
        self._channel, self.name, self.nbytes = channel, name, 0
        self.is_awaited = is_collective
        """The others will wait for a statement, so a failure has to be told to them."""
        self.is_under_way = False
        """A failure would leave the ranks out of step."""

    def __enter__(self) -> Self:
        if here.capture is not None:
            refuse_in_graph("a call of `kb.comm`")
        channel = self._channel
        if channel.unfinished:
            raise RuntimeError(_refusal(channel))
        channel.unfinished, channel.thread = self.name, get_ident()
        self._span = communication(self.name, 0).__enter__() if taps else None
        return self

    def __exit__(self, *failure: Any) -> None:
        channel, error = self._channel, failure[1]
        try:
            if error is not None and self.is_awaited and isinstance(error, Exception):
                cause = f"{type(error).__name__}: {error}".partition("\n")[0]
                channel.exchange(encoded(self.name, failure=cause))
            if error is None or channel.size == 1 or not (self.is_under_way or self._is_cut(error)):
                channel.unfinished = ""
                channel.held.clear()
        finally:
            channel.thread = None
            if self._span is not None:
                self._span.nbytes = self.nbytes
                self._span.__exit__()

    def _is_cut(self, error: BaseException) -> bool:
        return self.is_awaited and not isinstance(error, Exception)

    def agree(
        self,
        form: Form | None = None,
        rule: Rule = SAME_SHAPE,
        op: str | None = None,
        root: int | None = None,
        extra: Any = None,
    ) -> tuple[Statement, ...]:
        """Every rank's statement. If they do not fit together, every rank raises."""
        encode = encoded if form and form.kind == NUMBER else _encoded_again
        mine = encode(self.name, form, op, root, extra)
        self.is_awaited, self.is_under_way = False, True
        statements, objection = _judged(self._channel.exchange(mine), rule)
        if objection is not None:
            raise self.agreed(objection())
        return statements

    def agreed(self, error: Exception) -> Exception:
        """Marks an error that every rank raises at this point, so that they stay in step."""
        self.is_awaited = self.is_under_way = False
        return error

    def gather_round(self) -> None:
        """Comes before a call that blocks, and after `agree`.

        A rank that has been interrupted may have left its statement behind, but not a second one.
        """
        self.agree()

    def prepare(self, nbytes: int) -> None:
        """What follows, up to `confirm`, may run out of memory on one rank alone."""
        if nbytes >= _WORTH_A_VOTE:
            self.is_awaited, self.is_under_way = True, False

    def confirm(self) -> None:
        if self.is_awaited:
            self.agree()


def _refusal(channel: Channel) -> str:
    if channel.thread is not None:
        return f"another thread is in {channel.unfinished}; use kb.comm on one thread at a time"
    return (
        f"rank {channel.rank} left {channel.unfinished} half done, so the ranks are out of step "
        "and kb.comm cannot go on\nLet that error end the cell or the script."
    )


@lru_cache(maxsize=64)
def _judged(everyones: tuple[bytes, ...], rule: Rule) -> tuple[tuple[Statement, ...], _Objection]:
    statements = tuple(map(decoded, everyones))
    return statements, _objection(statements, rule)


def _objection(statements: Sequence[Statement], rule: Rule) -> _Objection:
    if any(each.failure for each in statements):
        failed = [str(each) if each.failure else "" for each in statements]
        return partial(RuntimeError, f"a collective cannot go on, because\n{by_rank(failed)}")
    if len({each.call for each in statements}) > 1:
        advice = "Every rank has to make the same collective calls, in the same order."
    elif len({(each.op, each.root) for each in statements}) > 1:
        advice = "Pass the same `op` and `root` on every rank."
    elif len({rule.key(each.form) for each in statements if each.form}) > 1:
        advice = rule.advice
    else:
        return None
    calls = by_rank([str(each) for each in statements])
    return partial(ValueError, f"the ranks disagree:\n{calls}\n{advice}")


def by_rank(texts: Sequence[str]) -> str:
    """A line for each text, with the ranks that have it. The rarest come first if not all fit."""
    groups = list(alike({rank: text for rank, text in enumerate(texts) if text}).items())
    if len(groups) > _MOST_LINES:
        counts = Counter(texts)
        groups.sort(key=lambda group: counts[group[0]])
    lines = [f"  {who} {text}" for text, who in groups[:_MOST_LINES]]
    lines += [f"  and {len(groups) - _MOST_LINES} more"] * (len(groups) > _MOST_LINES)
    return "\n".join(lines)
