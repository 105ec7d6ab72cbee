"""HIP C++: the CUDA printer without PTX. One text serves waves of 32 and of 64 lanes."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._cuda import CudaPrinter
from kernelbook.codegen._cuda_functions import Lanes
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._nodes import Subgroup
from kernelbook.ir._program import Program

_HALF = """
__device__ __forceinline__ float kb_from_half(unsigned short h) {
    return (float)__builtin_bit_cast(_Float16, h);
}
__device__ __forceinline__ unsigned short kb_to_half(float f) {
    return __builtin_bit_cast(unsigned short, (_Float16)f);
}"""
_SIGNED = """
template <int Bits> __device__ __forceinline__ int kb_signed(unsigned bits) {
    return (int)(bits << (32 - Bits)) >> (32 - Bits);
}"""
# A wave's lanes are always in step, so these need no mask; ROCm 6 hides its own that take one.
_WAVES = """
typedef unsigned long long kb_Mask;
__device__ __forceinline__ kb_Mask kb_all() { return ~0ull >> (64 - (int)warpSize); }
__device__ __forceinline__ kb_Mask kb_ballot(bool vote) { return __ballot(vote) & kb_all(); }
__device__ __forceinline__ kb_Mask kb_activemask() { return kb_ballot(true); }
__device__ __forceinline__ bool kb_any_sync(kb_Mask, bool vote) { return kb_ballot(vote); }
__device__ __forceinline__ bool kb_all_sync(kb_Mask, bool vote) { return !kb_ballot(!vote); }
template <class T> __device__ __forceinline__ T kb_shfl_sync(kb_Mask, T v, int lane) {
    return __shfl(v, lane);
}
template <class T> __device__ __forceinline__ T kb_shfl_up_sync(kb_Mask, T v, int step) {
    return __shfl_up(v, step);
}
template <class T> __device__ __forceinline__ T kb_shfl_xor_sync(kb_Mask, T v, int step) {
    return __shfl_xor(v, step);
}"""


@collecting_rarely()
def emit_hip(program: Program, group: Sequence[int], block: ArgumentBlock) -> str:
    return _Hip(program, group, block).module()


class _Hip(CudaPrinter):
    BITS = CudaPrinter.BITS.replace("memcpy", "__builtin_memcpy")
    HALF, SIGNED = _HALF, _SIGNED
    LANES = Lanes(
        size="(int)warpSize",
        half="warpSize / 2",
        last_lane="(warpSize - 1)",
        Mask="kb_Mask",
        all="kb_all()",
        ffs="(int)__ffsll",
        prefix="kb_",
    )

    def launch_bounds(self, threads: int) -> str:
        return str(threads)  # HIP's second number counts waves on a SIMD, not groups.

    def reconverge(self, statement: Subgroup) -> None:
        """A wave does that by itself."""

    def ballot(self, vote: str, word: str) -> str:
        return f"({word} < 2 ? (unsigned)(kb_ballot({vote}) >> 32 * ({word} & 1)) : 0u)"

    def subgroup(self, statement: Subgroup, args: list[str]) -> str:
        self.helper(_WAVES)
        return super().subgroup(statement, args)
