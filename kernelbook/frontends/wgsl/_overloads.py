"""The table of built-in functions, and how a call finds its overload."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import (
    common_element,
    concrete_type,
    convert,
    converts,
    is_of,
)
from kernelbook.frontends.wgsl._formulas import Num, carrier_of, nums, outcome
from kernelbook.frontends.wgsl._terms import Data, Element, Operand, element_of, with_element
from kernelbook.frontends.wgsl._types import ABSTRACT_FLOAT, ABSTRACT_INT, Mat, Type, Vec
from kernelbook.ir._types import BOOL, I32, U32

Function = Callable[[Context, str, Sequence[Operand]], Data | None]
FUNCTIONS: dict[str, Function] = {}
_F = TypeVar("_F", bound=Callable[..., Any])

_KINDS = {"f": "floats", "iu": "integers", "iuf": "numbers", "b": "bools"}
_SHAPES: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "T": ("a scalar or a vector", lambda type_: isinstance(type_, Element | Vec)),
    "V": ("a vector", lambda type_: isinstance(type_, Vec)),
    "V3": ("a vec3", lambda type_: isinstance(type_, Vec) and type_.length == 3),
    "M": ("a matrix", lambda type_: isinstance(type_, Mat)),
}
_INDEXES: dict[str, tuple[Element, bool]] = {
    "u32": (U32, False), "index": (U32, False), "bools": (BOOL, True), "exponents": (I32, True),
}  # fmt: skip
"""Parameters with an element of their own, and whether they may have the first one's shape."""


def function(*names: str) -> Callable[[_F], _F]:
    def register(implementation: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(names, implementation))
        return implementation

    return register


def refuse(ctx: Context, name: str, args: Sequence[Operand], fix: str) -> NoReturn:
    ctx.fail(f"`{name}` does not take ({', '.join(str(arg.type) for arg in args)})", fix)


def resolve(
    ctx: Context, name: str, args: Sequence[Operand], signature: str, kinds: str
) -> list[Data]:
    """The arguments, converted. The words of `signature` are the keys of the tables above, `S` for
    a scalar, and `T|S`. The capital ones share an element, which is of `kinds`."""
    parameters = signature.split()
    given = [arg for arg in args if isinstance(arg, Data)]
    types = _parameter_types(given, parameters, kinds) if len(given) == len(args) else None
    if types is None:
        shape = parameters[0]
        where = f"{shape} is {_SHAPES[shape][0]} of {_KINDS.get(kinds, 'one type')}"
        scalar = ", and S is one of those" if "S" in signature else ""
        refuse(ctx, name, args, f"It takes ({', '.join(parameters)}), where {where}{scalar}.")
    return [convert(ctx, arg, to, "an argument") for arg, to in zip(given, types, strict=True)]


def _parameter_types(args: list[Data], parameters: list[str], kinds: str) -> list[Type] | None:
    if len(args) != len(parameters) or not _SHAPES[parameters[0]][1](args[0].type):
        return None
    pairs = list(zip(args, parameters, strict=True))
    element = common_element([arg for arg, word in pairs if word not in _INDEXES])
    element = ABSTRACT_FLOAT if element is ABSTRACT_INT and kinds == "f" else element
    if element is None or not is_of(element, kinds):
        return None
    shape = with_element(args[0].type, element)
    # What counts bits has to know how many there are.
    if kinds == "iu" or not all(arg.is_constant for arg in args):
        shape = concrete_type(shape)
    types = [_parameter_type(arg.type, word, shape) for arg, word in pairs]
    return types if all(map(converts, (arg.type for arg in args), types)) else None


def _parameter_type(given: Type, word: str, shape: Type) -> Type:
    if word == "index" and given is I32:
        return I32
    if word in _INDEXES:
        element, shaped = _INDEXES[word]
        is_scalar = not shaped or (word == "bools" and given is BOOL)
        return element if is_scalar else with_element(shape, element)
    is_scalar = word == "S" or (word == "T|S" and isinstance(given, Element))
    return (element_of(shape) or shape) if is_scalar else shape


def componentwise(name: str, signature: str, kinds: str) -> Callable[[_F], _F]:
    """For a formula from one `Num` of each argument to one of the first's type."""

    def register(formula: _F) -> _F:
        @function(name)
        def call(ctx: Context, _: str, args: Sequence[Operand]) -> Data:
            given = resolve(ctx, name, args, signature, kinds)
            lists = [nums(ctx, arg) for arg in given]
            leaves = [formula(*(xs[n % len(xs)] for xs in lists)) for n in range(len(lists[0]))]
            return outcome(ctx, given[0].type, leaves, given, f"`{name}`")

        return formula

    return register


def on_vectors(name: str, signature: str, kinds: str) -> Callable[[_F], _F]:
    """For a formula from all the `Nums` of each argument to a `Num` or a vector's `Nums`."""

    def register(formula: _F) -> _F:
        @function(name)
        def call(ctx: Context, _: str, args: Sequence[Operand]) -> Data:
            return _applied(ctx, name, formula, resolve(ctx, name, args, signature, kinds))

        return formula

    return register


def of_types(name: str, *types: Type) -> Callable[[_F], _F]:
    """As `on_vectors`, for a function that has one overload."""

    def register(formula: _F) -> _F:
        @function(name)
        def call(ctx: Context, _: str, args: Sequence[Operand]) -> Data:
            return _applied(ctx, name, formula, exactly(ctx, name, args, types))

        return formula

    return register


def exactly(ctx: Context, name: str, args: Sequence[Operand], types: Sequence[Type]) -> list[Data]:
    pairs = zip(args, types, strict=False)
    fitting = [(x, to) for x, to in pairs if isinstance(x, Data) and converts(x.type, to)]
    if not len(fitting) == len(args) == len(types):
        refuse(ctx, name, args, f"It takes ({', '.join(map(str, types))}).")
    return [convert(ctx, x, to, "an argument") for x, to in fitting]


def _applied(ctx: Context, name: str, formula: Callable[..., Any], given: list[Data]) -> Data:
    result = formula(*(nums(ctx, arg) for arg in given))
    leaves = [result] if isinstance(result, Num) else result
    first = element_of(given[0].type)
    element = first if first and carrier_of(first) is leaves[0].type else leaves[0].type
    type_ = element if len(leaves) == 1 else Vec(element, len(leaves))
    return outcome(ctx, type_, leaves, given, f"`{name}`")
