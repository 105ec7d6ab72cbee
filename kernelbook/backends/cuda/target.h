// The parts of the front end's headers that only PTX can express.
extern "C" {
__constant__ struct __kb_Notes { volatile unsigned* latest; unsigned first; } __kb_notes;
}

namespace __kb {
template <long long N> __device__ __forceinline__ void say() { asm volatile("// __kb %0" ::"n"(N)); }

// The note is in the host's memory, where it can still be read after a fault.
// Only the first groups pay for more than one comparison.
__device__ __forceinline__ void note_start(unsigned number) {
    if (__builtin_expect(blockIdx.x == 0, 0)) {
        unsigned others;
        asm volatile(
            "{ .reg .b32 n; mov.u32 %0, %%tid.x; mov.u32 n, %%tid.y; or.b32 %0, %0, n; "
            "mov.u32 n, %%tid.z; or.b32 %0, %0, n; mov.u32 n, %%ctaid.y; or.b32 %0, %0, n; "
            "mov.u32 n, %%ctaid.z; or.b32 %0, %0, n; } // __kb note"
            : "=r"(others));
        if (!others)
            asm volatile("st.volatile.global.u32 [%0], %1;" ::"l"(__kb_notes.latest),
                         "r"(__kb_notes.first + number));
    }
}

__device__ __forceinline__ void end_thread() { asm volatile("exit;"); }
}
