"""Random expressions, as text. Each has a known type, and none is a bare literal."""

from dataclasses import dataclass, field, replace

from tests.property.plain import TYPES

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class Name:
    text: str
    type: str = "i32"
    uniform: bool = False
    assignable: bool = False
    near: bool = False
    """It stays near the arrays' lengths, so it makes a likely index and a short loop."""


@dataclass(frozen=True)
class Table:
    """An array. Its extents are text."""

    text: str
    type: str
    extents: tuple[str, ...]
    uniform: bool = False


@dataclass(frozen=True)
class Helper:
    text: str
    type: str
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Scope:
    names: tuple[Name, ...] = ()
    tables: tuple[Table, ...] = ()
    vectors: tuple[str, ...] = ()
    helpers: tuple[Helper, ...] = ()
    scratch: tuple[Table, ...] = ()
    """Arrays that this thread alone writes."""
    outputs: tuple[Name, ...] = ()
    """Elements that this thread alone writes."""
    tallies: tuple[tuple[str, Table], ...] = ()
    """Arrays that take one kind of atomic, whose order then does not matter."""
    jumps: tuple[tuple[str, ...], ...] = ()
    """The ways to leave the innermost loop's iteration, as lines."""
    returns: str | None = None
    """The result's type; empty in a kernel, and None where a return would strand a barrier."""
    together: bool = False
    """The whole group is here, and has to stay together."""
    loops: int = 0

    def plus(self, *names):
        return replace(self, names=self.names + names)

    @property
    def uniform(self):
        return replace(
            self,
            names=tuple(name for name in self.names if name.uniform),
            tables=tuple(table for table in self.tables if table.uniform),
            vectors=(),
            helpers=(),
        )


