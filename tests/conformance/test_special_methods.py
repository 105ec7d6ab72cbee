"""A struct's special methods mean in a kernel what they mean in Python."""

import numpy as np
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, i32
from kernelbook.lang import index
from tests.conformance.launching import runs
from tests.conformance.support import ints


@kb.struct
class Line:
    slope: i32
    offset: i32

    @classmethod
    def level(cls, offset):
        return cls(0, offset)

    def __call__(self, x):
        return self.slope * x + self.offset

    def __getitem__(self, power):
        return self.slope if power else self.offset

    def __neg__(self):
        return Line(-self.slope, -self.offset)

    def __add__(self, n):
        return Line(self.slope, self.offset + n)

    def __iadd__(self, n):
        self.slope += n  # Unlike `+`, to show which of them ran.
        return self

    def __rsub__(self, n):
        return -self + n

    def __mod__(self, n):
        return Line(self.slope % n, self.offset % n)

    def __eq__(self, other):
        return self.slope == other.slope

    def __lt__(self, other):
        return self.slope < other.slope


def results(n):
    a, b = Line(n, 5), Line(2, n)
    b += n % 2
    b %= 3
    return a(3), b(3), a[n % 2], (7 - a)(1), Line.level(n)(9), a == b, a != b, a < b, a > b


def test_operators_calls_and_indexing(backend):
    @kb.kernel
    def apply(out: Array[i32, 2]):
        for k, value in enumerate(results(index())):
            out[index(), k] = value

    for (out,) in runs(apply, 6, ints(6, 9)):
        assert_array_equal(out, np.array([results(n) for n in range(6)]))
