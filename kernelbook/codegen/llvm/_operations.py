"""The IR's pure operations and subgroup operations, on scalars and vectors alike."""

from __future__ import annotations

import math

from kernelbook.codegen.llvm._writer import Register, Writer, constant, filled, i32, type_of
from kernelbook.ir._nodes import Const, Let
from kernelbook.ir._types import BOOL, Scalar

EXACT, STRICT, FAST = "", "contract", "reassoc nsz arcp contract afn"
"""Never `nnan` or `ninf`: idle lanes hold anything, and would poison the masks."""

_INTEGER = {
    "add": "add", "sub": "sub", "mul": "mul", "and": "and", "or": "or", "xor": "xor",
    "add_exact": "add", "sub_exact": "sub", "mul_exact": "mul",
}  # fmt: skip
_FLOAT_COMPARISONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
_FLOAT_INTRINSICS = {"abs": "fabs", "min": "minnum", "max": "maxnum", "rint": "rint"}


def operation(w: Writer, let: Let, args: list[Register], flags: str) -> Register:
    op, scalar = let.op, let.args[-1].type
    if op == "select":
        return w.select(*args)
    if op == "bitcast":
        return w.cast("bitcast", args[0], type_of(let.result.type))
    if op in ("cast", "convert", "widen_index"):
        return _conversion(w, args[0], scalar, let.result.type)
    if scalar.is_float:
        return _float_operation(w, op, scalar, args, flags)
    a, b = args[0], args[-1]
    sign = "s" if scalar.is_signed else "u"
    match op:
        case "eq" | "ne":
            return w.compare(f"icmp {op}", a, b)
        case "lt" | "le":
            return w.compare(f"icmp {sign}{op}", a, b)
        case "neg":
            return w.binary("sub", filled(a.type, 0), a)
        case "not":
            return w.binary("xor", a, filled(a.type, "true" if scalar is BOOL else -1))
        case "abs":
            return w.intrinsic("abs", a.type, a, Register("i1", "false"))
        case "reverse_bits":
            return w.intrinsic("bitreverse", a.type, a)
        case "count_ones":
            return w.intrinsic("ctpop", a.type, a)
        case "leading_zeros":
            return w.intrinsic("ctlz", a.type, a, Register("i1", "false"))
        case "min" | "max":
            return w.intrinsic(sign + op, a.type, a, b)
        case "shift_left" | "shift_right":
            name = "shl" if op == "shift_left" else "ashr" if scalar.is_signed else "lshr"
            return w.binary(name, a, w.binary("and", b, scalar.bits - 1))
        case "quot" | "rem":
            return _division(w, op, sign, a, b, isinstance(let.args[1], Const))
    return w.binary(_INTEGER[op], a, b)


def _division(w: Writer, op: str, sign: str, a: Register, b: Register, constant: bool) -> Register:
    b = w.select(w.compare("icmp eq", b, 0), filled(b.type, 1), b)
    if constant or not a.is_vector or a.element == "i64":
        return w.binary(sign + ("div" if op == "quot" else "rem"), a, b)
    # No processor divides integer vectors, but a double holds the quotient exactly.
    ratio = w.binary("fdiv", *(w.cast(f"{sign}itofp", x, "double") for x in (a, b)))
    quotient = w.cast(f"fpto{sign}i", ratio, a.element)
    return quotient if op == "quot" else w.binary("sub", a, w.binary("mul", quotient, b))


def _conversion(w: Writer, value: Register, source: Scalar, to: Scalar) -> Register:
    if source.is_float and to.is_float:
        op = "fpext" if to.bits > source.bits else "fptrunc"
    elif source.is_float:
        op = "fptosi" if to.is_signed else "fptoui"
    elif to.is_float:
        op = "sitofp" if source.is_signed else "uitofp"
    else:
        op = "trunc" if to.bits < source.bits else "sext" if source.is_signed else "zext"
    return w.cast(op, value, type_of(to))