def edge_values(type_):
    scalar = TYPES[type_]
    middle = 1 << scalar.bits - 1
    values = (scalar.low, scalar.low + 1, scalar.high, scalar.high - 1, scalar.high - 5, middle)
    values += (-1, -2, 0, 1, 31, 32, 33, 64, 255, 256, 65535, 65536, middle - 1, middle // 2)
    return [value for value in values if scalar.low <= value <= scalar.high]


def holds(wide, narrow):
    return TYPES[wide].low <= TYPES[narrow].low and TYPES[narrow].high <= TYPES[wide].high


@dataclass
class Expressions:
    random: object
    types: tuple[str, ...]
    risk: float
    """The chance that a guard is off by one, or missing."""
    lines: list[str] = field(default_factory=list)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def slip(self):
        return self.chance(self.risk)

    def any_type(self):
        return self.pick(*self.types)

    def literal(self, type_):
        if self.chance(0.25):
            return self.pick(*edge_values(type_))
        return self.random.randint(max(TYPES[type_].low, -3), 9)

    def recent(self, names):
        """Later names are likelier, so that a loop's body uses its counter."""
        return names[max(self.random.randrange(len(names)) for _ in range(self.pick(1, 1, 3)))]

    def leaf(self, scope, type_):
        if self.chance(0.08):
            return f"{type_}({self.literal(type_)})"
        if scope.vectors and self.chance(0.12):
            return cast(f"{self.pick(*scope.vectors)}.{self.pick(*'xyz')}", "i32", type_)
        alike = [name for name in scope.names if name.type == type_]
        name = self.recent(alike if alike and self.chance(0.75) else scope.names)
        return cast(name.text, name.type, type_)

    def number(self, scope, type_, depth=2):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(scope, type_)

        def operand():
            return self.number(scope, type_, depth - 1)

        def second():
            if self.chance(0.4):
                return self.literal(type_)
            narrow = self.any_type()
            return self.number(scope, narrow if holds(type_, narrow) else type_, depth - 1)

        weights = {"binary": 8, "divide": 3, "shift": 2, "unary": 1, "extreme": 2, "cast": 2}
        weights |= {"choice": 2, "truth": 1, "power": 0.4, "either": 0.5, "load": 5}
        match self.weighted(weights | {"call": 4 * bool(scope.helpers)}):
            case "binary":
                sides = self.random.sample([operand(), second()], 2)
                return f"({sides[0]} {self.pick(*'++--**&|^')} {sides[1]})"
            case "divide":
                return self._division(scope, type_, operand())
            case "shift":
                count = self.number(scope, self.any_type(), depth - 1)
                count = self.pick(count, f"({count} & 7)", self.pick(0, 1, 2, 5, 31, 32, 63, 70))
                return f"({operand()} {self.pick('<<', '>>')} {count})"
            case "unary":
                return self.pick("(-{})", "(~{})", "abs({})").format(operand())
            case "extreme":
                return f"{self.pick('min', 'max')}({operand()}, {second()})"
            case "cast":
                return f"{type_}({self.number(scope, self.any_type(), depth - 1)})"
            case "choice":
                return f"({operand()} if {self.condition(scope, depth - 1)} else {operand()})"
            case "truth":
                return f"{type_}({self.condition(scope, depth - 1)})"
            case "power":
                return f"({operand()} ** {self.pick(0, 1, 2, 3, 7, f'({operand()} & 7)')})"
            case "either":
                return f"({operand()} {self.pick('and', 'or')} {operand()})"
            case "call":
                helper = self.pick(*scope.helpers)
                return cast(self.call(scope, helper, depth - 1), helper.type, type_)
        table = self.pick(*scope.tables)
        guard, element = self.element(scope, table, depth - 1)
        element = cast(element, table.type, type_)
        return f"({element} if {guard} else {self.leaf(scope, type_)})" if guard else element

    def _division(self, scope, type_, dividend):
        op, divisor = self.pick("//", "%"), self.number(scope, type_, 1)
        if self.slip():
            return f"({dividend} {op} {divisor})"
        if self.chance(0.25):
            return f"({dividend} {op} {divisor} if {divisor} != 0 else {self.leaf(scope, type_)})"
        safe = (f"({divisor} | 1)", f"max({divisor}, 1)", f"({divisor} or {type_}(3))")
        return f"({dividend} {op} {self.pick(*safe, *[self.literal(type_) or 2] * 3)})"

    def call(self, scope, helper, depth):
        def argument(kind):
            if kind == "ivec3":
                return self.pick(*scope.vectors)
            return "a" if kind == "Array[i32]" else self.number(scope, kind, depth)

        return f"{helper.text}({', '.join(map(argument, helper.parameters))})"

    def near(self, scope):
        """An i32 of the kind that people index with."""
        names = [name.text for name in scope.names if name.near]
        x, y, c = self.recent(names), self.recent(names), self.random.randint(1, 4)
        forms = (x, x, x, f"({x} + {c})", f"({x} - {c})", f"({x} + {y})", f"({x} - {y})")
        forms += (f"({c} * {x})", f"({x} * {c} + {y})", f"({x} // {c})", f"({x} >> 1)")
        return self.pick(*forms, f"(len(a) - 1 - {x})", f"({x} ^ {c})", f"({c} - {x})")

    def small(self, scope):
        """An i32 of a few units either way, whatever the arguments and the memory hold."""
        x = self.near(scope) if self.chance(0.6) else self.number(scope, "i32", 1)
        c = self.random.randint(2, 6)
        return self.pick(f"({x} % {c})", f"({x} & 3)", f"max(min({x}, {c}), {self.pick(0, -2)})")

    def subscript(self, scope, extent, depth):
        """A guard, which may be None, and the index that it makes safe unless it slips."""
        # A helper may change a vector between the guard and the index.
        pure = replace(scope, helpers=())
        x = self.near(pure) if self.chance(0.7) else self.number(pure, "i32", depth)
        low, high = self.pick((-1, extent), (0, f"{extent} + 1")) if self.slip() else (0, extent)
        if self.chance(self.risk / 2):
            return None, self.pick(x, x, -1, 0, 2, f"abs({x}) % {extent}", f"{x} & 7")
        match self.weighted({"guard": 5, "clamp": 2, "wrap": 2, "other type": 1}):
            case "clamp":
                forms = (f"min(max({x}, {low}), {high} - 1)", f"max(min({x}, {high} - 1), {low})")
                return None, self.pick(*forms)
            case "wrap":
                return None, f"{x} % ({high})"
            case "other type":
                type_ = self.any_type()
                if TYPES[type_].low == 0:
                    x = self.pick(f"{type_}({x})", self.number(pure, type_, depth))
                    wide = "u64" if type_ == "u64" else "u32"
                    return f"{x} < {wide}({high})", x
                x = self.number(pure, type_, depth)
        guards = (
            f"{low} <= {x} < {high}",
            f"{x} >= {low} and {x} < {high}",
            f"{high} - 1 >= {x} > {low - 1}",
            f"not ({x} < {low} or {x} >= {high})",
            f"({x} >= {low}) & ({x} <= {high} - 1)",
            f"{low} <= {x} <= {high} and {x} != {high}",
        )
        return self.pick(*guards), x

    def element(self, scope, table, depth=1):
        parts = [self.subscript(scope, extent, depth) for extent in table.extents]
        guard = " and ".join(guard for guard, _ in parts if guard)
        return guard, f"{table.text}[{', '.join(str(index) for _, index in parts)}]"

    def condition(self, scope, depth=1):
        if self.chance(0.2):
            scope = scope.uniform
        op, type_ = self.pick(*COMPARISONS), self.any_type()
        weights = {"near": 4, "bits": 3, "compare": 3, "chain": 1, "number": 0.5}
        match self.weighted(weights | ({"logic": 4, "not": 1, "load": 2} if depth > 0 else {})):
            case "near":
                other = self.pick(self.near(scope), self.random.randint(0, 20), "len(a)")
                return f"({self.near(scope)} {op} {other})"
            case "bits":
                test = self.pick("% 2 == 0", "% 3 == 1", "& 4 != 0", "% 5 < 3", "% 7 == 0")
                return f"({self.number(scope, type_, depth)} {test})"
            case "compare":
                other = self.pick(self.literal(type_), self.number(scope, type_, depth))
                return f"({self.number(scope, type_, depth)} {op} {other})"
            case "chain":
                x, y, z = self.near(scope), self.number(scope, "i32", depth), self.near(scope)
                return f"({x} {op} {y} {self.pick(*COMPARISONS)} {z})"
            case "number":
                return f"(not {self.number(scope, type_, depth)})"
            case "logic":
                a, b = (self.condition(scope, depth - 1) for _ in range(2))
                return f"({a} {self.pick('and', 'or', 'and', 'or', '&', '|', '!=')} {b})"
            case "not":
                return f"(not {self.condition(scope, depth - 1)})"
        guard, element = self.element(scope, self.pick(*scope.tables), 0)
        test = f"{element} {op} {self.random.randint(0, 9)}"
        if not guard:
            return f"({test})"
        return self.pick(f"({guard} and {test})", f"(not ({guard}) or {test})")


def cast(text, source, target):
    return text if source == target else f"{target}({text})"
