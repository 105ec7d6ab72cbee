"""A change through a parameter or a loop's variable is made as in Python, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from tests.conformance.support import floats, ramp

HELPERS = """
from kernelbook import Rng, ivec2

@kb.struct
class Counter:
    n: f32

    def step(self):
        self.n += 1
        return self

    def __add__(self, other):
        return Counter(self.n + other.n)

    def __lshift__(self, by):
        self.n += by
        return self

@kb.struct
class Job:
    x: Array[vec2]
    at: vec2

START, RNG = vec2(1, 2), Rng(1, 2)

def push(v):
    v.x += 1
    return 1.0

def push_vec2(v: vec2):
    v.x += 1
    return v.x

def push_all(*vectors):
    return push(*vectors)

def push_first(vectors):
    return push(vectors[0])

def push_then_rebind(v):
    v.x += 1
    v = vec2(0)
    return v.x

def push_unless_rebound(v, c):
    if c:
        v = vec2(0)
    v.x += 1
    return 1.0

def rebind_then_push(v):
    v = v * 2
    v.x += 1
    return v.y

def push_and_read_another(v):
    v.x += 1
    return v.y

def push_or_read(v, c):
    if c:
        v.x += 1
        return 0.0
    return v.x

def push_often(v, n):
    for _ in range(n):
        v.x += 1
    return n

def pushed(v):
    v.x += 1
    return v

def pushed_element(x):
    return pushed(x[0])

def element(x):
    return x[0]

def move_then_rebind(job):
    job.at.x += 1
    job = Job(job.x, vec2(0))

def draw(counter):
    counter.n += 1
    return counter.n

def count_to_three(counter):
    counter.n += 1
    if counter.n > 2:
        counter.n = 0
        return 1.0
    return 0.0

def roll(rng):
    return rng.uniform()

def wrap(v):
    v.x += 1
    if v.x > 2:
        v.x = 0

def octaves(v):
    total = v.x
    v *= 2
    total += v.x
    v *= 2
    return total

def put(out, v):
    v += 1
    out[5] = v.x

def doubled(counter):
    counter += counter
    return counter.n
"""


def define(run_source, body):
    run_source(HELPERS)
    head = "def run(x: Array[vec2], out: Array[f32]):\n    u, v = vec2(1, 2), vec2(3, 4)\n"
    return run_source(head + "".join(f"    {line}\n" for line in body))


@pytest.mark.parametrize(
    ("line", "original"),
    [
        ("out[0] = push_then_rebind(x[0])", "`x[0]`"),
        ("out[0] = push_unless_rebound(x[0], out[0] > 0)", "`x[0]`"),
        ("out[0] = push_and_read_another(x[0])", "`x[0]`"),
        ("out[0] = push_or_read(x[0], out[0] > 0)", "`x[0]`"),
        ("out[0] = push_often(x[0], len(x))", "`x[0]`"),
        ("out[0] > 0 and pushed(x[0]).x > 0 and push_vec2(x[1])", "`x[1]`"),
        ("wrap(x[0])", "`x[0]`"),
        ("c = local(Counter, 2); out[0] = count_to_three(c[0])", "`c[0]`"),
        ("r = local(Rng, 2); out[0] = roll(r[0])", "`r[0]`"),
        ("pushed_element(x)", "`x[0]`"),
        ("push(element(x))", "what `element` returns"),
        ("push(u if out[0] > 0 else v)", "`u if out[0] > 0 else v`"),
        ("push(u.yx)", "`u.yx`"),
        ("push(START)", "`START`"),
        ("push_all(u)", "an item of `vectors`"),
        ("push_first((u, v))", "`vectors[0]`"),
        ("w = ivec2(1); push_vec2(w)", "the ivec2 given"),
        ("job = Job(x, u); move_then_rebind(job)", "its argument"),
        ("out[0] = RNG.uniform()", "`RNG`"),
        ("c = Counter(); c.step().step()", "what `step` returns"),
        ("c = Counter(); out[0] = (c << 2).n", "an operand"),
        ("for w in x: w.x = 0", "an item of `x`"),
        ("for k, w in enumerate((u, v)): push(w)", "an item of `enumerate((u, v))`"),
    ],
)
def test_a_change_that_would_be_lost_is_refused(run_source, line, original):
    kernel = kb.kernel(define(run_source, [line])["run"])
    with pytest.raises(kb.CompileError) as caught:
        kernel.source("ir")
    assert f"a copy of {original}" in str(caught.value)


def test_what_compiles_agrees_with_python(backend, run_source):
    names = define(
        run_source,
        [
            "out[0] = rebind_then_push(x[0]) + rebind_then_push(START)",
            "out[1] = push_then_rebind(u) + u.x",
            "out[2] = push_unless_rebound(u, x[0].x > 0) + push_unless_rebound(u, x[0].y > 0)",
            "out[2] += u.x",
            "out[3] = push_vec2(v.yx) + v.y",
            "out[4] = push(u + v) + push(vec2(u)) + u.x",
            "c = Counter(3)",
            "out[5] = doubled(c) + c.n",
            "out[6] = Counter(1).step().step().n + Rng(1, 2).uniform()",
            "for w in x: w = w * 2; w.x = 0; out[7] += w.y",
            "x[1] = pushed(x[1])",
        ],
    )
    x, out, expected = ramp(3, 2), floats(8), floats(8)
    rows = [kb.vec2(row) for row in x]
    kb.kernel(names["run"])[1](x, out)
    names["run"](rows, expected)
    assert_array_equal(out, expected)
    assert_array_equal(x, np.array(rows))


def test_a_changed_copy_may_be_used_and_leaves_its_original(backend, run_source):
    lines = [
        "out[0] = octaves(x[1]) + octaves(u if out[0] > 0 else v)",
        "w = ivec2(1); out[1] = push_vec2(w) + w.x",
        "c = local(Counter, 1); c[0].n = 5; out[2] = draw(c[0]) + c[0].n",
        "last = u",
        "for last in x: last.x += 10",
        "out[3], out[4] = last.x, u.x + v.x",
        "put(out, x[2])",
    ]
    x, out = ramp(3, 2), floats(6)
    first, second = x[1, 0], x[2, 0]
    kb.kernel(define(run_source, ["out[0] = 0", *lines])["run"])[1](x, out)
    assert out.tolist() == [3 * first + 3 * 3, 2 + 1, 6 + 5, second + 10, 1 + 3, second + 1]
    assert_array_equal(x, ramp(3, 2))
