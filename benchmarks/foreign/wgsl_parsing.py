"""Reading 1,000 lines of WGSL, beside compiling them."""

import itertools
from collections.abc import Iterator
from time import perf_counter

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.devices import device_for
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave
from kernelbook.frontends.wgsl._shader import read_shader
from kernelbook.ir._source import Source

_FUNCTIONS = 99
_FUNCTION = """// Stage {n} of the chain.
fn stage{n}(given: vec3f) -> vec3f {{
    var p = given * 0.5 + vec3f({n}.0, 1.0, 2.0) / 100.0;
    let reach = dot(p, p);
    if (reach > 1e6) {{
        p = normalize(p);
    }}
    return p.yzx;
}}

"""
_MAIN = """@group(0) @binding(0) var<storage, read_write> points: array<vec3f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
    var p = points[id.x] + {salt};
    {calls}
    points[id.x] = p;
}}
"""
_salts = itertools.count(int(np.random.default_rng().integers(1 << 20)))


def _text() -> str:
    """A new one each time, so that no cache has it."""
    calls = " ".join(f"p = stage{n}(p);" for n in range(_FUNCTIONS))
    functions = "".join(_FUNCTION.format(n=n) for n in range(_FUNCTIONS))
    return functions + _MAIN.format(salt=next(_salts) / (1 << 20), calls=calls)


def _parsing() -> float:
    text = _text()
    start = perf_counter()
    read_shader(text, Source("", text.splitlines()))
    return perf_counter() - start


def _compiling(device: kb.Device) -> float:
    with kb.use(device):
        points, text = kb.zeros((64, 4)), _text()
        start = perf_counter()
        kb.wgsl(text).main[64](points)
        device.synchronize()
        seconds = perf_counter() - start
    expected = np.zeros(3)
    for n in range(_FUNCTIONS):
        expected = np.roll(expected / 2 + np.array([n, 1, 2]) / 100, -1)
    require_close(points.numpy()[0, :3], expected, 1e-5)
    return seconds - _parsing()


def measure(effort: Effort) -> Iterator[Row]:
    for backend in ("cpu", "cuda", "vulkan"):
        row = Row("foreign", f"parsing WGSL, beside compiling for {backend}", "1,000 lines", 1)
        with row.attempt("measuring"):
            if device := device_for(row, backend):
                _compiling(device)
                samplers = {OURS: _parsing, "compiling": lambda on=device: _compiling(on)}
                row.samples = interleave(samplers, min(effort.rounds, 5))
        yield row
