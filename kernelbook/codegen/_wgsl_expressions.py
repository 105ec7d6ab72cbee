"""WGSL's literals and operations, spelled so as to keep clear of its compilers' faults."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._printer import INFIX, Printer
from kernelbook.codegen._wgsl_division import QUOTIENTS
from kernelbook.codegen._wgsl_functions import FLOAT_FUNCTIONS
from kernelbook.codegen._wgsl_fxc import AGREED
from kernelbook.codegen._wgsl_memory import spelled
from kernelbook.ir._nodes import (
    Const,
    Let,
    Slot,
    Value,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import BOOL, F16, F32, F64, I32, I64, U32, U64, Scalar

_SUFFIXES = {F16: "h", F32: "f", F64: "lf", I64: "li", U64: "lu"}
_RENAMED = {
    "rint": "round", "rsqrt": "inverseSqrt", "reverse_bits": "reverseBits",
    "count_ones": "countOneBits", "leading_zeros": "countLeadingZeros",
}  # fmt: skip
_NEVER_WRAP = ("and", "or", "xor", "min", "max", "quot", "rem", "shift_right")
_ABS = "fn kb_abs(x: i32) -> i32 { let sign = u32(x >> 31u); return i32((u32(x) ^ sign) - sign); }"


@dataclass(frozen=True)
class Quirks:
    float_atomics: bool = False
    misfolds_widening: bool = False
    """Mesa 22.3 gets `i64(x) < 2` wrong for an i32 `x`, unless its origin is hidden."""
    misfolds_abs: bool = False
    """NVIDIA's OpenGL takes `abs(x) >= 0` for true, although the least i32 stays negative."""
    hides_far: bool = False
    """The time that NVIDIA's OpenGL takes to compile grows with the largest constant index."""
    fxc: bool = False
    """The text becomes HLSL for Windows' own compiler."""
    hides_infinity: bool = False
    """Metal's fast math may drop a branch that plainly gives NaN or infinity."""
    lacks_wide_division: bool = False
    forces_early_depth: bool = False
    """A fragment stage that writes memory can still be skipped where it is hidden."""
    answers_probe: bool = False
    """Given a ticket of 0, which no launch has, the kernel only sets the mailbox's first word."""


