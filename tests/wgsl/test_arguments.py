"""How NumPy's data becomes WGSL's buffers, uniforms and textures, and comes back."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb

MAIN = "@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u)"


def shader(*declarations, body, before=""):
    bindings = (f"@group(0) @binding({n}) var{each};" for n, each in enumerate(declarations))
    return kb.wgsl("\n".join([before, *bindings, f"{MAIN} {{ let i = id.x; {body} }}"])).main


def writable(name, type_):
    return f"<storage, read_write> {name}: {type_}"


@pytest.fixture(params=["host", "device"])
def passed(request):
    """Launches with the arrays on the host or on the device, and leaves the results in them."""

    def launch(start, *arrays):
        if request.param == "host":
            return start(*arrays)
        there = [kb.array(each, dtype=each.dtype) for each in arrays]
        start(*there)
        for array, result in zip(arrays, there, strict=True):
            array[...] = result.numpy()

    return launch


def test_vec3_is_padded_and_unpadded(backend, passed):
    turn = shader(writable("p", "array<vec3f>"), body="p[i] = p[i].yzx + f32(arrayLength(&p));")
    for shape in [(5, 3), (2, 3, 3), (5, 4)]:
        points = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        expected = points.copy()
        expected[..., :3] = points[..., [1, 2, 0]] + points[..., 0].size
        passed(turn[points[..., 0].size], points)
        assert_array_equal(points, expected)


def test_a_matrix_has_numpys_rows_and_columns(backend, passed):
    apply = shader(
        writable("m", "array<mat2x3f>"),
        writable("v", "array<vec3f>"),
        "<uniform> turn: mat3x3f",
        body="v[i] = turn * m[i] * v[i].xy; m[i][1].z = -1;",
    )
    rng = np.random.default_rng(0)
    m, v, turn = (rng.random(shape, np.float32) for shape in [(6, 3, 2), (6, 3), (3, 3)])
    expected = (turn @ m @ v[:, :2, None])[..., 0]
    passed(apply[6], m, v, turn)
    assert_allclose(v, expected, 1e-5)
    assert (m[:, 2, 1] == -1).all() and (m == -1).sum() == 6


PARTICLE = "struct Particle { mass: f32, place: vec3f, @align(32) kind: u32, _pad: u32 }"


def test_structs_are_matched_by_name(backend, passed):
    move = shader(
        writable("p", "array<Particle>"),
        body="p[i].place += p[i].mass; p[i].kind++;",
        before=PARTICLE,
    )
    p = np.zeros(5, [("kind", "u4"), ("place", "f4", 3), ("mass", "f4")])
    p["mass"], p["place"], p["kind"] = range(5), (1, 2, 3), 7
    passed(move[5], p)
    assert_array_equal(p["place"], np.arange(5)[:, None] + [1, 2, 3])
    assert p["kind"].tolist() == [8] * 5 and p["mass"].tolist() == [0, 1, 2, 3, 4]

    columns = {"mass": np.arange(5.0), "place": np.zeros((3, 5)).T, "kind": np.arange(5)}
    move[5](columns)
    assert columns["place"][:, 2].tolist() == [0, 1, 2, 3, 4] == (columns["kind"] - 1).tolist()


def test_a_struct_of_floats_takes_rows(backend, passed):
    step = shader(
        writable("all", "Flock"),
        body="all.boids[i].place += all.boids[i].speed * all.boids[i].size;",
        before="struct Boid { size: f32, place: vec2f, speed: vec2f }"
        "struct Flock { boids: array<Boid> }",
    )
    rows = np.arange(30, dtype=np.float32).reshape(6, 5)
    expected = rows.copy()
    expected[:, 1:3] += rows[:, 3:] * rows[:, :1]
    passed(step[6], rows)
    assert_array_equal(rows, expected)


def test_a_header_and_its_array(backend):
    count = shader(
        writable("list", "List"),
        body="if (i < arrayLength(&list.items)) { list.items[i] *= 2; atomicAdd(&list.count, 1); }",
        before="struct List { count: atomic<u32>, items: array<u32> }",
    )
    given = {"count": 10, "items": np.arange(5)}
    count[8](given)
    assert given["count"] == 15 and given["items"].tolist() == [0, 2, 4, 6, 8]
    flat = np.array([10, 1, 2, 3], np.uint32)
    count[8](flat)
    assert flat.tolist() == [13, 2, 4, 6]


def test_host_data_is_converted_by_value(backend):
    add = shader(
        writable("y", "array<f32>"),
        "<storage> x: array<i32>",
        body="if (i < 4) { y[i] += f32(x[i]); }",
    )
    y = np.full((3, 2), 0.1, ">f8").T
    add[6](y, [1, 2, 3, 4])
    assert_allclose(y, [[1.1, 2.1, 3.1], [4.1, 0.1, 0.1]], 1e-6)
    assert y[1, 1] == 0.1  # What the kernel left alone keeps its precision.


def test_every_way_to_give_a_uniform(backend):
    fill = shader(
        writable("out", "array<f32>"),
        "<uniform> u: U",
        body="out[i] = u.scale * f32(u.n) + u.shift[i % 3];",
        before="struct U { scale: f32, shift: vec3f, n: u32, padding: u32 }",
    )
    values = {"scale": 0.5, "shift": (1, 2, 3), "n": 4}
    record = np.array([(4, 0.5, (1, 2, 3))], [("n", "u4"), ("scale", "f4"), ("shift", "f4", 3)])
    named = namedtuple("named", values)(**values)
    for given in (values, record, record[0], named, (0.5, (1, 2, 3), 4, 0), kb.array(record)):
        out = kb.zeros(4)
        fill[4](out, given)
        assert out.numpy().tolist() == [3, 4, 5, 3]
    fill[4](out, **values | {"n": 8})
    assert out.numpy().tolist() == [5, 6, 7, 5]


def test_repeated_launches_see_each_change(backend):
    add = shader(
        writable("out", "array<i32>"),
        "<uniform> u: U",
        body="out[i] += u.a * u.b + EXTRA;",
        before="struct U { a: i32, b: i32 } override EXTRA = 0;",
    )
    out, u = kb.zeros(16, np.int32), {"a": 1, "b": 1}
    for u["a"] in range(4):
        add[2](out, u)
        add.groups[2](out, u, EXTRA=100)
        add[out](u=u, out=out, EXTRA=u["a"])
    assert out.numpy().tolist() == [424] * 4 + [418] * 4 + [12] * 8
    with pytest.raises(TypeError, match=r"`u.a` .* float"):
        add[2](out, u | {"a": 0.5})


def test_a_large_uniform(backend):
    pick = shader(
        writable("out", "array<f32>"),
        "<uniform> table: array<vec4f, 100>",
        body="out[i] = table[i * 30].w;",
    )
    out, table = np.zeros(4), np.arange(400).reshape(100, 4)
    pick[4](out, table)
    assert_array_equal(out, table[::30, 3])


def test_a_reader_sees_an_array_as_it_was(backend, passed):
    flip = shader("<storage> a: array<u32>", writable("b", "array<u32>"), body="b[i] = a[63 - i];")
    values = np.arange(64, dtype=np.uint32)
    passed(lambda one: [flip[64](one, one) for _ in range(3)], values)
    assert values.tolist() == list(range(63, -1, -1))


SEVERAL = """
@group(1) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(7) var<storage> in: array<f32>;
@group(0) @binding(2) var<uniform> unused: f32;
@compute @workgroup_size(2, 2) fn copy(@builtin(global_invocation_id) id: vec3u) {
    out[id.y * 4 + id.x] = in[id.x];
}
@compute @workgroup_size(1) fn größe() { out[0] = f32(arrayLength(&out)); }
"""


def test_names_positions_and_grids(backend):
    module, source = kb.wgsl(SEVERAL), np.arange(1.0, 5)
    assert [kernel.__name__ for kernel in module] == ["copy", "größe"]
    for launch in (
        lambda out: module.copy[3, 1](source, out),
        lambda out: module.copy[4](0, source, out),
        lambda out: module.copy.groups[2](out=out, in_=source, unused=0),
        lambda out: module.copy[4, 2, 1](out=out, **{"in": source}),
    ):
        launch(out := np.zeros((3, 4)))
        assert out.tolist() == [[1, 2, 3, 4], [1, 2, 3, 4], [0, 0, 0, 0]]
    module.copy[out](source, out)
    module.größe[1](out)
    assert out[0, 0] == 12 and out[2, 3] == 4
    module.copy[0](source[:0], out)


@pytest.mark.large
def test_more_groups_than_a_dispatch_has(backend):
    mark = shader(writable("out", "array<u32>"), body="out[i] = i;")
    out = np.zeros(300_000, np.uint32)
    mark[out](out)
    assert_array_equal(out, np.arange(300_000))


def test_pictures_of_bytes_run_from_0_to_1(backend):
    text = """
    @group(0) @binding(0) var photo: texture_2d<f32>;
    @group(0) @binding(1) var how: sampler;
    @group(0) @binding(2) var out: texture_storage_2d<rgba8unorm, write>;
    @compute @workgroup_size(4, 4) fn main(@builtin(global_invocation_id) id: vec3u) {
        let uv = (vec2f(id.xy) + vec2(1.5, 0.5)) / vec2f(textureDimensions(photo));
        textureStore(out, id.xy, vec4(1 - textureSampleLevel(photo, how, uv, 0).rgb, 1));
    }"""
    invert = kb.wgsl(text).main
    photo = np.random.default_rng(0).integers(256, size=(4, 8, 3), dtype=np.uint8)
    out = np.zeros((4, 8, 4), np.uint8)
    invert[out](photo, "nearest repeat", out)
    assert_array_equal(out[..., :3], 255 - np.roll(photo, -1, 1))
    if backend.backend != "gl":  # It may have no linear filter.
        invert[out](photo, out)
        assert_array_equal(out[:, -1, :3], 255 - photo[:, -1])
    assert (out[..., 3] == 255).all()
    with pytest.raises(TypeError, match=r"takes the shape \(h, w, 4\), not \(4, 8, 3\)"):
        invert[8, 4](photo, photo.copy())
    with pytest.raises(TypeError, match=r"`how` .* is a sampler"):
        invert[8, 4](photo, out, how="cubic")


GOOD = {"p": np.zeros((2, 3)), "k": np.zeros(2, int), "u": {"dt": 1, "n": 2}, "N": 1}
SHARED = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"p": np.zeros((2, 2))},
            "`p` of kernel `main` is array<vec3<f32>>, which takes the shape (n, 3), "
            "not an array of shape (2, 2)",
        ),
        ({"p": np.zeros(12)}, "takes the shape (n, 3)"),
        ({"p": 1.5}, "not the number 1.5"),
        ({"p": [[0, 0, 0]]}, "a list cannot take the result"),
        ({"p": np.broadcast_to(0.0, (2, 3))}, "it is read-only"),
        ({"p": np.zeros((0, 3))}, "`p` of kernel `main` is empty"),
        ({"p": None}, "`p` of kernel `main` is None"),
        ({"k": np.zeros(2)}, "`k` of kernel `main` holds float64, which cannot become uint32"),
        ({"k": np.array([-1])}, "holds -1, which does not fit uint32"),
        ({"k": lambda: kb.zeros(2, np.int32)}, "create it with `dtype=u32`"),
        ({"p": SHARED, "k": SHARED.view("u4")}, "writes both `p` and `k`"),
        ({"u": {"dt": 1}}, "has no `n`"),
        ({"u": {"dt": 1, "n": 2, "dtt": 3}}, "U has no member `dtt`. Did you mean `dt`?"),
        ({"u": {"dt": 1, "n": 2.5}}, "`u.n` of kernel `main` holds float64"),
        ({"u": {"dt": [1, 2], "n": 2}}, "`u.dt` of kernel `main` is f32, which takes a number"),
        ({"u": np.zeros(2)}, "takes a dict or a structured array with dt, n"),
        ({"u": ...}, "`u` is missing, the U at @group(0) @binding(2)"),
        ({"u": ..., "dt": 1}, "of its members, `n` is"),
        ({"N": ...}, "override `N` has no default"),
        ({"N": 0.5}, "`N` of kernel `main` is u32, but got the float 0.5"),
        ({"kk": 1}, "no binding or override `kk`. Did you mean `k`?"),
    ],
)
def test_a_wrong_argument_is_named(changes, words):
    with kb.use("cpu"):
        main = shader(
            writable("p", "array<vec3f>"),
            writable("k", "array<u32>"),
            "<uniform> u: U",
            body="p[i] += u.dt; k[i] += u.n * N;",
            before="struct U { dt: f32, n: u32 } override N: u32;",
        )
        given = {n: v() if callable(v) else v for n, v in (GOOD | changes).items() if v is not ...}
        with pytest.raises((TypeError, ValueError)) as caught:
            main[2](**given)
    assert words in str(caught.value)


def test_a_wrong_module_is_explained():
    with pytest.raises(TypeError, match="takes WGSL as a str, not a bytes; decode it"):
        kb.wgsl(b"")
    with pytest.raises(AttributeError, match=r"no kernel `cpy`\. Did you mean `copy`\?"):
        kb.wgsl(SEVERAL).cpy  # noqa: B018
    with pytest.raises(TypeError, match="4 positional arguments are too many"):
        kb.wgsl(SEVERAL).copy[1](1, 2, 3, 4)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_subclass_of_ndarray_is_an_array(backend):
    matrix = np.matrix([[1, 2], [3, 4]], np.float32)
    shader(writable("a", "array<f32>"), body="a[i] *= 2;")[4](matrix)
    assert matrix.tolist() == [[2, 4], [6, 8]]


def test_written_columns_may_not_be_one_array():
    move = shader(writable("p", "array<P>"), body="p[i].x = 1;", before="struct P {x: f32, y: f32}")
    both = np.zeros((2, 4))
    with pytest.raises(TypeError, match=r"`p.x` of kernel `main` shares memory with `p.y`"):
        move[4]({"x": both[0], "y": both[0]})
    move[4]({"x": both[0], "y": both[1]})
    assert both.tolist() == [[1] * 4, [0] * 4]
