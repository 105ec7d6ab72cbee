"""The day's cells. Each checks its results against NumPy.

`$backend` is the step's backend, and `$n` a number that no earlier step had, so that no cache holds
the code. Every edit makes `LAUNCHES_AN_EDIT` launches, besides those inside operators.
"""

from typing import NamedTuple

LAUNCHES_AN_EDIT = 100

FIRST = f"""
%load_ext kernelbook
import itertools, operator
import numpy as np
from benchmarks.soak.gauges import read_gauges

ROUNDS, SIZE = {LAUNCHES_AN_EDIT}, 8
start = np.arange(SIZE, dtype=np.int32)
backends = list(dict.fromkeys(device.backend for device in kb.devices()))
heirlooms = {{name: kb.array(start * 7, device=name) for name in backends}}

def check(got, step):
    expected = start
    for _ in range(ROUNDS):
        expected = step(expected)
    np.testing.assert_array_equal(np.asarray(got), expected)

def rule(x):
    return x

@kb.kernel
def follow_rule(a: Array[i32]):
    a[index()] = rule(a[index()])

@kb.kernel
def add(a: Array[i32], amount: i32):
    a[index()] += amount

@kb.kernel
def paint(image: Image):
    image[index()] = vec4(1)

@kb.kernel
def spin(a: Array[i32]):
    while atomic_add(a, 0, 0) >= 0:
        pass

@kb.kernel
def grind(a: Array[i32], trips: i32):
    for _ in range(trips):
        atomic_add(a, 0, 1)
"""

ALL_IS_WELL = """%%gpu -b $backend
a = heirlooms["$backend"].copy()
add[a](a, $n)
np.testing.assert_array_equal((a + a).numpy(), 2 * (start * 7 + $n))
assert kb.device().backend == "$backend"
"""

VIEW = """%%gpu -b $backend --live 320x180
@kb.kernel
def $name(image: Image, frame: i32, level: f32 = kb.slider(0.5, 0, 1)):
    i, j = index()
    wave = level + 0.5 * sin(frame + (i + j) / $n) if i > 90 else 0.0
    image[i, j] = vec4(red_of_$name(image), wave, 0, 1)
"""
"""The top of its picture is of one red, which `RED` sets."""
RED = """%%gpu
def red_of_$name(image):
    return $red / 255 + min(image.shape[0] // (1000 + $n), 0)
"""
BROKEN_REDS = {
    "out of range": "%%gpu\ndef red_of_$name(image):\n    return image[index()[0] + $n, 0].x",
    "unheard_of": "%%gpu\ndef red_of_$name(image):\n    return unheard_of($n)",
}
"""By what the view then says."""

_REPEATED = """
@kb.kernel
def step(a: Array[i32]):
    i = index()
    a[i] = (a[i] * 31 + i + $n) % 10007

a = kb.array(start)
"""
_CHECKED = "check(a, lambda x: (x * 31 + start + $n) % 10007)\n"
_LAUNCHED = "for _ in range(ROUNDS):\n    step[SIZE](a)\n"
_ON_BACKEND = "%%gpu -b $backend"

EDITS = {
    "kernel": [_ON_BACKEND + _REPEATED + _LAUNCHED + _CHECKED + "a"],
    "host array": [_ON_BACKEND + _REPEATED + "a = start.astype(np.int64)\n" + _LAUNCHED + _CHECKED],
    "profile": [_ON_BACKEND + " --profile" + _REPEATED + _LAUNCHED + _CHECKED],
    "graph": [
        _ON_BACKEND
        + _REPEATED
        + "with kb.graph() as graph:\n    step[SIZE](a)\n"
        + "for _ in range(ROUNDS):\n    graph.replay()\n"
        + _CHECKED
    ],
    "stream": [
        _ON_BACKEND
        + _REPEATED
        + "with kb.stream():\n    for _ in range(ROUNDS):\n        step[SIZE](a)\n"
        + _CHECKED
    ],
    "helper": [
        """%%gpu -b $backend
def rule(x):
    return (x * 17 + $n) % 9973

a = kb.array(start)
for _ in range(ROUNDS):
    follow_rule[a](a)
check(a, rule)
"""
    ],
    "map": [
        """%%gpu -b $backend
a, scramble = kb.array(start), lambda x: (x * 13 + $n) % 997
for _ in range(ROUNDS):
    a = kb.map(scramble, a)
check(a, scramble)
assert (a * 2 + 1).sum() == (a.numpy() * 2 + 1).sum()
assert kb.reduce(lambda x, y: x ^ y, a) == np.bitwise_xor.reduce(a.numpy())
assert kb.sort(a).tolist() == sorted(a.tolist())
"""
    ],
    "struct": [
        """%%gpu -b $backend
@kb.struct
class Line:
    slope: i32
    height: i32

    def at(self, x):
        return (self.slope * x + self.height + $n) % 1009

@kb.kernel(group=8)
def reverse(a: Array[i32], line: Line, talks: bool):
    tile, i = shared(i32, 8), local_index()
    tile[i] = a[i]
    barrier()
    a[i] = line.at(tile[7 - i])
    if talks and i == 0:
        print("edit", $n)

a = kb.array(start)
for turn in range(ROUNDS):
    reverse[SIZE](a, Line(3, 5), turn == 0)
check(a, lambda x: (3 * x[::-1] + 5 + $n) % 1009)
"""
    ],
    "wgsl": [
        """%%gpu -b $backend
@group(0) @binding(0) var<storage, read_write> a: array<i32>;

@compute @workgroup_size(8)
fn step(@builtin(global_invocation_id) id: vec3u) {
    a[id.x] = (a[id.x] * 31 + i32(id.x) + $n) % 10007;
}
""",
        _ON_BACKEND + "\na = kb.array(start)\n" + _LAUNCHED + _CHECKED,
    ],
    "cuda": [
        """%%gpu -b $backend
__global__ void step(int* a) {
    int i = threadIdx.x;
    if (i < 8) a[i] = (a[i] * 31 + i + $n) % 10007;
}
""",
        _ON_BACKEND + "\na = kb.array(start)\n" + _LAUNCHED + _CHECKED,
    ],
}


