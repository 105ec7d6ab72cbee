"""A program that compiles one kernel, for a process of its own: a broken hipRTC ends its caller.

It takes the paths of comgr and hipRTC, and an option that names the architecture.
"""

import ctypes
import sys


def main(comgr: str, hiprtc: str, option: str) -> int:
    _, rtc = ctypes.CDLL(comgr), ctypes.CDLL(hiprtc)
    program, source = ctypes.c_void_p(), b"__global__ void k(float* a) { *a = sinf(*a); }"
    rtc.hiprtcCreateProgram(ctypes.byref(program), source, b"trial.hip", 0, None, None)
    status = rtc.hiprtcCompileProgram(program, 1, ctypes.byref(ctypes.c_char_p(option.encode())))
    size = ctypes.c_size_t()
    rtc.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    rtc.hiprtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value + 1))
    sys.stderr.buffer.write(log.value)
    return int(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
