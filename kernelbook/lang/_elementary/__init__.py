"""The elementary functions, written in the kernel language.

They stand in for libm on the CPU, where LLVM would make one call for each lane, and for the f64
functions of WebGPU devices. Main paths have no branches; a rare case is a select, or sits behind
one `if` that is skipped when no lane takes it. Zeros, denormals, infinities and NaN follow C99.

Compile them with a fused `fma`, and with no reassociation or contraction, the fast ones too: they
depend on exact rounding errors.
"""

from collections.abc import Callable
from typing import Any

from kernelbook.lang._elementary import (
    error_function,
    exponential,
    hyperbolic,
    logarithm,
    power,
    remainder,
    trigonometric,
)

ROUTINES: dict[tuple[str, str], Callable[..., Any]] = {
    ("sin", "f32"): trigonometric.sin_f32,
    ("sin", "f64"): trigonometric.sin_f64,
    ("cos", "f32"): trigonometric.cos_f32,
    ("cos", "f64"): trigonometric.cos_f64,
    ("tan", "f32"): trigonometric.tan_f32,
    ("tan", "f64"): trigonometric.tan_f64,
    ("asin", "f32"): trigonometric.asin_f32,
    ("asin", "f64"): trigonometric.asin_f64,
    ("acos", "f32"): trigonometric.acos_f32,
    ("acos", "f64"): trigonometric.acos_f64,
    ("atan", "f32"): trigonometric.atan_f32,
    ("atan", "f64"): trigonometric.atan_f64,
    ("atan2", "f32"): trigonometric.atan2_f32,
    ("atan2", "f64"): trigonometric.atan2_f64,
    ("sinh", "f32"): hyperbolic.sinh_f32,
    ("sinh", "f64"): hyperbolic.sinh_f64,
    ("cosh", "f32"): hyperbolic.cosh_f32,
    ("cosh", "f64"): hyperbolic.cosh_f64,
    ("tanh", "f32"): hyperbolic.tanh_f32,
    ("tanh", "f64"): hyperbolic.tanh_f64,
    ("asinh", "f32"): hyperbolic.asinh_f32,
    ("asinh", "f64"): hyperbolic.asinh_f64,
    ("acosh", "f32"): hyperbolic.acosh_f32,
    ("acosh", "f64"): hyperbolic.acosh_f64,
    ("atanh", "f32"): hyperbolic.atanh_f32,
    ("atanh", "f64"): hyperbolic.atanh_f64,
    ("exp", "f32"): exponential.exp_f32,
    ("exp", "f64"): exponential.exp_f64,
    ("exp2", "f32"): exponential.exp2_f32,
    ("exp2", "f64"): exponential.exp2_f64,
    ("expm1", "f32"): exponential.expm1_f32,
    ("expm1", "f64"): exponential.expm1_f64,
    ("log", "f32"): logarithm.log_f32,
    ("log", "f64"): logarithm.log_f64,
    ("log2", "f32"): logarithm.log2_f32,
    ("log2", "f64"): logarithm.log2_f64,
    ("log10", "f32"): logarithm.log10_f32,
    ("log10", "f64"): logarithm.log10_f64,
    ("log1p", "f32"): logarithm.log1p_f32,
    ("log1p", "f64"): logarithm.log1p_f64,
    ("pow", "f32"): power.pow_f32,
    ("pow", "f64"): power.pow_f64,
    ("cbrt", "f32"): power.cbrt_f32,
    ("cbrt", "f64"): power.cbrt_f64,
    ("hypot", "f32"): power.hypot_f32,
    ("hypot", "f64"): power.hypot_f64,
    ("erf", "f32"): error_function.erf_f32,
    ("erf", "f64"): error_function.erf_f64,
    ("erfc", "f32"): error_function.erfc_f32,
    ("erfc", "f64"): error_function.erfc_f64,
    ("fmod", "f32"): remainder.fmod_f32,
    ("fmod", "f64"): remainder.fmod_f64,
}

# Replacements under fast math. They assume finite, moderate arguments and may lose a few ulp.
FAST_ROUTINES: dict[tuple[str, str], Callable[..., Any]] = {
    ("sin", "f32"): trigonometric.fast_sin_f32,
    ("cos", "f32"): trigonometric.fast_cos_f32,
    ("exp", "f32"): exponential.fast_exp_f32,
    ("exp2", "f32"): exponential.fast_exp2_f32,
    ("log", "f32"): logarithm.fast_log_f32,
    ("log2", "f32"): logarithm.fast_log2_f32,
    ("pow", "f32"): power.fast_pow_f32,
    ("hypot", "f32"): power.fast_hypot_f32,
    ("hypot", "f64"): power.fast_hypot_f64,
}
