"""A pytest plugin that makes `cpu` as careless of NaN and infinity as Metal's fast math may be.

`KERNELBOOK_TEST_FAST_MATH` says how:

- `flags` puts all of LLVM's fast-math flags on each operation, and lets it do what it will.
- `spite` does at run time what those flags allow. Arithmetic that takes or gives such a number
  gives rubbish, and a comparison with one gives the wrong answer.

As in WGSL, `isnan` and `isinf` test bits, and `sin` and the like are the system's own.
"""

import dataclasses
import os

from kernelbook.backends import _registry
from kernelbook.backends.cpu import _backend
from kernelbook.codegen.llvm import _module, _operations
from kernelbook.codegen.llvm._writer import constant, filled

MODE = os.environ["KERNELBOOK_TEST_FAST_MATH"]
METAL = _registry.generator("metal").target
RUBBISH = 0.375
_COMPARISONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
_usual_operation, _usual_routine = _operations._float_operation, _module._routine


def _against_infinity(w, relation, scalar, value):
    bits = w.cast("bitcast", value, f"i{scalar.bits}")
    size = w.binary("and", bits, 2 ** (scalar.bits - 1) - 1)
    return w.compare(f"icmp {relation}", size, {32: 0xFF << 23, 64: 0x7FF << 52}[scalar.bits])


def _any_is_odd(w, scalar, values):
    odd = _against_infinity(w, "uge", scalar, values[0])
    for value in values[1:]:
        odd = w.binary("or", odd, _against_infinity(w, "uge", scalar, value))
    return odd


def _operation(w, op, scalar, args, flags):
    if flags == _operations.EXACT or op == "copysign":
        return _usual_operation(w, op, scalar, args, flags)
    if op in ("isnan", "isinf"):
        return _against_infinity(w, "ugt" if op == "isnan" else "eq", scalar, args[0])
    if MODE == "flags":
        if op in _COMPARISONS:
            return w.compare(f"fcmp fast {_COMPARISONS[op]}", *args)
        return _usual_operation(w, op, scalar, args, "fast")
    result = _usual_operation(w, op, scalar, args, flags)
    if op in _COMPARISONS:
        return w.binary("xor", result, _any_is_odd(w, scalar, args))
    rubbish = filled(result.type, constant(scalar, RUBBISH).name)
    return w.select(_any_is_odd(w, scalar, [*args, result]), rubbish, result)


def _routine(w, routine, inline):
    is_ours = routine.name.removeprefix("fast_").rpartition("_")[0] in METAL.library_ops
    _module.EXACT = _operations.STRICT if is_ours else _operations.EXACT
    return _usual_routine(w, routine, inline)


_operations._float_operation, _module._routine = _operation, _routine
_backend._Generator.target = dataclasses.replace(
    _backend._Generator.target, assumes_finite=METAL.assumes_finite
)
os.environ["KERNELBOOK_EMBREE"] = "0"
