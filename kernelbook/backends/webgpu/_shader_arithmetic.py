"""Finds the integer arithmetic in a shader to which naga gives a meaning other than WGSL's."""

from __future__ import annotations

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.frontends._translation import Options
from kernelbook.frontends.wgsl._interface import Setup
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._translate import translate
from kernelbook.ir._nodes import Const, Let
from kernelbook.ir._types import I64, U64

_SIGNS_ON_VULKAN = frozenset(("%", "%=", "i64", "u64"))
_SIGNS_ON_GL = frozenset(("%", "%=", "/", "/="))
_DIVISIONS = ("quot", "rem", "floordiv", "mod")


def is_misread(shader: Shader, setup: Setup, faults: Faults) -> bool:
    signs = _SIGNS_ON_VULKAN if faults.is_vulkan else _SIGNS_ON_GL if faults.is_gl else frozenset()
    if signs.isdisjoint(shader.module.tokens.texts):
        return False
    try:
        program = translate(shader, setup, 3, Options()).program
    except (CompileError, Unsupported):
        return False
    return any(isinstance(each, Let) and _is_misread(each, faults) for each in program.statements)


def _is_misread(let: Let, faults: Faults) -> bool:
    if faults.is_gl:
        # Nothing guards against a divisor of zero there.
        return let.op == "rem" or (let.op in _DIVISIONS and not isinstance(let.args[1], Const))
    if let.op == "rem":
        # Vulkan leaves negative operands to the driver, and NVIDIA's takes them for unsigned.
        return not faults.is_llvmpipe
    # It widens by the sign of the result, and does not mask a shift's count, which is cast too.
    return let.op == "cast" and let.result.type in (I64, U64)
