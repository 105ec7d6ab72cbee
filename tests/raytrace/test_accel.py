"""Rays against accels, by brute force. On cpu each test runs with Embree and without."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, vec3
from kernelbook.lang import index, sin
from kernelbook.raytrace import _embree
from kernelbook.raytrace._fitting import fitted
from kernelbook.raytrace._replica import topology_of
from kernelbook.raytrace._topology import tree_over_triangles
from tests.raytrace.brute_force import all_hits, assert_agrees, world_triangles

EYE = np.eye(4)


@pytest.fixture(params=["own trees", "Embree"])
def tracer(request, backend, monkeypatch):
    """The number of rays that suits the backend."""
    if request.param == "own trees":
        monkeypatch.setenv("KERNELBOOK_EMBREE", "0")
    elif backend.backend != "cpu" or _embree.embree() is None:
        pytest.skip("Embree serves only cpu, where it is installed")
    return 40 if backend.backend == "debug" else 1500


def soup(count, seed=0, size=0.25):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-1, 1, (count, 1, 3)) + rng.normal(0, size, (count, 3, 3))
    return kb.Mesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))


def rays(count, seed=1):
    rng = np.random.default_rng(seed)
    origins = rng.uniform(-2, 2, (count, 3))
    return origins, (rng.uniform(-1, 1, (count, 3)) - origins) * rng.uniform(0.01, 50, (count, 1))


def build(*pairs):
    accel = kb.Accel()
    return accel, {accel.add(mesh, matrix): (mesh, matrix) for mesh, matrix in pairs}


def crowd(seed=2):
    rng, meshes = np.random.default_rng(seed), [soup(60), kb.Mesh.box(), soup(1, 3, 1.0)]
    for number in range(14):
        turn = kb.rotate(rng.uniform(0, 360), rng.normal(size=3))
        stretch = kb.scale(rng.uniform(0.15, 0.4, 3) * rng.choice([-1, 1], 3))
        yield meshes[number % 3], kb.translate(rng.uniform(-1, 1, 3)) @ turn @ stretch
    yield kb.Mesh.quad(), kb.translate(0, 0, -1.5) @ kb.scale(3)


SCENES = {
    "soup": lambda: [(soup(300), EYE)],
    "panels": lambda: [(kb.Mesh.box(), kb.rotate(20) @ kb.scale(0.5)), (soup(5, 4, 1.0), EYE)],
    "instances": crowd,
}


@pytest.mark.parametrize("scene", SCENES)
def test_hits_agree_with_brute_force(tracer, scene):
    accel, placed = build(*SCENES[scene]())
    origins, directions = rays(tracer)
    assert_agrees(accel.trace(origins, directions), placed, origins, directions)


def test_adding_moving_and_removing(tracer):
    accel, placed = build(*crowd())
    origins, directions = rays(tracer)
    accel.trace(origins, directions)
    for step in range(3):
        accel.remove(step)
        del placed[step]
        placed[5] = placed[5][0], kb.translate(step / 3, 0, 0) @ kb.scale(0.4)
        accel.set_transform(5, placed[5][1])
        new = soup(70, step + 7), kb.scale(0.6)
        placed[accel.add(*new)] = new
        assert_agrees(accel.trace(origins, directions), placed, origins, directions)
    assert list(placed)[-3:] == [15, 16, 17] and len(accel) == len(placed)


@kb.kernel
def wave(rest: Array[vec3], moved: Array[vec3], time: f32):
    moved[index()] = rest[index()] + 0.5 * sin(2 * rest[index()].yzx + time)


@kb.kernel
def nearest(accel: kb.Accel, origins: Array[vec3], directions: Array[vec3], hits: Array[kb.Hit]):
    hits[index()] = accel.closest(origins[index()], directions[index()])


@pytest.mark.parametrize("triangles", [8, 200])
def test_a_refit_follows_an_array_that_a_kernel_wrote(tracer, triangles):
    mesh = soup(triangles, size=0.25 if triangles > 8 else 0.8)
    accel, placed = build((mesh, EYE), (mesh, kb.translate(0.5, 0, 0) @ kb.rotate(40)))
    rest, moved = kb.array(mesh.vertices), kb.zeros(len(mesh.vertices), vec3)
    origins, directions = rays(tracer)
    on_device, hits = (kb.array(origins), kb.array(directions)), kb.zeros(tracer, kb.Hit)
    for time in (0.0, 1.0, 2.0):
        wave[len(rest)](rest, moved, time)
        mesh.update(moved)
        np.testing.assert_array_equal(mesh.vertices, moved.numpy())
        np.testing.assert_array_equal(mesh.bounds, [mesh.vertices.min(0), mesh.vertices.max(0)])
        wave[len(rest)](rest, moved, 9.0)  # The mesh has its own copy.
        for _ in range(2):
            nearest[tracer](accel, *on_device, hits)
            assert_agrees(hits.numpy(), placed, origins, directions)


@pytest.mark.parametrize("rings", [3, 12])
@pytest.mark.parametrize("offset", [0, 100])
def test_no_ray_leaks_through_an_edge_or_a_vertex(tracer, rings, offset):
    rng, ball = np.random.default_rng(5), kb.Mesh.sphere(rings)
    matrix = kb.translate(offset, 0, 0) @ kb.rotate(33, (1, 2, 3)) @ kb.scale(1, 0.7, 1.3)
    accel, placed = build((ball, matrix))
    triangles = world_triangles(placed)[0]
    count = tracer if tracer < 100 else 40 * tracer
    a, b, _ = np.moveaxis(triangles[rng.integers(len(triangles), size=count)], 1, 0)
    targets = a + (b - a) * rng.choice([0, 1, 0.5, 0.123], (count, 1))
    origins = np.float32(matrix[:3, 3] + rng.uniform(-0.2, 0.2, (count, 3)))
    hits = accel.trace(origins, targets - origins)
    assert hits["valid"].all()
    np.testing.assert_allclose(hits["t"], 1, atol=1e-3)


@pytest.mark.large
def test_no_ray_leaks_that_grazes_a_wall_on_its_way_to_an_edge(tracer):
    rng, turn = np.random.default_rng(6), kb.rotate(33, (1, 2, 3))
    targets, origins = rng.uniform(-0.9, 0.9, (2, 20 * tracer, 3))
    targets[:, :2], origins[:, 1] = 1, 1 - 10 ** rng.uniform(-5.3, -4, len(origins))
    targets, origins = (np.float32(points @ turn[:3, :3].T) for points in (targets, origins))
    assert build((kb.Mesh.box(), turn))[0].trace(origins, targets - origins)["valid"].all()


def test_axis_parallel_rays_through_a_grid_s_edges(tracer):
    y, x = np.mgrid[:9, :9]
    corner = (9 * y + x)[:-1, :-1].reshape(-1, 1)
    faces = np.concatenate([corner + np.array([0, 1, 10]), corner + np.array([0, 10, 9])])
    for axis in range(3):
        vertices = np.roll(np.stack([0 * x, x, y], -1).reshape(-1, 3), axis, axis=1)
        accel, _ = build((kb.Mesh(vertices, faces), EYE))
        inner = vertices.reshape(9, 9, 3)[1:-1, 1:-1].reshape(-1, 3)
        points = np.concatenate([inner, (inner[:-1] + inner[1:]) / 2])[:tracer]
        for sign in (1.0, -1.0):
            hits = accel.trace(points - 2 * sign * EYE[axis, :3], sign * EYE[axis, :3])
            np.testing.assert_allclose(hits["t"], 2, rtol=1e-6)
        assert not accel.trace(points + EYE[axis, :3], EYE[(axis + 1) % 3, :3])["valid"].any()


@kb.kernel
def filtered(accel: kb.Accel, origins: Array[vec3], directions: Array[vec3], out: Array[f32, 2]):
    i = index()
    origin, direction, seen = origins[i], directions[i], vec3(0)

    def count(hit):
        seen.x += 1
        seen.y += f32(hit.t < seen.z)
        seen.z = hit.t
        return False

    out[i, 0] = accel.closest(origin, direction, filter=lambda hit: hit.instance % 2 == 1).t
    out[i, 1] = f32(accel.any(origin, direction, filter=count))
    out[i, 2], out[i, 3] = seen.xy
    out[i, 4] = f32(accel.any(origin, direction, 0.9, t_min=0.5))


def test_a_filter_sees_each_hit_once_in_order_even_where_they_coincide(tracer):
    mesh, wall = soup(60, size=0.4), (kb.Mesh.quad(), kb.scale(2))
    accel, placed = build((mesh, EYE), (mesh, EYE), (mesh, EYE), wall, wall)
    origins, directions = (np.float32(x) for x in rays(tracer))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) / 2
    out = np.zeros((tracer, 5), np.float32)
    filtered[tracer](accel, origins, directions, out)
    triangles, instances, _ = world_triangles(placed)
    t, _, _, inside = all_hits(triangles, origins, directions)
    clear = (np.abs(inside) > 1e-4).all(axis=1)
    t, out = np.where((inside > 0) & (t > 0), t, np.inf)[clear], out[clear]
    np.testing.assert_allclose(out[:, 0], t[:, instances % 2 == 1].min(axis=1), atol=1e-4)
    assert not out[:, 1].any() and not out[:, 3].any()
    np.testing.assert_array_equal(out[:, 2], np.isfinite(t).sum(axis=1))
    np.testing.assert_array_equal(out[:, 4], ((t > 0.5) & (t < 0.9)).any(axis=1))


@pytest.mark.parametrize("scene", ["soup", "panels"])
def test_t_min_at_a_hit_goes_on_to_the_next(tracer, scene):
    accel, _ = build(*SCENES[scene]())
    origins, directions = rays(tracer)
    first = accel.trace(origins, directions)
    again = accel.trace(origins, directions, t_min=first["t"])
    assert again["valid"].any() and (again["t"] > first["t"])[first["valid"]].all()
    assert not accel.trace(origins, directions, t_max=first["t"])["valid"].any()


@pytest.mark.parametrize("scene", ["soup", "panels", "empty", "no faces"])
def test_unsound_rays_miss(tracer, scene):
    nothing = {"empty": list, "no faces": lambda: [(kb.Mesh(np.zeros((3, 3)), []), EYE)]}
    accel, _ = build(*(SCENES | nothing)[scene]())
    bad = [(np.nan, 0, 1), (np.inf, 0, 0), (0, -np.inf, 1), (3e38, 3e38, 0)]
    assert not accel.trace((0, 0, 0), [(0, 0, 0), *bad])["valid"].any()
    assert not accel.trace(bad, (0, 0, 1))["valid"].any()
    assert not accel.trace((0, 0, 0), (0, 0, 1), [np.nan, 0, -1])["valid"].any()
    assert accel.trace(*rays(20))["valid"].any() == (scene in SCENES)
    assert accel.trace(np.zeros((0, 3)), (0, 0, 1)).shape == (0,)


def test_degenerate_triangles_are_never_hit(tracer):
    good = soup(100)
    line = [(0, 0, 0), (1, 0, 0), (-1, 0, 0)]
    flat = 300 + np.array([(0, 0, 0), (0, 1, 1), (0, 1, 2)] * 20)
    mesh = kb.Mesh([*good.vertices, *line], [*good.faces, *flat])
    accel, _ = build((mesh, EYE))
    origins, directions = rays(tracer)
    assert_agrees(accel.trace(origins, directions), {0: (good, EYE)}, origins, directions)
    assert (accel.trace(origins, -origins)["triangle"] < 100).all()


@pytest.mark.parametrize(("size", "offset"), [(1e-9, 0), (1e9, 0), (1, 300), (1e-6, 1e-4)])
@pytest.mark.parametrize("baked", [True, False])
def test_tiny_huge_and_far_off_geometry(tracer, size, offset, baked):
    mesh, matrix = soup(100, size=0.4), kb.translate(offset) @ kb.scale(size)
    if baked:
        mesh, matrix = kb.Mesh(mesh.vertices * size + offset, mesh.faces), EYE
    accel, placed = build((mesh, matrix))
    origins, directions = rays(tracer)
    origins = origins * size + offset
    hits = accel.trace(origins, directions)
    assert_agrees(hits, placed, origins, directions, size, margin=0.02 if offset else 1e-3)


@pytest.mark.parametrize("size", [1e-7, 1e-9])
def test_a_speck_is_hit_only_by_rays_that_pass_through_it(tracer, size):
    accel, _ = build((kb.Mesh.box(), kb.rotate(30, (1, 2, 3)) @ kb.scale(size)))
    assert not accel.trace(*rays(tracer))["valid"].any()
    assert accel.trace((0, 0, 1), (0, 0, -1))["t"] == pytest.approx(1)


@kb.kernel
def second_hit(accel: kb.Accel, out: Array[f32]):
    origin = vec3(0.1, 0.2, 5)

    def wander(hit):
        origin.x += 100
        return origin.x > 150

    out[0] = accel.closest(origin, vec3(0, 0, -1), filter=wander).t


def test_a_filter_cannot_move_the_ray(backend):
    out = np.zeros(1, np.float32)
    second_hit[1](build((kb.Mesh.box(), EYE))[0], out)
    assert out[0] == 6


def height_of(topology):
    heights = np.zeros(2 * len(topology.children) + 1, int)
    for node, children in enumerate(topology.children):
        heights[node] = 1 + heights[children].max()
    return heights.max()


def test_a_tree_that_wants_to_be_deep_fits_the_stack(tracer):
    sizes = 1.15 ** np.arange(-150, 150.0)
    corners = np.array([(-1, -1, 1), (2, -1, 1), (-1, 2, 1)]) * sizes[:, None, None]
    mesh = kb.Mesh(corners.reshape(-1, 3), np.arange(900).reshape(-1, 3))
    assert height_of(topology_of(mesh)) > 20
    assert height_of(tree_over_triangles(mesh.vertices, mesh.faces, mesh.bounds, 12)) <= 12
    accel, _ = build((mesh, EYE))
    wanted = np.arange(0, 300, 1 if tracer > 100 else 30)
    origins = np.outer(sizes[wanted], (0, 0, 0.95))
    np.testing.assert_array_equal(accel.trace(origins, (0, 0, 1))["triangle"], wanted)


def test_many_copies_of_one_triangle(tracer):
    mesh = kb.Mesh([(0, 0, 0), (1, 0, 0), (0, 1, 0)], [(0, 1, 2)] * 500)
    assert height_of(topology_of(mesh)) == 9
    assert build((mesh, EYE))[0].trace((0.2, 0.2, 1), (0, 0, -1))["t"] == pytest.approx(1)


def surface(boxes):
    sides = boxes[..., 1, :] - boxes[..., 0, :]
    return (sides * np.roll(sides, 1, -1)).sum(-1)


def swept_cost(boxes):
    """The nodes' surface, in the tree that tries every split along each axis."""
    if len(boxes) == 1:
        return 0
    options = []
    for axis in range(3):
        ordered = boxes[np.argsort(boxes[:, :, axis].sum(1))]
        left, right = (
            surface(np.stack([np.minimum.accumulate(b[:, 0]), np.maximum.accumulate(b[:, 1])], 1))
            * np.arange(1, len(b) + 1)
            for b in (ordered, ordered[::-1])
        )
        costs = left[:-1] + right[-2::-1]
        options.append((costs.min(), axis, np.split(ordered, [costs.argmin() + 1])))
    return left[-1] / len(boxes) + sum(map(swept_cost, min(options)[2]))


