"""WebGPU's rules for rasterising, in NumPy, for triangles that need no clipping."""

import numpy as np

ONE, FOUR = [(0.5, 0.5)], [(0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875)]


def weights(corners, size, place=ONE[0]):
    """Of each corner at that place in each pixel, and whether the triangle covers it."""
    screen = (corners[:, :2] / corners[:, 3:] * (0.5, -0.5) + 0.5) * size
    points = np.rint(screen * 256).astype(np.int64)
    y, x = (np.mgrid[: size[1], : size[0]] + np.reshape(place[::-1], (2, 1, 1))) * 256
    (ax, ay), (bx, by) = points[[1, 2, 0]].T, points[[2, 0, 1]].T
    dx, dy = bx - ax, by - ay
    edges = dx * (y[..., None] - ay) - dy * (x[..., None] - ax)
    area = edges[0, 0].sum()
    dx, dy, edges = (np.sign(area) * each for each in (dx, dy, edges))
    is_top_left = (dy < 0) | ((dy == 0) & (dx > 0))
    return edges / (abs(area) or 1), ((edges > 0) | (edges == 0) & is_top_left).all(-1), area < 0


def picture(positions, colours, size, depth="less", cull=None, blend=None, places=ONE, start=1):
    """Of triangles of three vertices each, whose colours are interpolated."""
    shape = (len(places), *size[::-1])
    image, depths = np.zeros((*shape, 4)), np.full(shape, float(start))
    for corners, paint in zip(positions.reshape(-1, 3, 4), colours.reshape(-1, 3, 4), strict=True):
        at_centre, _, is_front = weights(corners, size)
        if cull == ("front" if is_front else "back"):
            continue
        with np.errstate(all="ignore"):
            source = at_centre / corners[:, 3] @ paint / (at_centre @ (1 / corners[:, 3:]))
        alpha = source[..., 3:]
        for old, nearest, place in zip(image, depths, places, strict=True):
            here, covered, _ = weights(corners, size, place)
            z = here @ (corners[:, 2] / corners[:, 3])
            if depth not in (None, "always"):
                covered &= getattr(np, depth)(z, nearest)
            over = np.dstack([source[..., :3] * alpha, alpha]) + old * (1 - alpha)
            old[covered] = {None: source, "add": old + source, "alpha": over}[blend][covered]
            nearest[covered] = z[covered] if depth else nearest[covered]
    return image.mean(0), depths[0]
