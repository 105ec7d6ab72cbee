"""The cpu backend for Arm: its processors, its generator, and what its objects need."""

import struct

import llvmlite.binding as llvm

from kernelbook.backends import _jit
from kernelbook.backends.cpu import _backend
from kernelbook.codegen.llvm._machine import NARROW

APPLE = _jit.arm_processor("arm64-apple-darwin", "apple-m1")
LINUX = _jit.arm_processor("aarch64-unknown-linux-gnu", "generic")
_LIBC = {"memcpy", "memmove", "memset"}
_LIBSYSTEM = _LIBC | {"bzero", "memset_pattern16"}


def generator(test):
    # The random programs are long, and the rest of the suite has the same statements.
    return None if test.startswith("tests/property/") else _backend._Generator(NARROW)


def _name(code, at):
    return code[at : code.index(0, at)].decode()


def _undefined_in_elf(code):
    assert struct.unpack_from("<4s14xH", code) == (b"\x7fELF", 183)  # EM_AARCH64
    start, size, count = struct.unpack_from("<Q10xHH", code, 40)
    sections = [struct.unpack_from("<4xI16xQQI", code, start + n * size) for n in range(count)]
    ((_, at, length, strings),) = (section for section in sections if section[0] == 2)  # SYMTAB
    symbols = struct.iter_unpack("<I2xH16x", code[at : at + length])
    return {_name(code, sections[strings][1] + name) for name, home in symbols if name and not home}


def _undefined_in_mach_o(code):
    assert struct.unpack_from("<II", code) == (0xFEEDFACF, 0x100000C)  # CPU_TYPE_ARM64
    command = 32
    while struct.unpack_from("<I", code, command) != (2,):  # LC_SYMTAB
        command += struct.unpack_from("<I", code, command + 4)[0]
    at, count, strings = struct.unpack_from("<III", code, command + 8)
    symbols = struct.iter_unpack("<IB11x", code[at : at + 16 * count])
    return {_name(code, strings + name)[1:] for name, kind in symbols if not kind & 0xE}


def needs(text, processor):
    """Compiles as the backend would, and gives the symbols wanted from beyond the C library.

    The JIT links no compiler-rt, libgcc or libm, and ends the process if it misses a symbol.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = _jit._object_code(text, processor)
    if "apple" in processor.triple:
        return _undefined_in_mach_o(code) - _LIBSYSTEM
    return _undefined_in_elf(code) - _LIBC
