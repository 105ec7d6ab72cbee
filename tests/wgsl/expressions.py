"""Evaluates many expressions of the vec4s `a`, `b` and `c` in one shader."""

import functools

import numpy as np
import pytest

import kernelbook as kb
from tests.conftest import BACKENDS
from tests.wgsl.oracle import on_ours, on_wgpu

DTYPES = {
    "i32": np.int32, "u32": np.uint32, "i64": np.int64, "u64": np.uint64,
    "f16": np.float16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
_SUFFIXES = {"i32": "", "u32": "", "i64": "", "u64": "lu", "f16": "", "f32": "", "f64": ""}

_MAY_REFUSE = pytest.mark.xfail(
    raises=(kb.Unsupported, kb.CompileError), reason="it lacks the type, or naga the syntax"
)
translating = pytest.mark.parametrize(
    "backend",
    [name for name in BACKENDS if name in ("cpu", "cuda", "hip", "debug")]
    + [pytest.param("dx12", marks=_MAY_REFUSE)] * ("dx12" in BACKENDS),
    indirect=True,
)
"""The other backends hand the text to wgpu as the oracle does, so comparing them tells nothing."""


def lines(text):
    return tuple(
        part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()
    )


def integers(scalar):
    """Rows of (a, b, c) in which each edge case meets each other, and then random numbers."""
    limits = np.iinfo(DTYPES[scalar])
    edges = [0, 1, 2, 7, 31, 32, 33, -1, -7, limits.min, limits.max, 1 << limits.bits - 1]
    edges = np.array([edge % (1 << limits.bits) for edge in edges], f"u{limits.bits // 8}")
    edges = edges.view(limits.dtype)
    random = np.random.default_rng(1)
    rows = random.integers(limits.min, limits.max, (3, 192), limits.dtype, endpoint=True)
    rows[1:] >>= random.integers(0, limits.bits, (2, 192)).astype(limits.dtype)
    rows[:2, :144] = np.repeat(edges, 12), np.tile(edges, 12)
    return rows.reshape(3, -1, 4).transpose(1, 0, 2).copy()


def floats(scalar="f32"):
    """Rows of moderate numbers. Halves, where rounding is in doubt, are among them."""
    random = np.random.default_rng(2)
    rows = random.uniform(-3, 3, (16, 3, 4))
    rows[:3, 0] = np.arange(-3, 3, 0.5).reshape(3, 4)
    return rows.astype(DTYPES[scalar])


def _shader(given, result, body):
    return f"""{"enable f16;" * ("f16" in given + result + body)}
        alias T = {given};
        alias V = vec4<T>;
        @group(0) @binding(0) var<storage> rows: array<array<V, 3>>;
        @group(0) @binding(1) var<storage, read_write> found: array<vec4<{result}>>;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {{
        {body}
        }}"""


def _scalar_of(rows):
    return next(name for name, dtype in DTYPES.items() if dtype == rows.dtype)


def _run(run, expressions, rows, result, body, groups):
    found = np.zeros((len(rows) * len(expressions), 4), DTYPES[result])
    text = _shader(_scalar_of(rows), result, body)
    found = run(text, groups, {"rows": rows, "found": found})["found"]
    return dict(zip(expressions, found.reshape(len(rows), -1, 4).swapaxes(0, 1), strict=True))


def at_run_time(expressions, rows, result, run=on_ours):
    """For each expression, its `vec4<result>` in each row."""
    body = "let a = rows[id.x][0]; let b = rows[id.x][1]; let c = rows[id.x][2];\n" + "\n".join(
        f"found[id.x * {len(expressions)} + {n}] = vec4<{result}>(vec4({expression}));"
        for n, expression in enumerate(expressions)
    )
    return _run(run, expressions, rows, result, body, len(rows) // 4)


def as_constants(expressions, rows, result):
    """Likewise, with each row and each result a `const`."""
    suffix, body = _SUFFIXES[_scalar_of(rows)], ["_ = rows[0];"]
    for number, row in enumerate(rows.tolist()):
        body.append("{")
        for name, vector in zip("abc", row, strict=True):
            numbers = (f"{x}{suffix}" if x != -(2**63) else f"{x + 1} - 1" for x in vector)
            body.append(f"const {name} = V({', '.join(numbers)});")
        for n, expression in enumerate(expressions, number * len(expressions)):
            body.append(f"const r{n} = vec4<{result}>(vec4({expression})); found[{n}] = r{n};")
        body.append("}")
    with kb.use("debug"):
        return _run(on_ours, expressions, rows, result, "\n".join(body), 1)


def from_wgpu(expressions, rows, result):
    return _from_wgpu(expressions, rows.tobytes(), rows.dtype, result)


@functools.cache
def _from_wgpu(expressions, data, dtype, result):
    return at_run_time(expressions, np.frombuffer(data, dtype).reshape(-1, 3, 4), result, on_wgpu)


def assert_same(found, expected, tolerance=0.0):
    wrong = {}
    for expression, values in found.items():
        wanted = np.asarray(expected[expression])
        same = np.isclose(values, wanted, tolerance, tolerance) if tolerance else values == wanted
        if not same.all():
            at = tuple(np.argwhere(~same)[0].tolist())
            wrong[expression] = (
                f"at {at}: {values[at]}, not {np.broadcast_to(wanted, same.shape)[at]}"
            )
    assert not wrong, "\n".join(f"{expression} {how}" for expression, how in wrong.items())


def agree(expressions, rows, result, tolerance=0.0):
    found = at_run_time(expressions, rows, result)
    assert_same(found, from_wgpu(expressions, rows, result), tolerance)


def agree_as_constants(expressions, rows, result, tolerance=0.0, chosen=slice(1, None, 9)):
    expected = {key: all_[chosen] for key, all_ in from_wgpu(expressions, rows, result).items()}
    assert_same(as_constants(expressions, rows[chosen], result), expected, tolerance)


def complaint_about(expression):
    """`u`, `i` and `f` are a u32, an i32 and an f32 that only a launch knows."""
    body = f"let u = id.x; let i = i32(u); let f = f32(u);\nlet x = {expression};"
    with pytest.raises((kb.CompileError, kb.Unsupported)) as caught, kb.use("debug"):
        _run(on_ours, [""], floats(), "f32", f"found[0] = rows[0][0]; {body}", 1)
    assert f"let x = {expression};" in str(caught.value)
    return str(caught.value)
