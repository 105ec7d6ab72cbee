"""Every ray against every triangle, in float64."""

import numpy as np


def all_hits(triangles, origins, directions):
    """t, u, v and the least of the three weights, each of shape (rays, triangles)."""
    a, b, c = np.moveaxis(np.asarray(triangles, np.float64), 1, 0)
    origins, directions = (np.asarray(x, np.float64)[:, None] for x in (origins, directions))
    across, turn = np.cross(directions, c - a), np.cross(origins - a, b - a)
    with np.errstate(all="ignore"):
        scale = 1 / ((b - a) * across).sum(-1)
        u, v = ((origins - a) * across).sum(-1) * scale, (directions * turn).sum(-1) * scale
        t = ((c - a) * turn).sum(-1) * scale
        return t, u, v, np.nan_to_num(np.minimum(np.minimum(u, v), 1 - u - v), nan=-1)


def world_triangles(placed):
    """From {instance: (mesh, matrix)}: the triangles, and each one's instance and number."""
    parts = [
        (mesh.vertices @ np.asarray(m)[:3, :3].T + np.asarray(m)[:3, 3])[mesh.faces]
        for mesh, m in placed.values()
    ]
    instances = np.repeat(list(placed), [len(part) for part in parts])
    return np.concatenate(parts), instances, np.concatenate([np.arange(len(p)) for p in parts])


def assert_agrees(hits, placed, origins, directions, size=1.0, margin=1e-3):
    """Rays that pass within `margin` of an edge, or have two hits as near, may go either way."""
    triangles, instances, numbers = world_triangles(placed)
    origins, directions = np.float32(origins), np.float32(directions)
    t, u, v, inside = all_hits(triangles, origins, directions)
    ahead = np.where((inside > -margin) & (t > 0), t, np.inf)
    each, best = np.arange(len(t)), ahead.argmin(axis=1)
    nearest = ahead[each, best]
    is_alone = (ahead <= nearest[:, None] * (1 + margin / 10)).sum(axis=1) == 1
    clear, misses = (
        np.isfinite(nearest) & is_alone & (inside[each, best] > margin),
        np.isinf(nearest),
    )
    assert clear.sum() > len(t) / 20 and (clear | misses).mean() > 0.6

    missed = hits[misses]
    assert not missed["valid"].any() and np.isposinf(missed["t"]).all()
    assert (missed["triangle"] == -1).all() and (missed["instance"] == -1).all()
    found, each, best = hits[clear], each[clear], best[clear]
    assert found["valid"].all()
    np.testing.assert_array_equal(found["instance"], instances[best])
    np.testing.assert_array_equal(found["triangle"], numbers[best])
    lengths = np.linalg.norm(np.float64(directions[clear]), axis=1)
    np.testing.assert_allclose(found["t"] * lengths, nearest[clear] * lengths, 0, margin * size)
    np.testing.assert_allclose(found["u"], u[each, best], 0, margin)
    np.testing.assert_allclose(found["v"], v[each, best], 0, margin)
    points = origins[clear] + nearest[clear, None] * directions[clear]
    np.testing.assert_allclose(found["position"], points, 0, margin * size)
    a, b, c = np.moveaxis(triangles[best], 1, 0)
    mirrored = [np.sign(np.linalg.det(placed[n][1])) for n in instances[best]]
    normals = np.cross(b - a, c - a) * np.array(mirrored)[:, None]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    np.testing.assert_allclose(found["normal"], normals, 0, margin)
