"""Whole programs and their launches, from a seed. The seeds take turns among three families."""

import math
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from tests.property import plain
from tests.property.expressions import COMPARISONS, Helper, Name, Scope, Table, cast, edge_values
from tests.property.plain import TYPES
from tests.property.statements import Statements

LAUNCHES = 3
A = Table("a", "i32", ("len(a)",), uniform=True)


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    arguments: dict


@dataclass(frozen=True)
class Program:
    source: str
    group: tuple[int, ...] | None
    launches: list[Launch]


class Kernels(Statements):
    more_parameters = ""
    budgets = (2, 4, 6, 8)

    def helper(self, earlier):
        names = (
            Name("x", near=True, assignable=True),
            Name("y", self.any_type(), assignable=True),
            Name("len(a)", uniform=True, near=True),
        )
        kinds = ("i32", names[1].type, "Array[i32]", "ivec3")
        helper = Helper(self.fresh("helper"), self.any_type(), kinds)
        scope = Scope(names, (A,), ("w",), earlier, returns=helper.type)
        annotated = self.chance(0.5)
        parameters = [
            f"{p}: {kind}" if annotated else p for p, kind in zip("xyaw", kinds, strict=True)
        ]
        self.budget = 2
        with self.under(f"def {helper.text}({', '.join(parameters)})"):
            self.leave(scope)
            scope = self.block(scope)
            self.emit(f"return {self.number(scope, helper.type)}")
        self.emit("", "")
        return helper

    def kernel(self, rank, other):
        helpers = ()
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            helpers += (self.helper(helpers if self.chance(0.3) else ()),)
        with self.under(
            f"def kernel(n: i32, p: i32, q: {other}, a: Array[i32], b: Array[{other}], "
            f"c: Array[i32, 2], tally: Array[i32], out: Array[i32, {rank}], "
            f"rows: Array[{other}, {rank + 1}]{self.more_parameters})"
        ):
            scope = self.prologue(rank, other)
            self.budget = self.pick(*self.budgets)
            scope = self.block(replace(scope, helpers=helpers), self.random.randint(2, 6))
            self.epilogue(scope)
            # Only some, because what is dead after a loop decides how its lanes are masked.
            results = [cast(n.text, n.type, "i32") for n in scope.names[3:] if self.chance(0.7)]
            results += ["w.x", "w.y", "w.z", *(f"i32({table.text}[1])" for table in scope.scratch)]
            for result in results:
                self.emit(f"{scope.outputs[0].text} = {scope.outputs[0].text} * 31 + {result}")
        return "\n".join(self.lines) + "\n"

    def epilogue(self, scope):
        pass

    def prologue(self, rank, other):
        here = "i" if rank == 1 else "i, j"
        self.emit(f"{here} = index()")
        scope = Scope(
            names=(
                Name("n", uniform=True, near=True),
                Name("p", uniform=True),
                Name("q", other, uniform=True),
                *(Name(axis, near=True) for axis in "ij"[:rank]),
            ),
            tables=(
                A,
                A,
                Table("b", other, ("len(b)",), uniform=True),
                Table("c", "i32", ("c.shape[0]", "c.shape[1]"), uniform=True),
            ),
            outputs=(Name(f"out[{here}]"), *(Name(f"rows[{here}, {k}]", other) for k in (0, 1))),
            tallies=((self.pick("add", "xor", "max"), Table("tally", "i32", ("len(tally)",))),),
            returns="",
        )
        for _ in range(self.random.randint(2, 4)):
            near, uniform = self.chance(0.3), self.chance(0.3)
            name = Name(self.fresh("v"), "i32" if near else self.any_type(), uniform, True, near)
            source = scope.uniform if uniform or self.chance(0.4) else scope
            self.emit(
                f"{name.text} = {self.near(source) if near else self.leaf(source, name.type)}"
            )
            scope = scope.plus(name)
        self.emit(f"total = {self.leaf(scope, 'i32')}")
        self.emit(f"w = ivec3({', '.join(self.leaf(scope, 'i32') for _ in range(3))})")
        if self.chance(0.4):
            size = self.pick(2, 5, 8, 40)
            table = Table("mine", self.any_type(), (str(size),))
            self.emit(f"mine = local({table.type}, {size})")
            scope = replace(scope, tables=(*scope.tables, table), scratch=(table,))
        return replace(scope.plus(Name("total", assignable=True)), vectors=("w",))


