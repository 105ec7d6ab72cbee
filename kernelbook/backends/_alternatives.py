"""What to write in the place of each feature that a device may lack."""

_INSTEAD = {
    "f16": "Use f32",
    "f64": "Use f32, to which float64 arrays of the host are converted",
    "i64": "Use i32 or u32, to which int64 arrays of the host are converted",
    "atomics64": "Use atomics on i32 or u32",
    "subgroups": "Exchange values through shared memory and a barrier",
    "float_atomics": "Use `atomicCompareExchangeWeak` on the bits",
    "norm16": "Use a texture of floats",
}


def alternative_to(feature: str) -> str:
    return f"{_INSTEAD.get(feature, 'Do without')}, or use the cpu backend."
