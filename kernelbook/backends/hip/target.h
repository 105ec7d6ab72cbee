// The parts of the front end's headers that depend on the GPU. `_llvm.py` reads the comments in asm.
extern "C" {
__constant__ struct __kb_Notes { volatile unsigned* latest; unsigned first; } __kb_notes;
}

namespace __kb {
template <long long N> __device__ __forceinline__ void say() { asm volatile("; __kb %0" ::"n"(N)); }

// The note is in the host's memory, where it can still be read after a fault.
// Asking for y or z here would make every kernel seem to use them.
__device__ __forceinline__ void note_start(unsigned number) {
    if (__builtin_expect((blockIdx.x | threadIdx.x) == 0, 0))
        *__kb_notes.latest = __kb_notes.first + number;
}

// A lane cannot end without its wave.
__device__ __forceinline__ void end_thread() { __builtin_amdgcn_endpgm(); }
}

namespace cooperative_groups {
__device__ __forceinline__ grid_group __kb_this_grid() {
    asm volatile("; __kb_grid");
    return this_grid();
}
}
#define this_grid __kb_this_grid