class GroupKernels(Kernels):
    """Shared memory is written only between two barriers, where no other thread reads it."""

    group = ()

    def prologue(self, rank, other):
        scope = super().prologue(rank, other)
        size = math.prod(self.group)
        if rank == 1:
            self.emit("t = local_index()", "g = group_index()")
        else:
            self.emit("ti, tj = local_index()", f"t = ti * {self.group[1]} + tj")
            self.emit("g = group_index()[0] + group_index()[1]")
        self.shared = [Table("s", "i32", (str(size),)), Table("r", self.any_type(), (str(size),))]
        for table in self.shared:
            self.emit(f"{table.text} = shared({table.type}, {size})")
            self.emit(f"{table.text}[t] = {self.leaf(scope, table.type)}")
        self.emit("barrier()")
        scope = scope.plus(Name("g", uniform=True, near=True), Name("t", near=True))
        return replace(scope, tables=(*scope.tables, *self.shared * 2), together=True)

    def kinds(self, scope):
        extra = {self.exchange: 9, self.tree: 1} if scope.together else {}
        return super().kinds(scope) | extra

    def steering(self, scope):
        if not scope.together:
            return super().steering(scope)
        self.budget -= 1
        if self.chance(0.6):
            return scope.uniform, scope
        return scope, self.apart(scope)

    def apart(self, scope):
        """The scope in which threads go their own ways, and so may not change what steers all."""
        names = tuple(replace(n, assignable=n.assignable and not n.uniform) for n in scope.names)
        return replace(scope, names=names, together=False, jumps=(), returns=None)

    def exchange(self, scope):
        table, size = self.pick(*self.shared), math.prod(self.group)
        inner = replace(self.apart(scope), tables=tuple(t for t in scope.tables if t != table))
        self.emit("barrier()")
        if table.type == "i32" and self.chance(0.25):
            inner = replace(inner, tallies=((self.pick("add", "xor", "max"), table),))
            self.atomic(inner)
        else:
            own = self.pick(
                "t", "t", f"{size - 1} - t", f"(t + {self.near(scope.uniform)} % 5) % {size}"
            )
            slot = self.fresh("own")
            self.emit(f"{slot} = {own}")
            inner = replace(inner, outputs=(Name(f"{table.text}[{slot}]", table.type),))
            self.output(inner)
        if self.chance(0.4):
            self.block(inner, 1)
        self.emit("barrier()")
        self.emit(f"total += i32({table.text}[(t + {self.pick(1, 3, 17)}) % {size}])")

    def tree(self, scope):
        k, size = self.fresh("k"), math.prod(self.group)
        self.emit("barrier()", f"{k} = i32({size // 2})")
        with self.under(f"while {k} > 0"):
            self.emit_if(f"t < {k}", f"s[t] += s[t + {k}]")
            self.emit("barrier()", f"{k} //= 2")
        self.emit("total += s[0]")


