"""What a reduction or a scan does with its elements, as one constant for its kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook._errors import CompileError, Unsupported
from kernelbook.arrays._functions import result_type
from kernelbook.arrays.kernels import _operators as operators
from kernelbook.ir._types import BOOL, F16, F32, F64, I32, U32, Scalar, Struct, Type, Vector
from kernelbook.lang._annotations import type_of_dtype

Function = Callable[..., Any]
WIDE = Vector(U32, 2)
_COMMUTING = (
    operator.add, operator.mul, operator.and_, operator.or_, operator.xor, min, max, np.add,
    np.multiply, np.minimum, np.maximum, operators.add, operators.multiply, operators.either,
    operators.both, operators.least, operators.greatest, operators.add_wide,
    operators.multiply_wide,
)  # fmt: skip
_COMMUTING_BODIES = {
    each.__code__.co_code
    for each in (lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a & b, lambda a, b: a | b)
}


@dataclass(frozen=True, eq=False)
class Rule:
    """Make one with `rule_of`: a launch looks it up by identity."""

    op: Function
    type: Type
    """Of the totals."""
    result: Type
    """Of `init`, and of what `put` stores."""
    f: Function | None = None
    mapped: Type | None = None
    """What `f` gives."""
    lift: Function | None = None
    """Makes a total of an element or of `init`, where a cast would not."""
    put: Function = operators.put
    is_numbered: bool = False
    """An element enters with its place on the axis."""
    is_exclusive: bool = False
    takes_totals: bool = False
    share: int = 0
    """The elements that a thread takes, in a run or from one tile."""
    most_tiles: int = 1
    """Of a group. Without this bound a launch would count as long, and look for interrupts."""

    _is_constant = True  # So no launch need look whether a field has changed.

    def but(self, **changes: Any) -> Rule:
        return _interned(*(changes.get(f.name, getattr(self, f.name)) for f in fields(self)))

    @property
    def commutes(self) -> bool:
        """If that is known. A struct has operators of its own."""
        body = self.op.__code__.co_code if isinstance(self.op, FunctionType) else None
        return (self.op in _COMMUTING or body in _COMMUTING_BODIES) and not isinstance(
            self.type, Struct
        )

    @property
    def is_users(self) -> bool:
        """Whether it has a function that may be edited."""
        modules = (each.__module__ for each in (self.op, self.f) if isinstance(each, FunctionType))
        return any(not str(module).startswith("kernelbook.") for module in modules)

    @cached_property
    def partial(self) -> Rule:
        """For a level whose totals go on to another."""
        return self.but(result=self.type, put=operators.put, is_exclusive=False)

    @cached_property
    def rest(self) -> Rule:
        """For the levels after the first."""
        return self.but(f=None, mapped=None, is_numbered=False, takes_totals=True)

    @cached_property
    def f_type(self) -> Callable[[], Type | None]:
        """For `unchanged`, as is the next."""
        return lambda: self.mapped

    @cached_property
    def op_type(self) -> Callable[[], Type]:
        return lambda: self.type


_interned = lru_cache(maxsize=512)(Rule)


def rule_of(op: Function, total: Type, result: Type | None = None, **more: Any) -> Rule:
    return Rule(op, total, result or total).but(**more)


@lru_cache(maxsize=256)
def users_rule(f: Function | None, op: Function, elements: tuple[Type, ...], init: type) -> Rule:
    """The totals take the type at which `op` settles. Of `init`, only the class matters."""
    try:
        return _users_rule(f, op, elements, init)
    except (CompileError, TypeError) as error:
        raise error.with_traceback(None) from None


def _users_rule(f: Function | None, op: Function, elements: tuple[Type, ...], init: type) -> Rule:
    mapped = None if f is None else result_type(f, *elements)
    total = mapped or elements[0]
    if isinstance(total, Scalar) and issubclass(init, np.number | int | float):
        total = _with_init(total, init)
    if (combined := result_type(op, total, total)) != total:
        name = getattr(op, "__name__", op)
        if _form(combined) != _form(total) or result_type(op, combined, combined) != combined:
            raise TypeError(
                f"the operator `{name}` makes {combined} of two {total}, but has to give what it "
                "takes; change the elements' type with the `f` of `kb.mapreduce`"
            )
        if not np.can_cast(total.dtype.base, combined.dtype.base, "same_kind"):
            raise TypeError(
                f"the operator `{name}` makes {combined} of two {total}, which would lose values; "
                f"convert the elements to {combined} first, or give {total}"
            )
    return rule_of(op, combined, f=f, mapped=mapped)


def _form(type_: Type) -> object:
    return type_ if isinstance(type_, Struct) else type_.dtype.shape


def _with_init(total: Scalar, init: type) -> Type:
    """A NumPy number brings its width; one of Python's only its kind."""
    if issubclass(init, np.number):
        return type_of_dtype(np.promote_types(total.dtype, init))
    if init is float and not total.is_float:
        return F64 if total.bits == 64 else F32
    return I32 if init is int and total is BOOL else total


