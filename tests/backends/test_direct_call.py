"""The native path of a CUDA launch, against `struct`, with a callback in place of the driver."""

import ctypes
import gc
import math
import struct
import sys

import numpy as np
import pytest

from kernelbook.backends.cudalike._direct_call import direct_call
from kernelbook.ir._types import F32, F64, I32, I64, U32, U64

FORMATS = {I32: "i", U32: "I", I64: "q", U64: "Q", F32: "f", F64: "d"}
VALUES = [
    0, -1, True, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32 - 1, 2**32, 2**63 - 1, 2**63,
    -(2**63), 2**64, 10**400, 0.1, -1.0, 3.4e38, 3.5e38, math.inf, math.nan, np.int8(-3),
    np.float32(1.5), np.uint64(7), "1", None,
]  # fmt: skip


class Call:
    def __init__(self, scalar, status=0):
        self.block, self.direct, self.fallen_back = ctypes.create_string_buffer(24), [], []

        def driver(*addresses):
            self.direct.append(addresses)
            return status

        self.function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(driver)
        self.streams = ctypes.c_void_p(7), ctypes.c_void_p()
        fields, start = [(0, U32), (8, scalar)], ctypes.addressof(self.block)
        self.run = direct_call(
            self.function,
            (1, 2, 0, 4),
            start,
            tuple(map(ctypes.addressof, self.streams)),
            fields,
            lambda *values: self.fallen_back.append(values),
        )
        gc.collect(0)


@pytest.mark.parametrize("scalar", FORMATS)
def test_a_value_is_packed_as_struct_does_or_falls_back(scalar):
    direct = []
    for value in VALUES:
        call = Call(scalar)
        assert call.run(9, value) is None
        if call.direct:
            assert call.direct == [(1, 2, None, 4)] and not call.fallen_back
            assert call.block.raw == struct.pack(f"=I4x{FORMATS[scalar]}", 9, value).ljust(
                24, b"\0"
            )
            direct.append(value)
        else:
            assert call.fallen_back == [(9, value)]
    assert {0, 1, 7, 2**31 - 1} <= set(direct)


def test_a_failure_or_a_wrong_count_falls_back():
    call = Call(I32, status=201)
    call.run(1, 2)
    call.run(1)
    assert len(call.direct) == 1 and call.fallen_back == [(1, 2), (1,)]


def test_it_keeps_no_reference():
    call, value = Call(I32), int("123456")
    before = sys.getrefcount(value)
    call.run(1, value)
    assert sys.getrefcount(value) == before