class ProbeKernels(Kernels):
    """One index is unguarded, and its array is then cut to fit exactly, or to miss by one.

    Among other faults, a check that was wrongly removed would seldom be noticed.
    """

    more_parameters = ", shift: i32, edge: Array[i32]"
    budgets = (1, 2, 3)
    probed = False

    def kinds(self, scope):
        wanted = scope.outputs and not self.probed and self.indent > 1
        return super().kinds(scope) | {self.probe: 20 if wanted else 0}

    def epilogue(self, scope):
        if not self.probed:
            self.probe(scope)

    def probe(self, scope):
        self.probed = True
        near = [name for name in scope.names if name.near]
        simple = replace(scope, names=tuple(near), vectors=(), helpers=())
        x = self.pick(near[-1].text, self.near(scope), self.number(simple, "i32", 2))
        limit = self.pick(self.near(scope), self.random.randint(0, 9))
        guard = self.pick(None, f"{x} {self.pick(*COMPARISONS)} {limit}")
        self.emit_if(guard, f"total += edge[{x} + shift]")


def _at_the_edges(source, launch):
    """The launch with an `edge` that just fits, then one too short at either end."""

    def sized(shift, length):
        more = {"shift": np.int32(shift), "edge": np.ones(length, np.int32)}
        return Launch(launch.grid, launch.arguments | more)

    roomy = sized(1000, 2000)
    try:
        outcome = plain.run(source, roomy.grid, None, roomy.arguments)
    except plain.TooLongError:
        return []
    used = outcome.positions["edge"]
    if outcome.faults or not used:
        return [roomy]
    shift, length = 1000 - min(used), max(used) - min(used) + 1
    return [sized(shift, length), sized(shift, length - 1), sized(shift - 1, length)]


def generate(seed):
    random = Random(seed)
    rare = random.choice([(), (), (), ("i8", "u8"), ("i16", "u16", "u8"), ("i64", "u64")])
    types = ("i32", "i32", "i32", "u32", *rare)
    rank, other = random.choice((1, 1, 2)), random.choice(rare or ("u32",))
    risk = random.choice((0, 0.05, 0.1, 0.2, 0.3))
    family = (Kernels, ProbeKernels, Kernels, GroupKernels)[seed % 4]
    writer = family(random, types, 0 if family is ProbeKernels else risk)
    group = None
    if family is GroupKernels:
        groups = (
            [(4,), (16,), (24,), (40,), (64,)] if rank == 1 else [(2, 16), (4, 4), (3, 5), (5, 8)]
        )
        group = writer.group = random.choice(groups)
    source = writer.kernel(rank, other)
    launches = [_launch(random, rank, group, other) for _ in range(LAUNCHES)]
    if family is ProbeKernels:
        launches = [each for launch in launches[:2] for each in _at_the_edges(source, launch)]
    return Program(source, group, launches)


def _launch(random, rank, group, other):
    if group:
        grid = tuple(size * random.choice((1, 1, 2)) for size in group)
    elif rank == 1:
        grid = (random.choice((1, 3, 8, 16, 17, 31, 33, 50, 70)),)
    else:
        grid = (random.choice((1, 2, 3, 5)), random.choice((1, 3, 7, 16, 19)))

    def numbers(type_, *shape):
        edges, low = edge_values(type_), max(TYPES[type_].low, -3)
        values = [
            random.choice(edges) if random.random() < 0.2 else random.randint(low, 20)
            for _ in range(math.prod(shape))
        ]
        return np.array(values, f"{type_[0]}{TYPES[type_].bits // 8}").reshape(shape)

    def extent(n):
        return max(1, random.choice((n, n, n, n + 1, n - 1, 2 * n + 4, 8, 1)))

    arguments = {
        "n": np.int32(random.choice((0, 1, 2, 3, 5, -1, grid[-1], grid[-1] - 1))),
        "p": numbers("i32")[()],
        "q": numbers(other)[()],
        "a": numbers("i32", extent(grid[-1])),
        "b": numbers(other, extent(grid[0])),
        "c": numbers("i32", min(extent(grid[0]), 9), extent(grid[-1])),
        "tally": numbers("i32", random.choice((1, 4, 9))),
        # Larger than the grid at times, to show a store by a lane beyond its edge.
        "out": numbers("i32", *(n + random.choice((0, 0, 3)) for n in grid)),
        "rows": numbers(other, *grid, 2),
    }
    return Launch(grid, arguments)
