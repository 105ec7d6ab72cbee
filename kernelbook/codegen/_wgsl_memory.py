"""How WGSL holds each buffer. It has no pointer casts and no bytes, so the accesses decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbook.codegen._printer import scaled
from kernelbook.ir._nodes import Access, Address, Atomic, Buffer, Load
from kernelbook.ir._types import BOOL, F16, F32, F64, I32, I64, U32, U64, Scalar


def spelled(scalar: Scalar) -> str:
    """Narrow integers are carried in 32 bits, and wrapped after each operation."""
    if scalar.is_integer and scalar.bits < 32:
        return "i32" if scalar.is_signed else "u32"
    return scalar.name


@dataclass(frozen=True)
class Storage:
    name: str
    cell: Scalar
    atomic: bool = False
    lanes: int = 1
    """Cells in each vector of the array."""

    @property
    def element(self) -> str:
        if self.atomic:
            return f"atomic<{self.cell}>"
        return self.cell.name if self.lanes == 1 else f"vec{self.lanes}<{self.cell}>"

    def place(self, at: Address, index: str, offset: int) -> str:
        if self.lanes > 1:
            return f"{self.name}[{index}].{'xyzw'[offset // 4]}"
        return f"{self.name}[{self.cell_index(at, index, offset)}]"

    def cell_index(self, at: Address, index: str, offset: int) -> str:
        size = self.cell.size
        if at.step % size:
            return f"({scaled(index, at.step, offset)}) >> 2u"
        return scaled(index, at.step // size, offset // size)

    def _read(self, place: str) -> str:
        return f"atomicLoad(&{place})" if self.atomic else place

    def _write(self, place: str, text: str) -> str:
        return f"atomicStore(&{place}, {text});" if self.atomic else f"{place} = {text};"

    def load(self, at: Address, index: str, offset: int, scalar: Scalar) -> str:
        cell = self._read(self.place(at, index, offset))
        if scalar.size == self.cell.size:
            return cell if scalar is self.cell else f"bitcast<{scalar}>({cell})"
        if scalar.size == 8:
            high = self._read(self.place(at, index, offset + 4))
            return f"bitcast<{scalar}>(u64({cell}) | (u64({high}) << 32u))"
        cell = f"i32({cell})" if scalar.is_signed else cell
        bits = f"extractBits({cell}, {_shift(at, index, offset)}, {scalar.bits}u)"
        return {BOOL: f"({bits} != 0u)", F16: f"f16(unpack2x16float({bits}).x)"}.get(scalar, bits)

    def store(self, at: Address, index: str, offset: int, scalar: Scalar, text: str) -> list[str]:
        place = self.place(at, index, offset)
        if scalar.size == self.cell.size:
            return [
                self._write(place, text if scalar is self.cell else f"bitcast<{self.cell}>({text})")
            ]
        if scalar.size == 8:
            bits, high = f"bitcast<u64>({text})", self.place(at, index, offset + 4)
            return [
                self._write(place, f"u32({bits} & 0xfffffffflu)"),
                self._write(high, f"u32({bits} >> 32u)"),
            ]
        bits = f"pack2x16float(vec2(f32({text}), 0.0))" if scalar is F16 else f"u32({text})"
        field = f"{_shift(at, index, offset)}, {scalar.bits}u"
        if not self.atomic:
            return [f"{place} = insertBits({place}, {bits}, {field});"]
        # Neighbouring threads own the rest of the word.
        return [
            f"atomicAnd(&{place}, insertBits(0xffffffffu, 0u, {field}));",
            f"atomicOr(&{place}, insertBits(0u, {bits}, {field}));",
        ]

    def retrying(self, op: str, scalar: Scalar) -> str:
        """An atomic that WGSL lacks, as a function around its weak compare-and-exchange."""
        place, cell = f"&{self.name}[i]", self.cell
        updates = {"add": "old + v", "min": "min(old, v)", "max": "max(old, v)"}
        expected = f"expected: {scalar}, " * (op == "cas")
        mismatch = f"        if (seen != bitcast<{cell}>(expected)) {{ return old; }}\n" * (
            op == "cas"
        )
        return (
            f"fn kb_{op}_{self.name}(i: i32, {expected}v: {scalar}) -> {scalar} {{\n"
            f"    var seen = atomicLoad({place});\n"
            "    loop {\n"
            f"        let old = bitcast<{scalar}>(seen);\n{mismatch}"
            f"        let wanted = bitcast<{cell}>({updates.get(op, 'v')});\n"
            "        if (wanted == seen) { break; }\n"
            f"        let attempt = atomicCompareExchangeWeak({place}, seen, wanted);\n"
            "        if (attempt.exchanged) { break; }\n"
            "        seen = attempt.old_value;\n"
            "    }\n"
            f"    return bitcast<{scalar}>(seen);\n}}"
        )


def _shift(at: Address, index: str, offset: int) -> str:
    if at.step % 4 == 0:
        return f"{offset % 4 * 8}u"
    return f"(u32({scaled(index, at.step, offset)}) & 3u) * 8u"


def choose_storage(
    name: str, buffer: Buffer, accesses: Sequence[Access], float_atomics: bool
) -> Storage:
    if buffer.space == "constant":
        return Storage(name, U32)
    types = {leaf.type for leaf in buffer.element.leaves}
    scalar = next(iter(types))
    atomics = {access.op for access in accesses if isinstance(access, Atomic)}
    if atomics:
        native = scalar is F32 and float_atomics and atomics == {"add"} and buffer.space == "global"
        cell = scalar if native or scalar.is_integer else scalar.unsigned
        return Storage(name, cell, atomic=True)
    if len(types) == 1 and scalar in (F16, F32, F64, I32, U32, I64, U64):
        size = buffer.element.size
        as_vectors = scalar.size == 4 and size in (8, 16) and buffer.space != "local"
        if as_vectors and all(a.at.step == size > max(a.at.offsets) for a in accesses):
            return Storage(name, scalar, lanes=size // 4)
        return Storage(name, scalar)
    written = not all(isinstance(access, Load) for access in accesses)
    narrow = any(each.size < 4 for each in types)
    return Storage(name, U32, atomic=written and narrow and buffer.space != "local")
