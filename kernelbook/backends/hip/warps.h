// CUDA's warps, which have 32 lanes wherever they run. A wave of 64 is two of them.
namespace __kb {
#define __KB_WARP __device__ __forceinline__
__KB_WARP unsigned ballot(unsigned mask, int vote) {
    return (unsigned)(__ballot(vote) >> (__lane_id() & 32)) & mask;
}
__KB_WARP int any(unsigned mask, int vote) { return ballot(mask, vote) != 0; }
__KB_WARP int all(unsigned mask, int vote) { return ballot(mask, !vote) == 0; }

// The lanes are in step already, so this only orders their accesses to memory.
__KB_WARP void syncwarp(unsigned = 0) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

#define __KB_SHUFFLE(name)                                                             \
    template <class T> __KB_WARP T name(unsigned, T value, int lane, int width = 32) { \
        return __##name(value, lane, width);                                           \
    }
__KB_SHUFFLE(shfl) __KB_SHUFFLE(shfl_up) __KB_SHUFFLE(shfl_down) __KB_SHUFFLE(shfl_xor)
}

// Macros, as later versions of ROCm have functions of these names that take masks of 64 bits.
static constexpr int __kb_warpSize = 32;
#define warpSize __kb_warpSize
#define __ballot_sync __kb::ballot
#define __any_sync __kb::any
#define __all_sync __kb::all
#define __activemask() __kb::ballot(~0u, 1)
#define __syncwarp __kb::syncwarp
#define __shfl_sync __kb::shfl
#define __shfl_up_sync __kb::shfl_up
#define __shfl_down_sync __kb::shfl_down
#define __shfl_xor_sync __kb::shfl_xor
#define __grid_constant__