@pytest.mark.parametrize("mesh", [soup(2000, size=0.03), kb.Mesh.sphere(24)], ids=repr)
def test_a_tree_is_about_as_good_as_a_full_sah_sweep(mesh):
    corners = mesh.vertices[mesh.faces]
    leaves, topology = np.stack([corners.min(1), corners.max(1)], 1), topology_of(mesh)
    assert sorted(topology.children.ravel()) == list(range(-len(leaves), len(leaves) - 2))
    cost = surface(fitted(topology, leaves)[: len(topology.children)]).sum()
    assert cost < 1.2 * swept_cost(leaves)


@kb.struct
class World:
    accel: kb.Accel
    height: f32


def drop(accel: kb.Accel, height):
    return accel.closest(vec3(0.1, 0.2, height), vec3(0, 0, -1))


@kb.kernel
def in_a_struct(world: World, out: Array[i32]):
    out[0] = drop(world.accel, world.height).instance


def test_an_accel_in_a_struct_follows_changes_and_resets(backend):
    accel, out = kb.Accel(), kb.zeros(1, i32)
    for expected in (-1, 0, 1):
        for _ in range(2):
            in_a_struct[1](World(accel, 10), out)
            assert out.numpy()[0] == expected
        accel.add(kb.Mesh.quad(), kb.translate(0, 0, expected))
    backend.reset()
    assert accel.trace((0, 0, 5), (0, 0, -1))["instance"] == 2


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: kb.Mesh([(0, 0, 0), (0, np.nan, 0)], []), ValueError, "vertex 1 is"),
        (lambda: kb.Mesh(np.zeros((3, 3)), [(0, 1, 2), (0, 1, 3)]), ValueError, "face 1 is"),
        (lambda: kb.Mesh(np.zeros((3, 3)), [(0, 1, -1)]), ValueError, "from 0 to 2"),
        (lambda: kb.Mesh(np.zeros((4, 3)), [(0, 1, 2, 3)]), ValueError, r"\(n, 3\)"),
        (lambda: kb.Mesh(np.zeros((3, 3)), [(0, 1, 1.5)]), TypeError, "integers"),
        (lambda: kb.Mesh.quad().update(np.zeros((5, 3))), ValueError, "new `kb.Mesh`"),
        (lambda: kb.Accel().add(kb.Mesh.quad(), kb.scale(0)), ValueError, "flattens"),
        (lambda: kb.Accel().add(kb.Mesh.quad(), kb.translate(1, 2, 3).T), ValueError, r"`\.T`"),
        (lambda: kb.Accel().remove(3), KeyError, "no instance 3"),
        (lambda: kb.Accel().trace(np.zeros((2, 3)), np.ones((3, 3))), ValueError, "broadcast"),
        (lambda: nearest[1](kb.Scene(), [], [], []), TypeError, r"pass its `\.accel`"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_a_nan_from_a_kernel_leaves_the_mesh_as_it_was(backend):
    mesh = kb.Mesh.quad()
    before, broken = mesh.vertices, mesh.vertices.copy()
    broken[2, 1] = np.nan
    with pytest.raises(ValueError, match="vertex 2 is"):
        mesh.update(kb.array(broken))
    np.testing.assert_array_equal(mesh.vertices, before)
