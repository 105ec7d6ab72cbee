"""Loads and launches the kernels of CUDA C++ that a user wrote."""

from __future__ import annotations

import math
import struct
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import CudaCall, CudaFunction, Run
from kernelbook.backends.cudalike._api import Api
from kernelbook.backends.cudalike._launcher import Launcher, Parameters, Start
from kernelbook.frontends.cuda._interface import Entry
from kernelbook.ir._types import U32, U64, Scalar

_DEEPEST_GROUP = 64
_BEGIN = struct.Struct("=QIII")
"""The parameters of `__kb_begin`."""
_BEGIN_OFFSETS = 0, 8, 12, 16


class Module:
    """Loaded code. Whatever can launch it has to keep this."""

    def __init__(self, api: Api, handle: Any) -> None:
        self._api, self.handle, self.first_note = api, handle, 0

    def function(self, name: str) -> Any:
        return self._api.call(self._api.get_function, self.handle, name.encode())


class Function(CudaFunction):
    """A vendor adds its limits."""

    def __init__(self, module: Module, entry: Entry, launcher: Launcher) -> None:
        self._module, self._entry, self._launcher, self._api = module, entry, launcher, launcher.api
        self._handle = module.function(entry.symbol)
        self.note = module.first_note + entry.number

    @abstractmethod
    def _multiprocessors(self) -> int: ...

    def _allow_shared(self, nbytes: int) -> None:
        """Where that much dynamic shared memory has to be asked for."""

    def prepare(self, launch: CudaCall) -> Run:
        self._launcher.enter()
        self._allow_shared(launch.shared_bytes)
        self._check(launch)
        offsets, size = [], 0
        for each in self._entry.parameters:
            offsets.append(size + -size % each.alignment)
            size = offsets[-1] + each.size
        is_wide = any(each.alignment > 16 for each in self._entry.parameters)
        # The mailbox and the ticket, which the kernel does not take, land after its parameters.
        spare = size + 8
        one_by_one = is_wide or self._entry.is_cooperative
        parameters = (Parameters if one_by_one else self._launcher.parameters)(
            size, spare + 12, offsets
        )
        start = Start(
            self._launcher,
            (self._module, int(self._handle)),
            launch.groups,
            launch.group,
            parameters,
            launch.shared_bytes,
            is_cooperative=self._entry.is_cooperative,
        )
        pointers = [(offsets[number], *place) for number, place in launch.pointers.items()]
        numbers = [
            (offsets[number] + leaf.offset, leaf.type)
            for number, type_ in launch.values.items()
            for leaf in type_.leaves
        ]
        run = self._general(launch, parameters, pointers, numbers, start)
        addresses = [(at, U64) for at, _, _ in sorted(pointers, key=lambda each: each[1])]
        is_one_each = sorted(each[1:] for each in pointers) == [
            (n, 0) for n in range(launch.buffers)
        ]
        nulls = [offsets[n] for n, each in enumerate(self._entry.parameters) if each.is_pointer]
        vars(run)["is_cooperative"] = self._entry.is_cooperative
        is_plain = is_one_each and not (self._entry.reports or self._entry.is_cooperative)
        if not (is_plain and _can_store_words(numbers, nulls)):
            return run
        return start.direct([(spare, U64), *addresses, (spare + 8, U32), *numbers], run)

    def _general(
        self,
        launch: CudaCall,
        parameters: Parameters,
        pointers: Sequence[tuple[int, int, int]],
        numbers: Sequence[tuple[int, Scalar]],
        start: Callable[[], None],
    ) -> Run:
        block, first_number = parameters.block, launch.buffers + 2
        stores = [(struct.Struct(f"={_format(scalar)}").pack_into, at) for at, scalar in numbers]
        begin = self._beginning(len(launch.groups)) if self._entry.reports else None

        def run(*values: Any) -> None:
            for at, buffer, offset in pointers:
                struct.pack_into("=Q", block, at, values[1 + buffer] + offset)
            for (store, at), value in zip(stores, values[first_number:], strict=True):
                store(block, at, value)
            if begin is not None:
                begin(values[0], values[first_number - 1])
            start()

        return run

    def _beginning(self, rank: int) -> Callable[[int, int], None]:
        """Tells the module's `printf` and `assert` where the next launch reports to."""
        parameters = self._launcher.parameters(_BEGIN.size, _BEGIN.size, _BEGIN_OFFSETS)
        function = self._module, int(self._module.function("__kb_begin"))
        start = Start(self._launcher, function, (1,), (1,), parameters)

        def begin(mailbox: int, ticket: int) -> None:
            _BEGIN.pack_into(parameters.block, 0, mailbox, ticket, rank, self._entry.is_cooperative)
            start()

        return begin

    def _check(self, launch: CudaCall) -> None:
        limits = self._launcher.most_groups(launch.group[0])
        for axis, count, most in zip("xyz", launch.groups, limits, strict=False):
            if count > most:
                raise Unsupported(
                    f"kernel `{launch.name}` would have {count:,} groups along {axis}, where the "
                    f"GPU allows {most:,}\n"
                    "Use larger groups or another axis, or loop in the kernel."
                )
        if math.prod(launch.group[2:]) > _DEEPEST_GROUP:
            raise Unsupported(
                f"a group of kernel `{launch.name}` can have at most {_DEEPEST_GROUP} threads "
                f"along z, not {launch.group[2]}"
            )
        if self._entry.is_cooperative:
            self._check_all_fit(launch)

    def _check_all_fit(self, launch: CudaCall) -> None:
        occupancy, threads = self._api.occupancy, math.prod(launch.group)
        most = self._api.call(occupancy, self._handle, threads, launch.shared_bytes)
        most *= self._multiprocessors()
        if math.prod(launch.groups) > most:
            raise Unsupported(
                f"kernel `{launch.name}` synchronises its whole grid, so all its groups have to "
                f"run at once; this GPU holds {most:,} of them, not {math.prod(launch.groups):,}\n"
                f"Launch `{launch.name}.groups[{most}](…)`, and loop over the rest in the kernel."
            )


def _format(scalar: Scalar) -> str:
    return {"i8": "q", "u8": "Q"}.get(scalar.dtype.str[1:], scalar.dtype.char)


def _can_store_words(numbers: Sequence[tuple[int, Scalar]], pointers: Sequence[int]) -> bool:
    """A direct call stores at least four bytes, which only a later number can put right."""
    return all(
        scalar.size >= 4 or not (scalar.is_float or any(0 < each - at < 4 for each in pointers))
        for at, scalar in numbers
    )
