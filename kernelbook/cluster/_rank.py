"""Runs on a rank: carries out an order, and answers with a result or a failure."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.cluster import _profiles as profiles
from kernelbook.cluster._arrivals import main_namespace
from kernelbook.cluster._messages import WAITING, Answer, Order, Setting, Shipment
from kernelbook.cluster._pickling import Packer, from_frames, to_frames
from kernelbook.cluster._rank_failures import failure_of
from kernelbook.cluster.comm import _waiting
from kernelbook.cluster.comm._world import comm
from kernelbook.runtime import _discovery
from kernelbook.runtime._device import interrupt_launches, wait_for_launches
from kernelbook.runtime._scope import scoped, use
from kernelbook.runtime._streams import leave_blocks


@dataclass
class _State:
    is_rank: bool = False
    is_interruptible: bool = False
    threads: int | None = None
    default: tuple[str, str] | None = None
    path: list[str] | None = None


state = _State()
INTERRUPT: signal.Signals = getattr(signal, "SIGUSR2", signal.SIGINT)
"""SIGINT could also strike the engine's own code around a job, and lose the reply."""
_refusals: dict[str, str] = {}
"""Why each of these variables of the notebook is missing here."""


def settle(local_rank: int, threads: int, backend: str | None) -> None:
    state.threads, state.default = threads, None
    _discovery.prefer(local_rank)
    if backend is not None:
        use(backend)


def serve(relayed: int, *frames: memoryview) -> tuple[memoryview, ...]:
    """An order for all may be given to rank 0 alone; `relayed` is then its number of frames."""
    signal.signal(INTERRUPT, _interrupt)
    state.is_rank = True
    answer = Answer()
    _waiting.watchers.append(_report_wait)
    try:
        order = from_frames(_relay(relayed, frames) if relayed else frames)
        with profiles.recording(order.profile) as recorded:
            _carry_out(order, answer)
        answer.profile = recorded.result()
    finally:
        _waiting.watchers.remove(_report_wait)
    return to_frames(answer)


def _relay(count: int, frames: Sequence[memoryview]) -> list[memoryview]:
    own: list[Any] = [np.frombuffer(each, np.uint8) for each in frames] or [None] * count
    try:
        state.is_interruptible = True
        return [memoryview(comm.broadcast(each)) for each in own]
    finally:
        state.is_interruptible = False


def _interrupt(*_: object) -> None:
    if state.is_interruptible:
        raise KeyboardInterrupt


def _report_wait(description: str, serial: int) -> None:
    from ipyparallel.engine.datapub import publish_data

    # An interrupt between the parts of a message would garble the channel.
    was, state.is_interruptible = state.is_interruptible, False
    publish_data({WAITING: (description, serial)})
    state.is_interruptible = was


def _carry_out(order: Order, answer: Answer) -> None:
    variables, before = main_namespace(), None
    # So the job cannot read an old value, and binding one of these again always shows.
    hidden = {name: variables.pop(name) for name in order.shipment.outdated if name in variables}
    try:
        with scoped(**_follow(order.setting)):
            answer.unopened = _receive(order.shipment)
            answer.has_variables = True
            before = {name: _identity(value) for name, value in variables.items()}
            try:
                state.is_interruptible = order.is_interruptible
                function, args, kwargs = order.call.open()
                value = function(*args, **kwargs)
                wait_for_launches()
                answer.value = _packed(value)
            finally:
                state.is_interruptible = False
    except BaseException as error:
        state.is_interruptible = False
        answer.failure = failure_of(error, _refusals, hidden)
        leave_blocks()
        interrupt_launches()
    if before is not None:
        answer.bound = _changes(before, variables)
    variables |= {name: value for name, value in hidden.items() if name not in variables}


def _packed(value: Any) -> Any:
    try:
        return Packer().pack(value)
    except Exception as error:
        raise TypeError(
            f"the result cannot be sent back: {error}\nReturn arrays, numbers or other data."
        ) from None


def _follow(setting: Setting) -> dict[str, Any]:
    if setting.place is not None:
        folder, path = setting.place
        with suppress(OSError):
            os.chdir(folder)
        if path != state.path:
            sys.path[:] = state.path = path
        importlib.invalidate_caches()
    if setting.default not in (None, state.default):
        assert setting.default is not None
        use(setting.default[0])
        state.default = setting.default
    return {
        "device": setting.backend and _discovery.find_device(setting.backend),
        "fast_math": setting.fast_math,
        "unchecked": setting.unchecked,
        "threads": setting.threads or state.threads,
    }


def _receive(shipment: Shipment) -> list[str]:
    variables, unopened = main_namespace(), []
    for name in shipment.deleted:
        variables.pop(name, None)
    for module in shipment.modules:
        with suppress(ImportError):
            importlib.import_module(module)
    for name, parcel in shipment.values.items():
        variables.pop(name, None)
        _refusals.pop(name, None)
        if isinstance(parcel, str):
            _refusals[name] = parcel
            continue
        try:
            variables[name] = parcel.open()
        except Exception as error:
            _refusals[name] = f"{type(error).__name__}: {error}"
            unopened.append(name)
    return unopened


def _identity(value: Any) -> Callable[[Any], bool]:
    """Tells whether a name is bound again, without keeping an array alive for the whole job."""
    if not type(value).__weakrefoffset__:
        return lambda now: now is value
    weak = weakref.ref(value)
    return lambda now: now is not None and now is weak()


def _changes(before: dict[str, Any], variables: dict[str, Any]) -> dict[str, str]:
    changes = dict.fromkeys(before.keys() - variables.keys(), "deleted")
    for name, value in variables.items():
        if name not in before or not before[name](value):
            is_data = isinstance(value, int | float | complex | str | bytes | np.generic | None)
            is_array = isinstance(value, np.ndarray | Array)
            changes[name] = "array" if is_array else "data" if is_data else "code"
    return changes


def do_all(chores: Sequence[Callable[[], object]]) -> None:
    for chore in chores:
        chore()


def bind(name: str, value: Any) -> None:
    main_namespace()[name] = value


def on_the_host(name: str) -> Any:
    if name not in main_namespace():
        raise NameError(f"there is no variable `{name}` to gather")
    value = main_namespace()[name]
    return value.numpy() if isinstance(value, Array) else value
