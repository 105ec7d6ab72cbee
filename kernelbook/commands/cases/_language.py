"""Control flow, functions, structs, vectors and matrices."""

import numpy as np

import kernelbook as kb
from kernelbook import Array
from kernelbook.commands.cases._case import case, expect, random
from kernelbook.lang import (
    cross,
    determinant,
    dot,
    f32,
    i32,
    index,
    inverse,
    local,
    mat3,
    normalize,
    u8,
    vec3,
)  # fmt: skip

_COUNT = 101


def _wander(n):
    """Plain Python too, which is where the expected values come from."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
        if steps > 60 and 10 < n < 100:
            return -n
    for divisor in range(2, 12):
        if divisor == 5:
            continue
        if steps % divisor == 0:
            break
    else:
        steps += 1000
    match steps % 4:
        case 0:
            steps *= 2
        case 1 | 2:
            steps -= 7
    return steps


@kb.kernel
def _apply(function, out: Array[i32]):
    out[index()] = function(index() + 1)


@case()
def control_flow():
    out = np.zeros(_COUNT, i32)
    _apply[_COUNT](_wander, out)
    expect("divergent loops", out, [_wander(n + 1) for n in range(_COUNT)])


@kb.kernel
def _sort_rows(rows: Array[i32, 2]):
    i, own = index(), local(i32, 9)
    for j in range(9):
        k = j
        while k > 0 and own[k - 1] > rows[i, j]:
            own[k] = own[k - 1]
            k -= 1
        own[k] = rows[i, j]
    for j in range(9):
        rows[i, j] = own[j]


@case()
def local_arrays():
    rows = random().integers(-99, 99, (_COUNT, 9), i32)
    wanted = np.sort(rows)
    _sort_rows[_COUNT](rows)
    expect("an insertion sort", rows, wanted)


@kb.struct
class _Particle:
    position: vec3
    bounces: u8
    velocity: vec3

    def advance(self, dt):
        self.position += self.velocity * dt
        if self.position.y < 0:
            self.velocity.y = -self.velocity.y
            self.bounces += 1


@kb.kernel
def _advance(particles: Array[_Particle], dt: f32):
    particles[index()].advance(dt)


@case()
def structs():
    particles = np.zeros(_COUNT, _Particle.dtype)
    position, velocity = random().integers(-9, 9, (2, _COUNT, 3))
    particles["position"], particles["velocity"], particles["bounces"] = position, velocity, 254
    _advance[_COUNT](particles, 0.5)
    position = position + velocity / 2
    fell = position[:, 1] < 0
    velocity[fell, 1] *= -1
    expect("positions", particles["position"], position)
    expect("velocities", particles["velocity"], velocity)
    expect("a byte between them", particles["bounces"], 254 + fell)


@kb.kernel
def _geometry(a: Array[vec3], b: Array[vec3], out: Array[vec3]):
    i = index()
    v = cross(a[i], b[i]).zxy + normalize(a[i]) * dot(a[i], b[i])
    v[i % 3] += 1
    out[i] = v


@case()
def vectors():
    a, b, out = random().uniform(0.5, 2, (3, _COUNT, 3)).astype(f32)
    _geometry[_COUNT](a, b, out)
    unit = a / np.linalg.norm(a, axis=1, keepdims=True)
    wanted = np.cross(a, b)[:, [2, 0, 1]] + unit * (a * b).sum(1, keepdims=True)
    expect("cross, dot and swizzles", out, wanted + np.eye(3)[np.arange(_COUNT) % 3], 1e-4)


@kb.kernel
def _solve(m: Array[mat3], turn: mat3, v: Array[vec3]):
    i = index()
    v[i] = inverse(m[i] @ turn.T) @ v[i] * determinant(m[i])


@case()
def matrices():
    m = random().uniform(-1, 1, (_COUNT, 3, 3)) + 4 * np.eye(3)
    turn, v = np.array([[0, 1, 0], [0, 0, 2], [1, 0, 0.5]]), random().uniform(-1, 1, (_COUNT, 3))
    wanted = np.linalg.solve(m @ turn.T, v[..., None])[..., 0] * np.linalg.det(m)[:, None]
    _solve[_COUNT](m, turn, v)
    expect("inverse and determinant", v, wanted, 1e-4)
