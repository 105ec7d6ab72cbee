"""Finds the integer arithmetic that naga gets wrong in a shader, and others to translate."""

from __future__ import annotations

import math

from kernelbook.backends._contract import Translate
from kernelbook.backends.webgpu._quirks import METAL_THREADS, Faults
from kernelbook.frontends.wgsl._interface import Setup
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.ir._nodes import Const, Let
from kernelbook.ir._types import F16, I64, U64

_SIGNS_ON_VULKAN = frozenset(("%", "%=", "i64", "u64"))
_SIGNS_ON_GL = frozenset(("%", "%=", "/", "/=", "abs", "arrayLength"))
_MOST_METAL_THREADS = 1024
_WIDE = frozenset(("i64", "u64"))
_DIVISIONS = ("quot", "rem", "floordiv", "mod")


def is_misread(
    shader: Shader, setup: Setup, translate: Translate, faults: Faults, *, has_f16: bool
) -> bool:
    # Only translated code answers the probe of a large group.
    threads = math.prod(shader.group_of(setup.entry, setup.overrides)) if faults.is_metal else 0
    is_large = METAL_THREADS < threads <= _MOST_METAL_THREADS
    # In HLSL, naga drops assignments to some matrices and gets several built-in functions wrong,
    # and FXC refuses or miscompiles much else.
    always = is_large or faults.is_dx12
    if not always and _signs(faults).isdisjoint(shader.module.tokens.texts):
        return False
    if (program := translate()) is None:
        return False
    if F16 in program.scalar_types and not has_f16:
        return False  # The translation of `pack2x16float` needs what the text does not.
    if faults.is_gl and not set(program.buffers) <= set(program.accessed):
        return True  # NVIDIA's gives no length for a buffer that is neither read nor written.
    return always or any(
        isinstance(each, Let) and _is_misread(each, faults) for each in program.statements
    )


def _signs(faults: Faults) -> frozenset[str]:
    """A text that has none of these tokens need not be translated to be judged."""
    if faults.is_vulkan:
        return _SIGNS_ON_VULKAN
    if faults.is_gl:
        return _SIGNS_ON_GL
    return _WIDE if faults.is_metal else frozenset()


def _is_misread(let: Let, faults: Faults) -> bool:
    scalar = let.result.type
    if faults.is_metal and let.op in _DIVISIONS and scalar in (I64, U64):
        return True  # Metal rejects naga's guard against a divisor of zero.
    if faults.is_gl:
        if let.op == "abs":
            return scalar.is_signed and scalar.is_integer  # See `misfolds_abs`.
        # Nothing guards against a divisor of zero there.
        return let.op == "rem" or (let.op in _DIVISIONS and not isinstance(let.args[1], Const))
    if faults.is_vulkan:
        if let.op == "rem":
            # Vulkan leaves negative operands to the driver, and NVIDIA's takes them for unsigned.
            return not faults.is_llvmpipe
        # It widens by the sign of the result, and does not mask a shift's count, which is cast too.
        return let.op == "cast" and scalar in (I64, U64)
    return False
