"""Accels that change between launches, are copied, or are shared by threads and devices."""

import copy
import pickle
import threading

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.raytrace import _clustering
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._scope import scoped
from tests.raytrace.brute_force import assert_agrees
from tests.raytrace.test_accel import EYE, build, nearest, rays, soup, tracer  # noqa: F401

DOWN = (0.1, 0.2, 9), (0, 0, -1)


def somewhere(rng):
    turn = kb.rotate(rng.uniform(0, 360), rng.normal(size=3))
    return kb.translate(rng.uniform(-0.6, 0.6, 3)) @ turn @ kb.scale(rng.uniform(0.1, 0.9))


def change_at_random(rng, accel, placed):
    """The first instance stays, so that there is something to hit."""
    action, number = rng.integers(6), rng.choice(list(placed))
    mesh = placed[number][0]
    if action <= 2:
        size = rng.choice([0, 1, 2, 12, 30, 49, 70])
        new = soup(size, rng.integers(999), 0.5) if action else mesh, somewhere(rng)
        placed[accel.add(*new)] = new
    elif action == 3 and number:
        accel.remove(number)
        del placed[number]
    elif action == 4 and number:
        placed[number] = mesh, somewhere(rng)
        accel.set_transform(number, placed[number][1])
    else:
        moved = np.float32(mesh.vertices[:, [1, 2, 0]])
        mesh.update(kb.array(moved) if rng.integers(2) else moved)


@pytest.mark.large
def test_a_long_run_of_changes(tracer):  # noqa: F811
    rng, (origins, directions) = np.random.default_rng(3), rays(200)
    accel, placed = build((soup(20, size=0.5), EYE))
    on_device, hits = (kb.array(origins), kb.array(directions)), kb.zeros(200, kb.Hit)
    for _ in range(30):
        for _ in range(rng.integers(1, 3)):
            change_at_random(rng, accel, placed)
        nearest[200](accel, *on_device, hits)
        assert_agrees(hits.numpy(), placed, origins, directions)


@pytest.mark.large
def test_a_launch_that_was_prepared_before_a_change_sees_it_whole(tracer):  # noqa: F811
    small, large = soup(60, 1), soup(400, 2)
    accel, placed = build((large, kb.scale(0.5)), (small, EYE), (large, kb.translate(0.5)))
    (origins, directions), hits = rays(200), np.zeros(200, kb.Hit.dtype)

    def as_another_thread(launch):
        with scoped(observer=None):
            accel.remove(0)
            accel.trace(*DOWN)

    with scoped(observer=as_another_thread):
        nearest[200](accel, origins, directions, hits)
    del placed[0]
    assert_agrees(hits, placed, origins, directions)


@pytest.mark.parametrize("traces", [False, True])
def test_a_change_during_a_launch_does_not_mislead_the_next(monkeypatch, traces):
    accel, _ = build((kb.Mesh.quad(), EYE))
    kernel, run = kb.kernel(nearest), Launch.run

    def run_and_change(launch):
        plan = run(launch)
        monkeypatch.undo()
        accel.add(kb.Mesh.sphere(8), kb.translate(0, 0, 2))
        if traces:
            accel.trace(*DOWN)
        return plan

    with kb.use("cpu"):
        ray, hits = [kb.array([each], kb.vec3) for each in DOWN], kb.zeros(1, kb.Hit)
        accel.trace(*DOWN)
        monkeypatch.setattr(Launch, "run", run_and_change)
        for instance in (0, 1):
            kernel[1](accel, *ray, hits)
            assert hits.numpy()["instance"] == instance


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_keeps_the_numbers_and_goes_its_own_way(clone):
    accel, _ = build(*((kb.Mesh.quad(), kb.translate(0, 0, z)) for z in range(4)))
    accel.remove(0)
    accel.remove(3)
    twin = clone(accel)
    assert twin.trace(*DOWN)["instance"] == 2
    twin.remove(2)
    assert [each.trace(*DOWN)["t"] for each in (accel, twin)] == [7, 8]
    assert twin.add(kb.Mesh.quad()) == 4


def test_a_copy_of_a_moved_mesh_has_the_new_normals():
    quad = kb.Mesh.quad()
    mesh = kb.Mesh(quad.vertices, quad.faces, normals=[(0, 0, 1)] * 4)
    mesh.update(quad.vertices[:, [2, 0, 1]])
    np.testing.assert_array_equal(copy.deepcopy(mesh).normals, [(1, 0, 0)] * 4)


def test_an_update_cannot_take_an_instance_out_of_range():
    mesh = kb.Mesh.quad()
    accel, _ = build((mesh, EYE), (mesh, kb.scale(1e8)))
    with pytest.raises(ValueError, match="instance 1 takes the mesh farther"):
        mesh.update(mesh.vertices * 1e8)
    np.testing.assert_array_equal(accel.bounds[1], (1e8, 1e8, 0))


def test_vertices_that_a_reset_took_are_asked_for_again(backend):
    mesh = kb.Mesh.quad()
    (accel, _), vertices = build((mesh, EYE)), mesh.vertices
    mesh.update(kb.array(vertices))
    backend.reset()
    with pytest.raises(ValueError, match=r"mesh\.update"):
        accel.trace(*DOWN)
    mesh.update(vertices)
    assert accel.trace(*DOWN)["t"] == 9


def test_a_reset_in_the_middle_of_a_build_leaves_no_tree(monkeypatch):
    monkeypatch.setenv("KERNELBOOK_EMBREE", "0")
    (accel, placed), (origins, directions) = build((soup(300), EYE)), rays(200)
    choose = _clustering.choose_partners

    class Stopping:
        def __getitem__(self, grid):
            cpu._connection.sessions.stop_all()  # What a reset does before it waits for the device.
            return choose[grid]

    with kb.use("cpu") as cpu:
        with monkeypatch.context() as patch, pytest.raises(kb.KernelError, match="was built"):
            patch.setattr(_clustering, "choose_partners", Stopping())
            accel.trace(*DOWN)
        cpu.reset()
        assert_agrees(accel.trace(origins, directions), placed, origins, directions)


@pytest.mark.large
def test_threads_on_two_devices_share_a_moving_mesh(backend):
    """One builds trees on cpu while it holds its device, and the other needs its vertices."""
    mesh = kb.Mesh.sphere(6)
    accel, _ = build(*((mesh, kb.translate(3 * x, 0, 0)) for x in range(5)))
    vertices, expected, found = kb.array(mesh.vertices), accel.trace(*DOWN)["t"], []

    def work(device):
        with kb.use(device):
            for _ in range(15):
                if device is backend:
                    mesh.update(vertices)
                found.append(accel.trace(*DOWN)["t"])

    devices = backend, kb.device("cpu")
    threads = [threading.Thread(target=work, args=[each], daemon=True) for each in devices]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    np.testing.assert_allclose(found, [expected] * 30, rtol=1e-5)
