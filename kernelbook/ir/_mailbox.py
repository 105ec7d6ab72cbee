"""The layout of a mailbox: the device memory through which kernels talk to their launcher.

It is an array of u32. Each Python thread has its own on each device.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Number, Value
from kernelbook.ir._ops import wrap
from kernelbook.ir._types import F32, F64, U32, U64, Scalar

FAULTED = 0
"""Set by the first thread that faults, which then owns the record at FAULT."""
STOP = 1
"""Set by the host to interrupt, and by a thread that has used up its loop budget."""
PRINTED = 2
"""Lines printed, counting those that found no room."""
ABANDONED = 3
"""The ticket of the latest launch that faulted, whose other threads may as well stop."""
FAULT = 4

# A record, of a fault or of a printed line.
TICKET, SITE, THREAD, VALUES = 0, 1, 2, 5
UNKNOWN_THREAD = 0xFFFFFFFF
RECORD_WORDS = 124
HEADER_WORDS = FAULT + RECORD_WORDS
MOST_VALUE_WORDS = RECORD_WORDS - VALUES
MOST_LINES = 1000
WORDS = HEADER_WORDS + MOST_LINES * RECORD_WORDS


def word_count(types: Sequence[Scalar]) -> int:
    return sum(2 if scalar.bits == 64 else 1 for scalar in types)


def to_words(build: Builder, values: Sequence[Value]) -> list[Value]:
    words = []
    for value in values:
        if value.type.bits == 64:
            bits = build.bitcast(value, U64)
            high = build.op("shift_right", bits, build.const(U64, 32))
            words += [build.cast(bits, U32), build.cast(high, U32)]
        elif value.type.is_float:
            words.append(build.bitcast(build.cast(value, F32), U32))
        else:
            words.append(build.cast(value, U32))
    return words


def from_words(words: Sequence[int], types: Sequence[Scalar]) -> list[Number]:
    values: list[Number] = []
    stream = iter(words)
    for scalar in types:
        bits = next(stream)
        if scalar.bits == 64:
            bits |= next(stream) << 32
        if scalar is F64:
            values.append(struct.unpack("d", struct.pack("Q", bits))[0])
        elif scalar.is_float:
            values.append(struct.unpack("f", struct.pack("I", bits))[0])
        else:
            values.append(wrap(scalar, bits))
    return values
