"""Runs a kernel's text as plain Python, on integers that wrap. It uses nothing of kernelbook."""

import builtins
import itertools
import operator
from collections import defaultdict
from typing import NamedTuple

import numpy as np

MOST_STEPS = 6000
"""Integer operations in one thread, which keeps its loops far below any driver's limit."""


class TooLongError(Exception):
    pass


class Int:
    __slots__ = ("value",)
    steps = 0

    def __init__(self, value):
        Int.steps += 1
        if Int.steps > MOST_STEPS:
            raise TooLongError
        self.value = (int(value) - self.low) % (1 << self.bits) + self.low

    def __index__(self):
        return self.value

    def __bool__(self):
        return self.value != 0

    def __neg__(self):
        return type(self)(-self.value)

    def __invert__(self):
        return type(self)(~self.value)

    def __abs__(self):
        return type(self)(abs(self.value))

    def __lshift__(self, count):
        return type(self)(self.value << self._drained(int(count)))

    def __rshift__(self, count):
        return type(self)(self.value >> self._drained(int(count)))

    def _drained(self, count):
        return count if 0 <= count < self.bits else self.bits


def _widest(*numbers):
    return builtins.max((type(n) for n in numbers if isinstance(n, Int)), key=lambda t: t.bits)


def _define_operators():
    for name in ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "pow"):
        op = getattr(operator, f"__{name}__")
        setattr(Int, f"__{name}__", lambda a, b, op=op: _widest(a, b)(op(a.value, int(b))))
        setattr(Int, f"__r{name}__", lambda a, b, op=op: type(a)(op(b, a.value)))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        op = getattr(operator, name)
        setattr(Int, f"__{name}__", lambda a, b, op=op: op(a.value, int(b)))


_define_operators()
TYPES = {
    f"{kind}{bits}": type(
        f"{kind}{bits}",
        (Int,),
        {"__slots__": (), "bits": bits, "low": low, "high": low + (1 << bits) - 1},
    )
    for bits in (8, 16, 32, 64)
    for kind, low in (("i", -(1 << bits - 1)), ("u", 0))
}
i32 = TYPES["i32"]


class Array:
    def __init__(self, element, shape, items):
        self.element, self.extents, self.items = element, shape, items
        self.positions = set()

    def __class_getitem__(cls, _):
        return cls

    @property
    def shape(self):
        return tuple(map(i32, self.extents))

    def _position(self, key):
        position = 0
        for index, extent in zip(key if type(key) is tuple else (key,), self.extents, strict=True):
            # Only a literal, which alone is a Python int here, counts from the end.
            index = index + extent if type(index) is int and index < 0 else int(index)
            if not 0 <= index < extent:
                raise IndexError
            position = position * extent + index
        self.positions.add(position)
        return position

    def __getitem__(self, key):
        return self.element(self.items[self._position(key)])

    def __setitem__(self, key, value):
        self.items[self._position(key)] = self.element(value).value


def _component(number):
    return property(lambda v: v[number], lambda v, value: v.__setitem__(number, value))


class Vector(Array):
    x, y, z = map(_component, range(3))

    def __init__(self, *components):
        super().__init__(i32, (3,), [int(component) for component in components])

    def __iadd__(self, other):
        for number in range(3):
            self[number] += other[number]
        return self


def _range(*bounds):
    ends = [end for end in bounds[:2] if isinstance(end, Int) and end.bits >= 32]
    return map(_widest(*ends) if ends else i32, range(*map(int, bounds)))


def _atomic(function):
    def update(array, index, value):
        array[index] = function(array[index], value)

    return update


def _per_axis(numbers):
    return i32(numbers[0]) if len(numbers) == 1 else tuple(map(i32, numbers))


def _choice(function):
    return lambda *numbers: _widest(*numbers)(function(map(int, numbers)))


_BUILTINS = {
    **TYPES,
    "Array": Array,
    "ivec3": Vector,
    "range": _range,
    "len": lambda array: array.shape[0],
    "min": _choice(min),
    "max": _choice(max),
    "local": lambda element, size: Array(element, (size,), [0] * size),
    "atomic_add": _atomic(operator.add),
    "atomic_xor": _atomic(operator.xor),
    "atomic_max": _atomic(max),
}


class Outcome(NamedTuple):
    faults: set[type]
    arrays: dict[str, np.ndarray]
    positions: dict[str, set[int]]
    """The elements of each array that were touched."""


def run(source, grid, group, arguments):
    """Runs every thread of the function `kernel`, even after a fault, to see that they all end."""
    namespace = dict(_BUILTINS)
    # Each thread is a generator, and those of a group take turns from barrier to barrier.
    exec(source.replace("barrier()", "yield") + "    yield\n", namespace)
    Int.steps = 0
    values = {name: _converted(value) for name, value in arguments.items()}
    sizes = group or (1,) * len(grid)
    faults = set()
    for block in np.ndindex(*(n // size for n, size in zip(grid, sizes, strict=True))):
        memory = {}
        threads = {local: namespace["kernel"](**values) for local in np.ndindex(*sizes)}
        steps = defaultdict(int)
        while threads:
            for local, thread in list(threads.items()):
                namespace.update(_thread_builtins(grid, sizes, block, local, memory))
                Int.steps = steps[local]
                try:
                    next(thread)
                except StopIteration:
                    del threads[local]
                except (IndexError, ZeroDivisionError, ValueError) as fault:
                    faults.add(type(fault))
                    del threads[local]
                steps[local] = Int.steps
    arrays = {
        name: np.array(values[name].items, value.dtype).reshape(value.shape)
        for name, value in arguments.items()
        if isinstance(value, np.ndarray)
    }
    return Outcome(faults, arrays, {name: values[name].positions for name in arrays})


def _converted(value):
    element = TYPES[f"{value.dtype.kind}{8 * value.dtype.itemsize}"]
    if isinstance(value, np.ndarray):
        return Array(element, value.shape, value.ravel().tolist())
    return element(value)


def _thread_builtins(grid, sizes, block, local, memory):
    thread = [b * size + t for b, size, t in zip(block, sizes, local, strict=True)]
    allocations = itertools.count()

    def shared(element, size):
        return memory.setdefault(next(allocations), Array(element, (size,), [None] * size))

    return {
        "index": lambda: _per_axis(thread),
        "grid_shape": lambda: _per_axis(grid),
        "local_index": lambda: _per_axis(local),
        "group_index": lambda: _per_axis(block),
        "shared": shared,
    }
