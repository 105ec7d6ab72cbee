"""Rays, the path tracer, the rasteriser and live views."""

import numpy as np

import kernelbook as kb
from kernelbook.commands.cases._case import case, expect, random
from kernelbook.lang import Image, index, vec4


def _distances(triangles, origins, directions):
    """From each ray to each triangle, by solving origin + t * direction = a + u * ab + v * ac."""
    a, b, c = triangles.transpose(1, 0, 2)
    columns = np.broadcast_arrays(-directions[:, None], b - a, c - a)
    solved = np.linalg.solve(np.stack(columns, -1), (origins[:, None] - a)[..., None])
    t, u, v = solved[..., 0].transpose(2, 0, 1)
    return np.where((t > 0) & (u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)


@case()
def rays():
    rng = random()
    # Enough of them for a tree.
    triangles = rng.uniform(-1, 1, (100, 1, 3)) + rng.uniform(-0.4, 0.4, (100, 3, 3))
    accel = kb.Accel()
    mesh = kb.Mesh(triangles.reshape(-1, 3), np.arange(300).reshape(-1, 3))
    accel.add(mesh, kb.translate(0, 0, 3))
    origins, directions = rng.uniform(-0.3, 0.3, (2, 64, 3))
    directions[:, 2] = 1
    hits = accel.trace(origins, directions)
    t = _distances(triangles + np.array([0, 0, 3]), origins, directions)
    valid = np.isfinite(t.min(1))
    expect("the triangles hit", hits["triangle"], np.where(valid, t.argmin(1), -1))
    expect("their distances", hits["t"][valid], t.min(1)[valid], 1e-4)


@case()
def render():
    """Inside a closed room that glows evenly, each bounce adds the glow times the albedo."""
    albedo = np.array([0.25, 0.5, 0.75])
    scene = kb.Scene()
    scene.add(kb.Mesh.box(), tuple(albedo), emission=1, two_sided=True)
    scene.camera = kb.Camera(position=(0.1, 0.2, 0.3), target=(0, 0, -1))
    size, spp = ((4, 4), 8) if kb.device().kind == "interpreter" else ((16, 16), 16)
    picture = scene.render(size, spp, max_depth=3, progress=False)
    expect("the mean radiance", picture.mean((0, 1)), 1 + albedo + albedo**2, 0.04)


def _corner(position):
    return vec4(position, 0.5, 1), position


def _colour(position):
    return vec4(position, 0, 1)


@case()
def raster():
    """Two triangles share a diagonal through pixels' centres, and have to cover each once."""
    corners, target = [(-1.0, -1), (1, -1), (-1, 1), (1, 1)], kb.Framebuffer((8, 8))
    rasterizer = kb.Rasterizer(_corner, _colour, depth=None, cull="back", blend="add")
    rasterizer.draw(target, corners, faces=[(0, 1, 2), (2, 1, 3)])
    y, x = (np.mgrid[:8, :8] + 0.5) / 4 - 1
    expect("a square", target.color.numpy(), np.dstack([x, -y, 0 * x, 1 + 0 * x]), 1e-3)


@kb.kernel
def _gradient(image: Image, blue: float):
    i, j = index()
    image[i, j] = vec4(i / 10, j / 20, blue, 1)


@case()
def live_view():
    with kb.live(_gradient, size=(21, 11), blue=kb.slider(0.2, 0, 1)) as view:
        view.set(blue=0.6)
        picture = view.snapshot()
    i, j = np.mgrid[:11, :21]
    wanted = np.stack(np.broadcast_arrays(i / 10, j / 20, 0.6, 1), -1)
    expect("a snapshot", picture / 255, wanted, 1 / 255)
