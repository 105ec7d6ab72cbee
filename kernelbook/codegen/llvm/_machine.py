"""What the emitter has to know about a processor."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    lanes: int
    mask_registers: bool = False
    """Masked loads, stores, gathers and scatters of any width are single instructions."""
    masked_words: bool = False
    """Masked loads and stores exist for 32 and 64 bits, but are slower than plain ones."""
    slow_denormals: bool = False
    """Unless MXCSR says to flush them, Intel's take over 100 cycles for each."""
    prefetch_bytes: int = 2048
    """How far ahead of consecutive lanes memory is asked for."""


AVX512 = Machine(16, mask_registers=True, slow_denormals=True)
AVX2 = Machine(16, masked_words=True, slow_denormals=True, prefetch_bytes=1024)
"""Two registers a value, which hides the latency of dependent operations."""
NARROW = Machine(8)
"""NEON and SSE, likewise with two registers a value."""