def _float_operation(
    w: Writer, op: str, scalar: Scalar, args: list[Register], flags: str
) -> Register:
    a, b = args[0], args[-1]

    def number(value: float) -> Register:
        return filled(a.type, constant(scalar, value).name)

    match op:
        case "add" | "sub" | "mul" | "div":
            return w.binary(f"f{op} {flags}", a, b)
        case "eq" | "ne" | "lt" | "le":
            return w.compare(f"fcmp {_FLOAT_COMPARISONS[op]}", a, b)
        case "neg":
            return w.emit(a.type, f"fneg {a}")
        case "isnan":
            return w.compare("fcmp uno", a, a)
        case "isinf":
            return w.compare("fcmp oeq", w.intrinsic("fabs", a.type, a), number(math.inf))
        case "rsqrt" if estimates_roots(w, a, flags):
            return reciprocal_root(w, a)
        case "rsqrt":
            return w.binary(f"fdiv {flags}", number(1), w.intrinsic("sqrt", a.type, a, flags=flags))
        case "min" | "max" if flags == FAST:
            return w.select(w.compare("fcmp olt" if op == "min" else "fcmp ogt", a, b), a, b)
    return w.intrinsic(_FLOAT_INTRINSICS.get(op, op), a.type, *args, flags=flags)


def estimates_roots(w: Writer, x: Register, flags: str) -> bool:
    """Only a tight loop gains, and only that has two of AVX-512's registers for each value."""
    return flags == FAST and w.machine.mask_registers and x.type == "<32 x float>"


def reciprocal_root(w: Writer, x: Register) -> Register:
    """AVX-512's estimate and a Newton step, as LLVM would, but with one product fewer.

    Loops of such roots wait for the multipliers, so the estimate is halved in its exponent.
    """
    zero, every = Register("<16 x float>", "zeroinitializer"), Register("i16", "-1")
    parts = [w.shuffle(x, x, range(first, first + 16)) for first in (0, 16)]
    name = "llvm.x86.avx512.rsqrt14.ps.512"
    estimate = w.joined([w.call(name, zero.type, part, zero, every) for part in parts])
    half = w.cast("bitcast", w.binary("sub", w.cast("bitcast", estimate, "i32"), 1 << 23), "float")
    square = w.binary("fmul contract", w.binary("fmul", x, estimate), estimate)
    return w.binary("fmul", half, w.binary("fsub contract", filled(x.type, "3.0"), square))


def across_lanes(
    w: Writer, op: str, scalar: Scalar, args: list[Register], mask: Register
) -> Register:
    """The arguments are vectors. A result that is the same for all lanes is a scalar."""
    if op in ("size", "lane"):
        return i32(w.lanes) if op == "size" else w.steps("i32")
    value = args[0]
    if op == "shuffle":
        result = Register(value.type, "poison")
        for lane in range(w.lanes):
            item = w.extract(value, w.extract(args[1], i32(lane)))
            result = w.emit(value.type, f"insertelement {result}, {item}, i32 {lane}")
        return result
    if op == "ballot":
        votes = w.binary("and", mask, value)
        bits = w.emit(f"i{w.lanes}", f"bitcast {votes} to i{w.lanes}")
        first = w.binary("mul", w.cast("zext", w.extract(args[1], i32(0)), "i128"), 32)
        return w.cast("trunc", w.binary("lshr", w.cast("zext", bits, "i128"), first), "i32")
    most, least = (math.inf, -math.inf) if scalar.is_float else (scalar.max, scalar.min)
    neutrals = {"min": most, "max": least, "all": 1, "mul": 1, "and": -1 if least else most}
    neutral = w.splat(constant(scalar, neutrals.get(op, 0)))
    value = w.select(mask, value, neutral)
    if op in ("any", "all"):
        return w.any(value) if op == "any" else w.all(value)
    if op == "scan":
        for step in (1 << n for n in range(w.lanes.bit_length() - 1)):
            shifted = w.shuffle(neutral, value, range(w.lanes - step, 2 * w.lanes - step))
            value = w.binary("fadd" if scalar.is_float else "add", value, shifted)
        return value
    if scalar.is_float:
        start = [constant(scalar, neutrals.get(op, 0))] * (op in ("add", "mul"))
        return w.intrinsic(f"vector.reduce.f{op}", value.element, *start, value, flags="reassoc")
    prefix = "" if op not in ("min", "max") else "s" if scalar.is_signed else "u"
    return w.intrinsic(f"vector.reduce.{prefix}{op}", value.element, value)