def arithmetic_rule(name: str, element: Scalar, wanted: Scalar | None) -> Rule:
    """Of `sum` or `prod`. Integers are added up in 64 bits, and have to fit 32 in the end."""
    is_sum = name == "sum"
    if wanted is None and not element.is_float and element.bits < 64:
        op = operators.add_wide if is_sum else operators.multiply_wide
        lift = operators.widen_signed if element.is_signed else operators.widen_unsigned
        if element.dtype.kind == "u":
            return rule_of(op, WIDE, U32, lift=lift, put=operators.put_unsigned)
        return rule_of(op, WIDE, I32, lift=lift, put=operators.put_signed)
    result = wanted or element
    if result is BOOL:
        return logical_rule("any" if is_sum else "all")
    total = F32 if result is F16 else I32 if result.bits < 32 else result
    return rule_of(operators.add if is_sum else operators.multiply, total, result)


def logical_rule(name: str) -> Rule:
    op = operators.either if name == "any" else operators.both
    return rule_of(op, I32, BOOL, lift=operators.truth)


def mean_rule(element: Scalar, wanted: Scalar | None, features: frozenset[str]) -> Rule:
    if wanted is None and not element.is_float:
        if element.bits < 64:
            return arithmetic_rule("sum", element, None).but(
                result=F32, put=operators.put_wide_mean
            )
        wanted = F64 if "f64" in features else F32
    if wanted is not None and not wanted.is_float:
        raise TypeError(f"a mean is no {wanted}; give `dtype` a float type, or leave it out")
    return arithmetic_rule("sum", element, wanted).but(put=operators.put_mean)


def extreme_rule(name: str, element: Scalar) -> Rule:
    """Narrow types are widened, as WGSL can write them to shared memory only by atomics."""
    total = F32 if element is F16 else I32 if element.bits < 32 else element
    if name in ("min", "max"):
        return rule_of(operators.least if name == "min" else operators.greatest, total, element)
    op = operators.first_least if name == "argmin" else operators.first_greatest
    ranked = Struct("Ranked", (("value", total), ("index", I32)))
    return rule_of(op, ranked, I32, put=operators.put_index, is_numbered=True)


def number_type(dtype: Any, user: str) -> Scalar:
    found = type_of_dtype(np.dtype({int: np.int32, float: np.float32}.get(dtype, dtype)))
    if not isinstance(found, Scalar):
        raise TypeError(
            f"{user} works on numbers, not on {found}; give `kb.reduce` or `kb.scan` an operator"
        )
    return found


def refuse_if_huge(count: int, user: str) -> None:
    if count > I32.max:
        raise Unsupported(
            f"{user} takes at most 2**31 - 1 elements, not {count:,}, as its indices are i32; "
            "apply it to slices"
        )