class WgslExpressions(Printer):
    def __init__(
        self, program: Program, group: Sequence[int], block: ArgumentBlock, quirks: Quirks
    ) -> None:
        super().__init__(program, group, block)
        self._quirks = quirks

    def literal(self, const: Const) -> str:
        scalar, number = const.type, const.value
        if scalar is BOOL:
            return "true" if number else "false"
        if scalar.is_float and not math.isfinite(number):
            # A constant expression may not be infinite, but a function's result may.
            ticket = self._ticket()
            bits = f"bits ^ u32(i32({ticket}) >> 31u)" if self._quirks.hides_infinity else "bits"
            self.helper(f"fn kb_float(bits: u32) -> f32 {{ return bitcast<f32>({bits}); }}")
            return f"{scalar}(kb_float({F32.dtype.type(number).view(U32.dtype):#x}u))"
        suffix = _SUFFIXES.get(scalar) or spelled(scalar)[0]
        if scalar.is_signed and number == scalar.min:
            return f"({number + 1}{suffix} - 1{suffix})"
        text = f"{number!r}{suffix}"
        return f"({text})" if text[0] == "-" else text

    def declaration(self, item: Value | Slot, text: str) -> str:
        return f"{'let' if isinstance(item, Value) else 'var'} {self.name(item)} = {text};"

    def operation(self, let: Let, args: list[str]) -> str:
        op, result, scalar = let.op, let.result.type, let.args[-1].type
        a, b = args[0], args[-1]
        if op == AGREED:
            return self._agreed(a)
        if op == "select":
            return f"select({b}, {args[1]}, {a})"
        if op == "bitcast":
            return _bitcast(a, scalar, result)
        if op in ("cast", "convert", "widen_index"):
            text = _wrapped(_conversion(a, scalar, result), result)
            if (
                self._quirks.misfolds_widening
                and result.bits == 64
                and scalar.is_signed
                and result.is_integer
            ):
                return f"({text} ^ {result}({self._hidden_zero()}))"
            return text
        if definition := FLOAT_FUNCTIONS.get((op, scalar)):
            for text in definition:
                self.helper(text)
            return f"kb_{op}_{scalar}({', '.join(args)})"
        if op in ("shift_left", "shift_right"):
            count = let.args[-1]  # naga cannot narrow a 64-bit literal.
            b = f"{count.value % scalar.bits}u" if isinstance(count, Const) else f"u32({b})"
            text = f"({a} {INFIX[op]} {b})"
        elif op == "div" and isinstance(zero := let.args[1], Const) and zero.value == 0:
            # Mesa makes anything of a division by a constant zero.
            text = (
                f"({a} * {self.literal(Const(scalar, value=math.copysign(math.inf, zero.value)))})"
            )
        elif op in ("quot", "rem") and scalar in QUOTIENTS and self._quirks.lacks_wide_division:
            for text in QUOTIENTS[scalar]:
                self.helper(text)
            quotient = f"kb_quot_{scalar}({a}, {b})"
            text = quotient if op == "quot" else f"({a} - {quotient} * {b})"
        elif op == "rem" and scalar.is_signed:
            # Some drivers leave `%` undefined for negative operands.
            text = f"({a} - {a} / {b} * {b})"
        elif op in ("lt", "le") and spelled(scalar) == "u32" and self._quirks.fxc:
            # FXC takes `a < b` to imply `u32(a) < u32(b)`, which would drop index checks.
            self.helper("fn kb_signed(x: u32) -> i32 { return bitcast<i32>(x ^ 0x80000000u); }")
            text = f"(kb_signed({a}) {INFIX[op]} kb_signed({b}))"
        elif op == "abs" and scalar is I32 and self._quirks.misfolds_abs:
            self.helper(_ABS)
            text = f"kb_abs({a})"
        elif op == "xor" and scalar is BOOL:
            text = f"({a} != {b})"
        elif op in INFIX:
            text = f"({a} {INFIX[op]} {b})"
        elif op == "neg":
            text = f"(-{a})" if scalar.dtype.kind != "u" else f"(0 - {a})"
        elif op == "not":
            text = f"({'!' if scalar is BOOL else '~'}{a})"
        else:
            text = f"{_RENAMED.get(op, op)}({', '.join(args)})"
        return text if op in _NEVER_WRAP else _wrapped(text, result)

    def _ticket(self) -> str:
        """As any function can read it."""
        return f"kb_arguments.{self.name(self.program.inputs.ticket)}"

    def _hidden_zero(self) -> str:
        return f"{self._ticket()} >> 31u"

    def _agreed(self, test: str) -> str:
        self.helper(
            "var<workgroup> kb_verdict: u32;\n"
            "fn kb_together(lane: u32, verdict: bool) -> bool {\n"
            "    if (lane == 0u) { kb_verdict = u32(verdict); }\n"
            "    return workgroupUniformLoad(&kb_verdict) != 0u;\n}"
        )
        return f"kb_together({self.name(self.flat_local)}, {test})"


def _wrapped(text: str, scalar: Scalar) -> str:
    if scalar.is_integer and scalar.bits < 32:
        return f"extractBits({text}, 0u, {scalar.bits}u)"
    return text


def _conversion(text: str, source: Scalar, to: Scalar) -> str:
    if source.is_integer and to.is_integer and (source.bits == 64) != (to.bits == 64):
        # Change the width and the sign in separate steps, so that the source's sign decides.
        text = f"{'i' if source.is_signed else 'u'}{max(to.bits, 32)}({text})"
    return f"{spelled(to)}({text})"


def _bitcast(text: str, source: Scalar, to: Scalar) -> str:
    if source.is_integer and to in (I64, U64):
        return f"{to}({text})"  # naga leaves a bitcast of 64 bits out of HLSL.
    if source is F16:
        return _wrapped(f"{spelled(to)}(pack2x16float(vec2(f32({text}), 0.0)))", to)
    return f"f16(unpack2x16float(u32({text})).x)" if to is F16 else f"bitcast<{to}>({text})"
