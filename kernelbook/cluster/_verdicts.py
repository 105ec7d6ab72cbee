"""The error for a job that went wrong, which says what became of each rank."""

from __future__ import annotations

import re
from contextlib import suppress
from textwrap import indent

from kernelbook._errors import RankError
from kernelbook.cluster._job import Job
from kernelbook.cluster._messages import Failure
from kernelbook.profiler._labels import alike, label

_MOST_DISTINCT = 8
_LIBRARY = re.compile(r"[/\\](site-packages|python3\.\d+)[/\\]")


def error_of(job: Job, *, is_local: bool) -> BaseException:
    failures = {rank: a.failure for rank, a in job.answers.items() if a.failure is not None}
    raised = {rank: f for rank, f in sorted(failures.items()) if not f.is_interrupt}
    stopped = {rank: f for rank, f in sorted(failures.items()) if f.is_interrupt}
    lost = _first_losses(job, is_local)
    lines = [*_losses(lost, job.last_words), *_errors(raised)]
    if job.is_deadlocked:
        lines += _deadlock(job)
    lines += _stopped(job, stopped)
    stuck = set() if job.losses else job.unfinished
    if stuck:
        lines.append(f"{label(stuck)} did not stop when interrupted")
    if job.losses or job.unfinished:
        lines.append(_ENDED if is_local else _LEFT)
    if job.was_interrupted:
        return KeyboardInterrupt("\n".join(lines))
    errors: dict[int, BaseException] = {}
    for rank, failure in raised.items():
        with suppress(Exception):
            errors[rank] = failure.error.open() if failure.error else RuntimeError(failure.summary)
        errors.setdefault(rank, RuntimeError(failure.summary))
    at_fault = {*raised, *(who for who in lost if isinstance(who, int))} or {*stopped, *stuck}
    return RankError("\n".join(lines), tuple(sorted(at_fault)), errors)


def cause_of_loss(job: Job) -> str:
    return next(iter(_losses(job.losses, "")), f"{label(job.unfinished)} did not stop")


_ENDED = (
    "The cluster was closed, and its variables are gone; the notebook's are intact. "
    "The next `--ranks` cell, or `kb.Cluster(n)`, starts a new one."
)
_LEFT = (
    "The connection was closed; the notebook's variables are intact. "
    "Start the engines again, then call `kb.Cluster.connect`."
)


def _first_losses(job: Job, is_local: bool) -> dict[int | str, str]:
    """Others may have ended only because the first did."""
    if not is_local or not job.losses:
        return job.losses
    first = next(iter(job.losses.values()))
    return {who: how for who, how in job.losses.items() if how == first}


def _losses(lost: dict[int | str, str], last_words: str) -> list[str]:
    ranks = {who: how for who, how in lost.items() if isinstance(who, int)}
    lines = [f"{who} {_agreeing(how, who)}" for how, who in alike(ranks).items()]
    lines += [f"the cluster's {who} {how}" for who, how in lost.items() if isinstance(who, str)]
    return lines + [indent(last_words, "  ")] * bool(last_words)


def _agreeing(phrase: str, subject: str) -> str:
    verb, _, rest = phrase.partition(" ")
    plural = {"was": "were", "has": "have"}.get(verb, verb)
    return f"{plural if subject.startswith('ranks') else verb} {rest}"


def _errors(raised: dict[int, Failure]) -> list[str]:
    groups = alike({rank: (failure.summary, failure.frames) for rank, failure in raised.items()})
    lines = []
    for (summary, frames), who in list(groups.items())[:_MOST_DISTINCT]:
        lines.append(f"{who} raised {summary}")
        lines += [f"  {place}\n    {text}".rstrip() for place, text in frames]
    if others := list(groups.values())[_MOST_DISTINCT:]:
        lines.append(f"{len(others)} more errors are in this one's `errors`")
    return lines


def _deadlock(job: Job) -> list[str]:
    done = [rank for rank, answer in job.answers.items() if answer.failure is None]
    problem = f"{label(done)} finished while others still waited" if done else "every rank waits"
    return [f"{problem}; each call of `kb.comm` needs its match on the other ranks"]


def _stopped(job: Job, stopped: dict[int, Failure]) -> list[str]:
    whereabouts = {}
    for rank, failure in stopped.items():
        wait = f" while waiting in {job.waits[rank].description}" if rank in job.waits else ""
        places = [place for place, _ in failure.frames]
        places = [each for each in places if not _LIBRARY.search(each)] or places
        whereabouts[rank] = f"was stopped{wait}" + (f" at {places[-1]}" if places else "")
    return [f"{who} {_agreeing(what, who)}" for what, who in alike(whereabouts).items()]
