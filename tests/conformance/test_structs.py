"""`@kb.struct`: layout, copies and references, methods, host records and array fields."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i8, i16, i32, i64, mat2, u8, u16, vec2, vec3
from kernelbook.lang import atomic_add, barrier, dot, index, local, local_index, shared
from tests.conformance.launching import require, runs
from tests.conformance.support import assert_mentions, floats, ints, ramp


@kb.struct
class Particle:
    position: vec3
    mass: f32 = 1.5
    hits: i32

    def push(self, by):
        self.position += by
        self.hits += 1

    def heavier(self, factor=2):
        return Particle(self.position, self.mass * factor, self.hits)

    @property
    def moment(self):
        return self.position * self.mass

    @staticmethod
    def at(x):
        return Particle(position=vec3(x))

    def __add__(self, other):
        return Particle(self.position + other.position, self.mass + other.mass)


@kb.struct
class Pair:
    flag: bool
    first: Particle
    turn: mat2
    second: Particle


@kb.struct
class Narrow:
    a: u8
    b: i16
    c: bool
    d: i8


@kb.struct
class Wide:
    a: i8
    b: f64
    c: f16
    d: i64
    e: u16
    f: f32


@kb.struct
class Table:
    values: Array[f32]
    scale: f32

    def at(self, i):
        return self.values[i] * self.scale


@kb.struct
class Job:
    table: Table
    out: Array[f32, 2]
    offset: vec2


def particles(n, dtype=Particle.dtype):
    result = np.zeros(n, dtype)
    result["position"], result["mass"], result["hits"] = ramp(n, 3), ramp(n) + 1, np.arange(n)
    return result


def assert_fields(records, **fields):
    for name, values in fields.items():
        assert_array_equal(records[name], values, err_msg=name)


@kb.kernel
def nudge(x: Array[Particle]):
    x[index()].push(vec3(1, 2, 3))


def test_constructors_methods_and_properties(backend):
    @kb.kernel
    def apply(x: Array[Particle], out: Array[Particle, 2]):
        i = index()
        out[i, 0] = Particle()
        out[i, 1] = Particle.at(i).heavier().heavier(factor=3)
        out[i, 2] = Particle(x[i].moment, hits=7) + x[i]
        out[i, 3] = x[i] if i % 2 else Particle(hits=-1)

    x, odd = particles(21), np.arange(21) % 2 == 1
    for _, out in runs(apply, 21, x, np.ones((21, 4), Particle.dtype)):
        assert_fields(out[:, 0], position=0, mass=1.5, hits=0)
        assert_fields(out[:, 1], position=ramp(21, 1).repeat(3, 1), mass=9, hits=0)
        moved = x["position"] * (x["mass"][:, None] + 1)
        assert_fields(out[:, 2], position=moved, mass=x["mass"] + 1.5, hits=0)
        assert_array_equal(out[odd, 3], x[odd])
        assert_fields(out[~odd, 3], position=0, mass=1.5, hits=-1)


def reweigh(p):
    p.mass = -1


def replace(p):
    p.hits += 10
    p = Particle()
    p.hits = 99


def test_assignment_copies_and_calls_refer(backend):
    @kb.kernel
    def apply(x: Array[Particle], out: Array[Particle, 2]):
        i = index()
        p = x[i]
        copy = p
        for _ in range(i % 3):
            p.push(vec3(1))
        reweigh(p)
        replace(p)
        pair = Pair(True, copy, mat2(1), copy)
        pair.second.push(vec3(2))
        reweigh(pair.first)
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = p, copy, pair.first, pair.second

    x, pushes = particles(21), np.arange(21) % 3
    position, hits = x["position"], x["hits"]
    for after, out in runs(apply, 21, x, np.zeros((21, 4), Particle.dtype)):
        assert_array_equal(after, x)
        assert_fields(out[:, 0], position=position + pushes[:, None], hits=hits + pushes + 10)
        assert_fields(out[:, 0], mass=-1)
        assert_array_equal(out[:, 1], x)
        assert_fields(out[:, 2], position=position, mass=-1, hits=hits)
        assert_fields(out[:, 3], position=position + 2, mass=x["mass"], hits=hits + 1)


def test_nested_fields_in_memory(backend):
    @kb.kernel
    def apply(x: Array[Pair]):
        i = index()
        x[i].first, x[i].second = x[i].second, x[i].first
        x[i].second.position[i % 3] = -1
        x[i].first.push(vec3(1))
        x[i].turn[0, 1] = x[i].second.mass
        x[i].flag = not x[i].flag

    x = np.zeros(21, Pair.dtype)
    x["first"], x["flag"] = particles(21), np.arange(21) % 2
    want = x.copy()
    want["second"], want["first"], want["flag"] = x["first"], ((1, 1, 1), 0, 1), ~x["flag"]
    want["second"]["position"][np.arange(21), np.arange(21) % 3] = -1
    want["turn"][:, 0, 1] = x["first"]["mass"]
    for (after,) in runs(apply, 21, x):
        assert_array_equal(after, want)


def test_threads_may_write_different_narrow_fields(backend):
    @kb.kernel
    def apply(x: Array[Narrow]):
        i, field = index()
        match field:
            case 0:
                x[i].a += 200
            case 1:
                x[i].b = -300 * i
            case 2:
                x[i].c = i % 3 == 0
            case _:
                x[i].d -= 100

    i = np.arange(101)
    x = np.zeros(101, Narrow.dtype)
    x["a"], x["d"] = i, -i
    for (after,) in runs(apply, (101, 4), x):
        assert_fields(after, a=x["a"] + u8(200), b=-300 * i, c=i % 3 == 0, d=x["d"] - i8(100))


def test_fields_of_mixed_widths(backend):
    require(backend, f16, f64, i64)

    @kb.kernel
    def apply(x: Array[Wide], step: Wide):
        w = x[index()]
        x[index()] = Wide(w.a + step.a, w.b + step.b, w.c + step.c, w.d + step.d, w.e + step.e, w.f)

    x = np.zeros(19, Wide.dtype)
    for name in x.dtype.names:
        x[name] = np.arange(19)
    step = Wide(-100, 0.1, 0.5, -(2**60), 60000, 0)
    for (after,) in runs(apply, 19, x, step):
        assert_fields(after, **{name: x[name] + getattr(step, name) for name in x.dtype.names})


LAYOUTS = {
    "reordered": [("hits", "i4"), ("mass", "f4"), ("position", "f4", 3)],
    "64-bit": [("position", "f8", 3), ("mass", "f8"), ("hits", "i8")],
    "packed, big-endian": [("hits", "i1"), ("position", ">f4", 3), ("mass", ">f8")],
    "padded": {
        "names": ["position", "mass", "hits"],
        "formats": ["3f4", "f4", "i4"],
        "offsets": [0, 16, 24],
        "itemsize": 32,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_records_of_other_layouts_are_matched_by_name(backend, layout):
    x = particles(10, np.dtype(LAYOUTS[layout]))
    want = x.copy()
    want["position"][::2] += (1, 2, 3)
    want["hits"][::2] += 1
    nudge[5](x[::2])
    assert_array_equal(x, want)
    resident = kb.array(x, dtype=Particle)
    nudge[10](resident)
    assert_fields(resident.numpy(), position=want["position"] + (1, 2, 3), mass=want["mass"])


def test_records_with_other_fields_are_refused(backend):
    with pytest.raises(TypeError) as caught:
        nudge[1](np.zeros(1, [("position", "f4", 3), ("weight", "f4"), ("hits", "i4")]))
    assert_mentions(caught.value, "x", "mass", "weight")
    with pytest.raises(TypeError):
        nudge[1](floats(1, 5))


def test_records_without_an_annotation(backend):
    @kb.kernel
    def apply(plain, ours):
        i = index()
        plain[i].row[i % 7] = plain[i].weight + plain[i].row[6]
        ours[i].push(plain[i].row[0])

    x = np.zeros(9, [("weight", "f4"), ("row", "f4", 7)])
    x["weight"], x["row"] = 100, ramp(9, 7)
    want = x["row"].copy()
    want[np.arange(9), np.arange(9) % 7] = 100 + want[:, 6]
    for plain, ours in runs(apply, 9, x, particles(9)):
        assert_fields(plain, weight=100, row=want)
        assert_fields(ours, position=ramp(9, 3) + want[:, :1], hits=np.arange(9) + 1)


def test_struct_arguments_are_read_at_each_launch_and_private_to_each_thread(backend):
    @kb.kernel
    def apply(pair: Pair, out: Array[f32]):
        pair.second.mass += index()
        out[index()] = pair.second.mass + pair.turn[0, 1] * pair.first.position.z + pair.flag

    pair, out = Pair(True, Particle(vec3(1, 2, 3)), mat2(0, 10, 0, 0)), kb.zeros(20)
    for mass in (1, 2, 3):
        pair.second.mass = mass
        apply[20](pair, out)
        assert_array_equal(out.numpy(), ramp(20) + mass + 31)
        assert pair.second.mass == mass
    apply[20](np.zeros(1, Pair.dtype)[0], out)
    assert_array_equal(out.numpy(), ramp(20))


def test_structs_in_shared_and_local_arrays(backend):
    @kb.kernel(group=12)
    def apply(x: Array[Particle], small: Array[Narrow]):
        i, lane = index(), local_index()
        tile, own, narrow = shared(Particle, 12), local(Particle, 3), shared(Narrow, 12)
        tile[lane], narrow[lane] = x[i], Narrow(i, -i, True, -lane)
        barrier()
        own[i % 3] = tile[11 - lane]
        own[i % 3].push(own[(i + 1) % 3].position + 1)
        x[i], small[i] = own[i % 3], narrow[11 - lane]

    source = np.arange(24).reshape(2, 12)[:, ::-1].ravel()
    for x, small in runs(apply, 24, particles(24), np.zeros(24, Narrow.dtype)):
        assert_fields(x, position=ramp(24, 3)[source] + 1, mass=source + 1, hits=source + 1)
        assert_fields(small, a=source, b=-source, c=True, d=-(source % 12))


@pytest.mark.parametrize("place", [np.copy, kb.array], ids=["host", "device"])
def test_array_fields(backend, place):
    @kb.kernel
    def apply(job: Job, counts: Array[i32]):
        i = index()
        doubled = Table(job.table.values, 2)
        job.table.scale += 1
        job.out[i, 0] = job.table.at(i) + job.offset.y
        job.out[i, 1] = doubled.at(len(doubled.values) - 1 - i)
        atomic_add(counts, 0, 1)

    counts = place(ints(1))
    for n in (5, 5, 5, 9):
        job = Job(Table(place(ramp(n)), n), place(floats(n, 2)), vec2(0, 0.5))
        apply[n](job, counts)
        out = job.out if place is np.copy else job.out.numpy()
        assert_array_equal(out.T, [ramp(n) * (n + 1) + 0.5, ramp(n)[::-1] * 2])
    with pytest.raises(IndexError, match="job"):
        apply[10](job, counts)
        backend.synchronize()


def test_redefinitions_reach_the_next_launch(backend, run_source):
    definition = """
        @kb.struct
        class Inner:
            {}
            def value(self):
                return {}
    """
    run_source(definition.format("a: f32 = 2", "self.a"))
    names = run_source("""
        @kb.struct
        class Outer:
            inner: Inner

        @kb.kernel
        def read(out: Array[f32]):
            out[0], out[1] = Inner().value(), Outer().inner.value()

        @kb.kernel
        def argument(given: Inner, out: Array[f32]):
            out[2] = given.value()
    """)
    out = kb.zeros(3)
    for fields, result, want in [
        ("a: f32 = 2", "self.a", 2),
        ("a: f32 = 2", "self.a * 5", 10),
        ("b: i32 = 4; a: f32 = 3", "self.a + self.b", 7),
    ]:
        run_source(definition.format(fields, result))
        for _ in range(2):
            names["read"][1](out)
            names["argument"][1](names["Inner"](), out)
            assert_array_equal(out.numpy(), [want] * 3)


def halved(p: Particle):
    p.mass /= 2
    return p


def is_slowed(p):
    p.push(vec3(-1))
    return p.position.x < 0


def mirrored_length(v):
    v.x = abs(v.x)
    return v.x + v.y


def doublings(v):
    count = 0
    while count < 9 and dot(v, v) < 1000:
        v *= 2
        count += 1
    return count


@pytest.mark.parametrize(
    ("call", "element"),
    [
        ("reweigh(x[0])", "x[0]"),
        ("halved(p=x[1])", "x[1]"),
        ("x[1].hits = is_slowed(x[0])", "x[0]"),
        ("mirrored_length(x[0].position)", "x[0].position"),
    ],
)
def test_a_change_to_an_elements_copy_that_would_be_lost_is_refused(run_source, call, element):
    names = run_source(
        f"from {__name__} import Particle, halved, is_slowed, mirrored_length, reweigh\n"
        f"@kb.kernel\ndef lose(x: Array[Particle]):\n    {call}\n"
    )
    with pytest.raises(kb.CompileError) as caught:
        names["lose"].source("ir")
    assert f"a copy of `{element}`" in str(caught.value)
    assert f"`{element} = " in str(caught.value)


def test_a_function_may_change_an_elements_copy_for_its_result(backend):
    @kb.kernel
    def apply(x: Array[Particle], out: Array[Particle]):
        i = index()
        out[i] = halved(x[i])
        out[i].position.z = mirrored_length(x[i].position)
        out[i].hits = doublings(x[i].position)
        mirrored_length(vec3(x[i].position))

    x, out = particles(5), np.zeros(5, Particle.dtype)
    x["position"] *= -1
    before = x.copy()
    apply[5](x, out)
    assert_array_equal(x, before)
    assert_array_equal(out["mass"], x["mass"] / 2)
    squares = (x["position"] ** 2).sum(axis=1)
    assert_array_equal(out["hits"], sum(squares * 4**n < 1000 for n in range(9)))
    assert_array_equal(out["position"][:, 2], abs(x["position"][:, 0]) + x["position"][:, 1])
