"""The device functions that generated CUDA C++ calls."""

from __future__ import annotations

from string import Template
from typing import NamedTuple

from kernelbook.ir import _mailbox as mailbox

BITS = """
template <class To, class From> __device__ __forceinline__ To kb_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}"""
HALF = """
__device__ __forceinline__ float kb_from_half(unsigned short h) {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h));
    return f;
}
__device__ __forceinline__ unsigned short kb_to_half(float f) {
    unsigned short h;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f));
    return h;
}"""
# In assembly, so that nothing is narrowed to 16-bit instructions, where -(-32768) is 32768.
SIGNED = """
template <int Bits> __device__ __forceinline__ int kb_signed(unsigned bits) {
    int value;
    asm("bfe.s32 %0, %1, 0, %2;" : "=r"(value) : "r"(bits), "n"(Bits));
    return value;
}"""
CLAIM = f"""
__device__ __forceinline__ bool kb_claim(
    unsigned* mailbox, unsigned ticket, unsigned site, int i, int j, int k
) {{
    volatile unsigned* words = mailbox;
    if (words[{mailbox.ABANDONED}] == ticket) return false;
    words[{mailbox.ABANDONED}] = ticket;
    if (atomicExch(mailbox + {mailbox.FAULTED}, 1u)) return false;
    words += {mailbox.FAULT};
    words[0] = ticket, words[1] = site, words[2] = i, words[3] = j, words[4] = k;
    return true;
}}"""
# With `||`, the time that NVRTC takes grows with the cube of the number of loops.
STOPPED = f"""
__device__ __forceinline__ bool kb_stopped(volatile unsigned* mailbox, unsigned ticket) {{
    return (mailbox[{mailbox.STOP}] != 0) | (mailbox[{mailbox.ABANDONED}] == ticket);
}}"""
UPDATE = """
template <class Bits, class T, class F> __device__ T kb_update(T* place, F change) {
    Bits seen = *(volatile Bits*)place, expected;
    do {
        expected = seen;
        seen = atomicCAS((Bits*)place, expected, kb_bits<Bits>(change(kb_bits<T>(expected))));
    } while (seen != expected);
    return kb_bits<T>(seen);
}"""
LANES = Template("""
__device__ __forceinline__ int kb_lane() { return threadIdx.x & $last_lane; }
template <class T, class F>
__device__ __forceinline__ T kb_reduce($Mask active, T v, F combine) {
    if (active == $all) {
        for (int step = $half; step; step >>= 1) v = combine(v, ${_}shfl_xor_sync($all, v, step));
        return v;
    }
    T total = ${_}shfl_sync(active, v, $ffs(active) - 1);
    for ($Mask rest = active & (active - 1); rest; rest &= rest - 1)
        total = combine(total, ${_}shfl_sync(active, v, $ffs(rest) - 1));
    return total;
}
template <class T> __device__ __forceinline__ T kb_scan($Mask active, T v) {
    if (active == $all) {
        for (int step = 1; step < $size; step <<= 1) {
            T before = ${_}shfl_up_sync($all, v, step);
            if (kb_lane() >= step) v += before;
        }
        return v;
    }
    T total = 0;
    for ($Mask rest = active; rest; rest &= rest - 1) {
        T other = ${_}shfl_sync(active, v, $ffs(rest) - 1);
        if ($ffs(rest) - 1 <= kb_lane()) total += other;
    }
    return total;
}""")


class Lanes(NamedTuple):
    """How a dialect spells what `LANES` needs."""

    size: str = "32"
    half: str = "16"
    last_lane: str = "31"
    Mask: str = "unsigned"
    all: str = "~0u"
    ffs: str = "__ffs"
    prefix: str = "__"
    """Of `activemask`, `shfl_sync` and their like."""
