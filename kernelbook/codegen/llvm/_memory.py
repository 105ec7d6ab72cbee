"""Loads, stores and atomics. Consecutive lanes move as one vector; gathers are the last resort."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from kernelbook.codegen.llvm._lanes import Lanes
from kernelbook.codegen.llvm._operations import across_lanes
from kernelbook.codegen.llvm._writer import Register, filled, i32, i64, type_of
from kernelbook.ir._nodes import Address, Atomic, Buffer, Load, Store, Value
from kernelbook.ir._types import BOOL, Scalar

_WIDEST_GAP = 4
_WIDEST_INTERLEAVE = 4
_PREFETCH_TRIPS = 6
_Way = Callable[[], Sequence[Register]]


def _stored_type(scalar: Scalar) -> str:
    return "i8" if scalar is BOOL else type_of(scalar)


class Memory:
    """A local buffer keeps each scalar's lanes side by side, so a uniform index is one vector."""

    def __init__(self, lanes: Lanes, bases: Mapping[Buffer, Register]) -> None:
        self._lanes = lanes
        self._w = lanes.w
        self._bases = bases
        self.loop_depth = 0
        self.is_private: dict[Buffer, Register] = {}
        """For buffers that are only added to: whether no other worker has the same base."""

    def _pointer(self, at: Address, index: Register, offset: int, scalar: Scalar) -> Register:
        w = self._w
        if at.buffer.space != "local":
            return w.advance(w.advance(self._bases[at.buffer], offset), index, at.step)
        base = w.advance(self._bases[at.buffer], offset * w.lanes)
        if not index.is_vector:
            return w.advance(base, index, at.step * w.lanes)
        start = w.binary("mul", index, at.step * w.lanes)
        return w.advance(base, w.binary("add", start, w.steps("i32", scalar.size)))

    def _choose(
        self,
        at: Address,
        values: Sequence[Value],
        together: Callable[[Register, Register | None], Sequence[Register]],
        apart: _Way,
    ) -> Sequence[Register]:
        """`together` gets lane 0's pointer, and a mask unless all lanes are active."""
        w, lanes, scalar = self._w, self._lanes, values[0].type
        stride, size = lanes.stride(at.index), scalar.size * len(values)
        if not (
            len(values) <= _WIDEST_INTERLEAVE
            and at.buffer.space != "local"
            and all(value.type is scalar for value in values)
            and at.offsets == tuple(range(at.offsets[0], at.offsets[0] + size, scalar.size))
            and (at.index in lanes.often_consecutive if stride is None else stride) * at.step
            == size
        ):
            return apart()
        mask, index = lanes.active, lanes.held(at.index)
        first = w.extract(index, i32(0))
        pointer = self._pointer(at, first, at.offsets[0], scalar)

        def consecutive() -> Sequence[Register]:
            self._prefetch(at, pointer, size)
            machine, single = w.machine, len(values) == 1
            if single and machine.mask_registers:
                return together(pointer, mask)
            can_mask = single and machine.masked_words and scalar.size >= 4
            partly = (lambda: together(pointer, mask)) if can_mask else apart
            return w.either(w.all(mask), lambda: together(pointer, None), partly)

        if stride:
            return consecutive()
        expected = w.binary("add", w.splat(first), w.steps(first.type))
        strays = w.binary("and", mask, w.compare("icmp ne", index, expected))
        return w.either(w.none(strays), consecutive, apart)

    def _prefetch(self, at: Address, pointer: Register, size: int) -> None:
        """Hardware stops looking ahead at each page, and follows no stride longer than one."""
        w = self._w
        if at.buffer.space != "global":
            return
        distance = i64(w.machine.prefetch_bytes)  # The next vectors of threads go on from here.
        if self.loop_depth:
            if self._lanes.stride(at.index) is None:
                return  # A stencil's loop, which stays near its thread.
            previous, here = (
                w.variable("i64", zeroed=True),
                w.emit("i64", f"ptrtoint {pointer} to i64"),
            )
            distance = w.binary("mul", w.binary("sub", here, w.get(previous)), _PREFETCH_TRIPS)
            w.set(previous, here)
        for line in range(0, size * w.lanes, 64):
            ahead = w.advance(w.advance(pointer, distance), line)
            w.intrinsic("prefetch", "void", ahead, i32(0), i32(3), i32(1))

    def load(self, load: Load) -> None:
        w, lanes, at = self._w, self._lanes, load.at
        values = load.values

        def together(pointer: Register, mask: Register | None) -> list[Register]:
            count = len(values)
            type_ = f"<{w.lanes * count} x {_stored_type(values[0].type)}>"
            if mask is not None:
                zero = Register(type_, "zeroinitializer")
                return [w.intrinsic("masked.load", type_, pointer, mask, zero)]
            whole = w.load(type_, pointer)
            return [w.shuffle(whole, whole, range(n, w.lanes * count, count)) for n in range(count)]

        def apart() -> list[Register]:
            if self._is_row(load):
                return self._rows(at, values[0].type)
            pairs = zip(values, at.offsets, strict=True)
            return [self._spaced(at, offset, value.type) for value, offset in pairs]

        for value, register in zip(values, self._choose(at, values, together, apart), strict=True):
            is_bool = value.type is BOOL
            lanes.registers[value] = w.compare("icmp ne", register, 0) if is_bool else register

    def _is_row(self, load: Load) -> bool:
        """Four words side by side, at a place of each lane's own, of which several are wanted."""
        at, lanes = load.at, self._lanes
        return (
            at.buffer.space != "local"
            and self._w.lanes >= 4
            and lanes.stride(at.index) != 0
            and at.offsets == tuple(range(at.offsets[0], at.offsets[0] + 16, 4))
            and all(value.type is load.values[0].type for value in load.values)
            and load.values[0].type.size == 4
            and len(lanes.used.intersection(load.values)) > 1
        )

    def _rows(self, at: Address, scalar: Scalar) -> list[Register]:
        """A load for each lane and a transposition, which take less time than two gathers."""
        w, index = self._w, self._lanes.vector(at.index)
        index = w.select(self._lanes.active, index, filled(index.type, 0))
        start, type_ = w.advance(self._bases[at.buffer], at.offsets[0]), f"<4 x {type_of(scalar)}>"
        offsets = w.scalars_of(w.binary("mul", index, at.step))
        rows = [w.load(type_, w.advance(start, offset)) for offset in offsets]
        # Each of these has every fourth lane's row, so the rest stays within 128-bit parts.
        a, b, c, d = (w.joined(rows[first::4]) for first in range(4))

        def mixed(x: Register, y: Register, picks: Sequence[int]) -> Register:
            parts = range(0, w.lanes, 4)
            return w.shuffle(
                x, y, [part + n % 4 + n // 4 * w.lanes for part in parts for n in picks]
            )

        halves = [(mixed(a, b, p), mixed(c, d, p)) for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mixed(*half, picks) for half in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def _spaced(self, at: Address, offset: int, scalar: Scalar) -> Register:
        """If the lanes' values lie close, one load of their whole stretch beats a gather."""
        w, lanes = self._w, self._lanes
        gap, rest = divmod((lanes.stride(at.index) or 0) * at.step, scalar.size)
        if rest or not 0 < abs(gap) <= _WIDEST_GAP or at.buffer.space == "local":
            return self._gather(at, offset, scalar)
        length = (w.lanes - 1) * abs(gap) + 1
        picks = range(0, length, abs(gap))[:: 1 if gap > 0 else -1]

        def stretch() -> list[Register]:
            first = w.extract(lanes.held(at.index), i32(0))
            back = (length - 1) * scalar.size * (gap < 0)
            pointer = self._pointer(at, first, offset - back, scalar)
            whole = w.load(f"<{length} x {_stored_type(scalar)}>", pointer)
            return [w.shuffle(whole, whole, picks)]

        return w.either(w.all(lanes.active), stretch, lambda: [self._gather(at, offset, scalar)])[0]

    def _gather(self, at: Address, offset: int, scalar: Scalar) -> Register:
        w, lanes = self._w, self._lanes
        index, type_ = lanes.any_form(at.index), w.vector(_stored_type(scalar))
        if not index.is_vector:
            type_ = type_ if at.buffer.space == "local" else _stored_type(scalar)
            return w.load(type_, self._pointer(at, index, offset, scalar))
        mask = lanes.active
        if not w.machine.mask_registers or scalar.size < 4:
            # Idle lanes read element 0, so the gather needs no branch for each lane.
            index, mask = w.select(mask, index, filled(index.type, 0)), lanes.uniform_mask(True)
        pointers = self._pointer(at, index, offset, scalar)
        return w.intrinsic(
            "masked.gather", type_, pointers, mask, Register(type_, "zeroinitializer")
        )

    def store(self, store: Store) -> None:
        w, lanes, at = self._w, self._lanes, store.at
        forms = [w.cast("zext", lanes.any_form(v), _stored_type(v.type)) for v in store.values]

        def together(pointer: Register, mask: Register | None) -> list[Register]:
            vectors = [form if form.is_vector else w.splat(form) for form in forms]
            if mask is not None:
                w.intrinsic("masked.store", "void", vectors[0], pointer, mask)
            else:
                w.store(self._interleaved(vectors), pointer)
            return []

        def apart() -> list[Register]:
            self._scatter(at, [value.type for value in store.values], forms)
            return []

        self._choose(at, store.values, together, apart)

    def _interleaved(self, vectors: list[Register]) -> Register:
        w, count = self._w, len(vectors)
        if count == 1:
            return vectors[0]
        padded = vectors + vectors[-1:] * (4 - count)
        halves = [w.shuffle(a, b, range(2 * w.lanes)) for a, b in (padded[:2], padded[2:])]
        order = [n * w.lanes + lane for lane in range(w.lanes) for n in range(count)]
        return w.shuffle(halves[0], halves[1], order)

    def _scatter(self, at: Address, types: list[Scalar], forms: list[Register]) -> None:
        w, mask, index = self._w, self._lanes.active, self._lanes.any_form(at.index)
        parts = list(zip(at.offsets, types, forms, strict=True))
        is_local = at.buffer.space == "local"
        if not index.is_vector and (is_local or not any(form.is_vector for form in forms)):
            for offset, scalar, form in parts:
                pointer = self._pointer(at, index, offset, scalar)
                if is_local:
                    form = form if form.is_vector else w.splat(form)
                    form = w.select(mask, form, w.load(form.type, pointer))
                w.store(form, pointer)
        elif index.is_vector and w.machine.mask_registers and min(t.size for t in types) >= 4:
            for offset, scalar, form in parts:
                vector, pointers = (
                    form if form.is_vector else w.splat(form),
                    self._pointer(at, index, offset, scalar),
                )
                w.intrinsic("masked.scatter", "void", vector, pointers, mask)
        else:

            def store_lane(lane: Register, own: Register, *scalars: Register) -> None:
                for offset, scalar, value in zip(at.offsets, types, scalars, strict=True):
                    pointer = self._pointer(at, own, offset, scalar)
                    w.store(value, w.advance(pointer, lane, scalar.size) if is_local else pointer)

            w.each_lane(mask, [index, *forms], store_lane)

    def atomic(self, atomic: Atomic) -> None:
        w, lanes, at, scalar = self._w, self._lanes, atomic.at, atomic.result.type
        index, args = lanes.any_form(at.index), [lanes.vector(arg) for arg in atomic.args]
        wanted = atomic.result in lanes.used
        if not index.is_vector and not wanted and atomic.op in ("add", "min", "max"):
            total = across_lanes(w, atomic.op, scalar, args, lanes.active)
            self._update(atomic, self._pointer(at, index, at.offsets[0], scalar), [total])
            return
        results, mask = w.variable(args[0].type, zeroed=True), lanes.active
        if not wanted and atomic.op in ("min", "max") and scalar.is_integer:
            # Atomics wait for memory one after another. A gather waits once, and spares some.
            test = ("s" if scalar.is_signed else "u") + ("lt" if atomic.op == "min" else "gt")
            held = self._gather(at, at.offsets[0], scalar)
            mask = w.binary("and", mask, w.compare(f"icmp {test}", args[0], held))

        def update_lane(lane: Register, own: Register, *scalars: Register) -> None:
            old = self._update(atomic, self._pointer(at, own, at.offsets[0], scalar), scalars)
            if wanted:
                w.store(old, w.lane_of(results, lane))

        with w.when(w.any(mask)):
            w.each_lane(mask, [index, *map(lanes.any_form, atomic.args)], update_lane)
        lanes.registers[atomic.result] = w.get(results)

    def _update(self, atomic: Atomic, pointer: Register, args: Sequence[Register]) -> Register:
        w, op, scalar, value = self._w, atomic.op, atomic.result.type, args[-1]
        if op == "cas":
            expected, new = (w.cast("bitcast", arg, f"i{scalar.bits}") for arg in args)
            text = f"cmpxchg {pointer}, {expected}, {new} monotonic monotonic"
            pair = w.emit(f"{{ {new.type}, i1 }}", text)
            return w.cast("bitcast", w.emit(new.type, f"extractvalue {pair}, 0"), value.type)
        if op == "exchange":
            op = "xchg"
        elif scalar.is_float:
            op = "f" + op
        elif op in ("min", "max") and not scalar.is_signed:
            op = "u" + op

        def plainly() -> list[Register]:
            old = w.load(value.type, pointer)
            w.store(w.binary(op, old, value), pointer)
            return [old]

        def atomically() -> list[Register]:
            return [w.emit(value.type, f"atomicrmw {op} {pointer}, {value} monotonic")]

        if atomic.at.buffer in self.is_private:
            return w.either(self.is_private[atomic.at.buffer], plainly, atomically)[0]
        # One worker runs the whole group.
        is_alone = atomic.at.buffer.space == "shared" and op in ("add", "fadd")
        return (plainly if is_alone else atomically)()[0]
