"""Local variables: their types, their slots, and which are certainly set at each point."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from kernelbook.frontends.python._context import Context, Flow
from kernelbook.frontends.python._memory import store
from kernelbook.frontends.python._numbers import default_type, fits, integer, typed, wider
from kernelbook.frontends.python._terms import (
    Array,
    Chosen,
    Data,
    Place,
    Row,
    Static,
    Term,
    Text,
    Tuple,
    Untyped,
    Variable,
    data,
)
from kernelbook.ir._nodes import Const, Slot
from kernelbook.ir._types import F32, I32, U32, U64, Scalar, Type

RESULT = "return"
"""The variable that holds a function's result; no user can name one so."""
DISCARDED = "discard()"
"""It is in the flow of a path that has ended a fragment, and so needs no result."""
_YES = Static(True)


def rebound(name: str) -> str:
    """It is in the flow of a path on which a name no longer holds the copy that it was given."""
    return f"{name} ="


def new_variable(type_: Type, name: str, rule: str = "store") -> Variable:
    suffixes = [""] if isinstance(type_, Scalar) else range(len(type_.leaves))
    slots = (Slot(leaf.type, f"{name}{s}") for leaf, s in zip(type_.leaves, suffixes, strict=True))
    return Variable(type_, tuple(slots), rule)


def declare_variable(ctx: Context, name: str, declared: Type) -> Variable:
    """The variable of this name, which from here on keeps the declared type."""
    storage, key = ctx.frame.storage, ((name,), _family(declared))
    variable = storage.get(key)
    if not (
        isinstance(variable, Variable) and (variable.type, variable.rule) == (declared, "store")
    ):
        variable = storage[key] = new_variable(declared, name)
    return variable


def assign(ctx: Context, name: str, term: Term, declared: Variable | None = None) -> None:
    frame = ctx.frame
    assert frame.flow is not None
    definition = frame.definition
    if name in frame.watched:
        frame.flow[rebound(name)] = _YES
    if declared is not None:
        store(ctx, declared, term, f"`{name}`")
        frame.flow[name] = declared
    elif (
        definition.bindings[name] == 1
        and name not in definition.updated
        and name not in frame.flow
        and ((name,), Scalar) not in frame.storage
        and _is_constant(term)
    ):
        # It stays a constant, so that it can be a shape or decide a branch at compile time.
        frame.flow[name] = term if isinstance(term, Tuple) else typed(ctx, term)
    else:
        current = frame.flow.get(name)
        if isinstance(current, Reference) and getattr(term, "type", None) == current.own.type:
            store(ctx, current.own, term, f"`{name}`")
            ctx.build.set(current.rebound, 1)
        else:
            frame.flow[name] = stored(ctx, (name,), term)


def _is_constant(term: Term) -> bool:
    if isinstance(term, Tuple):
        return term.owner is None and all(map(_is_constant, term.items))
    if isinstance(term, Data):
        return isinstance(term.type, Scalar) and isinstance(term.value, Const)
    return isinstance(term, Untyped) and len(term.values) == 1


class Reference(Static):
    """A parameter that refers to its caller's variable until the function rebinds it."""

    def __init__(self, ctx: Context, name: str, original: Place) -> None:
        super().__init__(original)
        self.own = new_variable(original.type, name)
        self.rebound = Slot(I32, f"{name}_rebound")
        ctx.build.set(self.rebound, 0)
        for slot in self.own.slots:
            ctx.build.set(slot, 0)

    def place(self, ctx: Context) -> Chosen:
        return Chosen(self.own.type, ctx.build.get(self.rebound), (self.value, self.own))


def _family(type_: Type) -> Hashable:
    """Values of one family share a variable. Another family makes another of the same name."""
    return Scalar if isinstance(type_, Scalar) else type_


def stored(ctx: Context, path: tuple[Hashable, ...], term: Term) -> Term:
    """Stores a value under a name, and returns the binding, which is the same on every path."""
    storage = ctx.frame.storage
    name = str(path[0])
    match term:
        case Tuple(items):
            parts = tuple(stored(ctx, (*path, i), item) for i, item in enumerate(items))
            return storage.setdefault((path, term.owner, parts), term.of(parts))
        case Row(array, indices):
            numbers = [data(integer(ctx, index, "an index")) for index in indices]
            parts = tuple(stored(ctx, (*path, array, i), n) for i, n in enumerate(numbers))
            return storage.setdefault((path, array, parts), Row(array, parts))
        case Static(value):
            return storage.setdefault((path, id(value)), term)
        case Array():
            ctx.frame.arrays_named.add(name)
            if term.name == term.buffer.space and name != RESULT:
                term.name = term.buffer.name = name
            return term
        case Text():
            ctx.fail("a kernel cannot keep a string", "Write the f-string inside `print(…)`.")
    assert isinstance(term, Untyped | Data)
    type_ = term.type if isinstance(term, Data) else default_type(ctx, term)
    hint = ctx.frame.signature, path
    variable = (ctx.frame.flow or {}).get(name) if len(path) == 1 else None
    if not (isinstance(variable, Variable) and _family(variable.type) == _family(type_)):
        variable = storage.get((path, _family(type_)))
    if not isinstance(variable, Variable):
        widens = isinstance(type_, Scalar) and (
            name == RESULT or isinstance(term, Untyped) or type_.is_float
        )
        if widens:
            variable = new_variable(ctx.widened.get(hint, type_), name, "widen")
        else:
            variable = new_variable(type_, name, "strict")
        storage[path, _family(type_)] = variable
    if isinstance(variable.type, Scalar) and isinstance(type_, Scalar):
        if variable.rule == "widen":
            _widen(ctx, variable, hint, term, type_)
        if variable.rule == "strict" and variable.type.is_integer and type_.is_float:
            ctx.fail(
                f"`{name}` is {variable.type}, and cannot take {type_} without a cast",
                f"Give the float a name of its own, or start `{name}` as `f32(…)`. To keep an "
                f"integer, write `//` or `{variable.type}(…)`.",
            )
        if variable.rule != "store" and isinstance(term, Data):
            _keep_integer_bits(ctx, name, variable.type, type_)
    store(ctx, variable, term, "the result" if name == RESULT else f"`{name}`")
    return variable


def _widen(ctx: Context, variable: Variable, hint: Hashable, term: Term, new: Scalar) -> None:
    old = variable.type
    assert isinstance(old, Scalar)
    if isinstance(term, Untyped) and fits(term, old):
        return
    wanted = wider(old, new) or (new if old is I32 and new in (U32, U64) else old)
    if wanted.is_float and wanted.bits < 32 <= old.bits:
        wanted = F32
    if wanted is not old:
        ctx.widened[hint] = wanted
        ctx.stale = True
        variable.type, variable.slots = wanted, (Slot(wanted),)


def _keep_integer_bits(ctx: Context, name: str, held: Scalar, given: Scalar) -> None:
    if held.is_integer and given.is_integer and wider(held, given) is not held:
        what = "the result" if name == RESULT else f"`{name}`"
        fix = f"Cast the value with `{held}(…)`, or start {what} from a type that holds both."
        ctx.doubts.append(ctx.error(f"{what} is {held}, which cannot hold every {given}", fix))


def merge(flows: Sequence[Flow | None]) -> Flow | None:
    """What holds where several paths join."""
    reached = [flow for flow in flows if flow is not None]
    if not reached:
        return None
    merged = reached[0]
    for other in reached[1:]:
        if merged != other:
            merged = dict(merged.items() & other.items())
    return dict(merged)