class Mistake(NamedTuple):
    error: str
    phrase: str
    text: str
    flags: str = ""

    @property
    def cell(self) -> str:
        return f"{_ON_BACKEND} {self.flags}\n{self.text}"


def _in_kernel(line: str, launch: str = "wrong[SIZE](kb.array(start))") -> str:
    return f"@kb.kernel\ndef wrong(a: Array[i32]):\n    i = index()\n    {line}\n{launch}"


def _in_shader(line: str) -> str:
    binding = "@group(0) @binding(0) var<storage, read_write> start: array<i32>;"
    return f"{binding}\n@compute @workgroup_size(1) fn wrong() {{ {line} }}"


_BEYOND = "a[i + $n] = 1"
MISTAKES = (
    Mistake("CompileError", "unheard_of", _in_kernel("a[i] = unheard_of + $n")),
    Mistake("CompileError", "cast", _in_kernel("a[i] = $n.5 * i")),
    Mistake("CompileError", "^", _in_kernel("a[i] = {'key': $n}")),
    Mistake("SyntaxError", "^", _in_kernel("a[i] = = $n")),
    Mistake("KernelIndexError", "`a`", _in_kernel(_BEYOND)),
    Mistake("KernelIndexError", "`a`", _in_kernel(_BEYOND, "wrong[SIZE](start.copy())")),
    Mistake(
        "KernelIndexError",
        "`a`",
        _in_kernel(_BEYOND, "a = kb.array(start)\nwith kb.graph() as g: wrong[a](a)\ng.replay()"),
    ),
    Mistake("KernelError", "zero", _in_kernel("a[i] = $n // a[i]")),
    Mistake("KernelError", "planted", _in_kernel("assert a[i] > $n, 'planted'")),
    Mistake("TypeError", "amount", "add[SIZE](kb.array(start))"),
    Mistake("TypeError", "amount", "add[SIZE](kb.array(start), $n.5)"),
    Mistake("TypeError", "grid", "add[$n / 2](kb.array(start), 1)"),
    Mistake("ValueError", "freed", "a = kb.array(start)\na.free()\nadd[SIZE](a, $n)"),
    Mistake("ValueError", "broadcast", "kb.array(start) + kb.zeros($n)"),
    Mistake("ArrayTooLarge", "bytes", "kb.zeros((1 << 30, 1 << 10, $n))"),
    Mistake("ZeroDivisionError", "zero", "add[SIZE](kb.array(start), 1)\n$n / 0"),
    Mistake("UsageError", "--gird", "pass", "--gird $n"),
    Mistake("UsageError", "unheard_of", _in_kernel("pass", ""), "--grid unheard_of + $n"),
    Mistake("BackendUnavailable", "no device matches", "pass", "--device nonesuch$n"),
    Mistake("CompileError", "unheard_of", _in_shader("start[0] = unheard_of + $n;"), "--grid 1"),
    Mistake("CompileError", "^", _in_shader("start[0] = $n.5;"), "--grid 1"),
    Mistake("CompileError", "^", _in_shader("start[0] = $n +;"), "--grid 1"),
)


def _endless(before: str, each_turn: str) -> str:
    """It says `go` once all but what it is meant to be interrupted in has been compiled."""
    return (
        f"{_ON_BACKEND}\na = kb.array(start)\n{before}\nfor turn in itertools.count():\n"
        f"    {each_turn}\n    if turn == 0:\n        print('go', flush=True)\n"
    )


ENDLESS = {
    "a kernel": _endless("", "spin[64 * turn](a); a.numpy()"),
    "compiling": _endless(
        "def rule(x):\n    return x + SHIFT", "SHIFT = $n * 1000 + turn; follow_rule[a](a)"
    ),
    "operators": _endless("", "b = a + a - a"),
    "views and sums": _endless("", "a[turn % SIZE :].sum()"),
    "new arrays": _endless("", "kb.zeros(1 + turn % 5000, i32)"),
    "waits": _endless("", "grind[64](a, 200); kb.device().synchronize()"),
    "a full queue": _endless("", "add[a](a, 1)"),
    "host arrays": _endless("", "add[SIZE](start.copy(), 1)"),
    "replays": _endless("with kb.graph() as graph:\n    add[a](a, 1)", "graph.replay()"),
    "streams": _endless("", "with kb.stream(): add[a](a, 1)"),
    "profiles": _endless("", "with kb.profile(): add[a](a, 1)"),
    "snapshots": _endless("", "with kb.live(paint, size=(4, 4)) as view: view.snapshot()"),
}
"""By what the interrupt meets."""
