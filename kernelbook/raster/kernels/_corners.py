"""The corners of triangles, for every backend. Points and lines become quads here."""

from kernelbook.lang import length, vec2, vec4
from kernelbook.raster._stages import check_face, flat_zero, fragment, shade_vertex, smooth_zero

__all__ = ["check_face", "corner", "flat_zero", "fragment", "smooth_zero"]
__trusted__ = True


def corner(stages, inputs, v, instance):
    """The clip position, the values to interpolate and the flat ones."""
    if stages.corners == 3:
        position, smooth, flat, _ = shade_vertex(stages, inputs, v, instance, vec2(0))
        return position, smooth, flat
    _, _, faces, size = inputs
    quad, side = int(v) >> 2, vec2(v & 1, (v >> 1) & 1)
    if stages.corners == 2:
        return _of_line(stages, inputs, faces, quad, instance, side, size)
    uv = vec2(side.x, 1 - side.y)
    position, smooth, flat, width = shade_vertex(stages, inputs, _end(faces, quad), instance, uv)
    return _moved(position, (2 * side - 1) * max(width, 0) / size), smooth, flat


def _end(faces, number):
    if faces is None:
        return number
    return faces[number]


def _moved(position, offset):
    return vec4(position.xy + offset * position.w, position.zw)


def _of_line(stages, inputs, faces, line, instance, side, size):
    a, first, flat, width = shade_vertex(stages, inputs, _end(faces, 2 * line), instance, vec2(0))
    b, last, _, _ = shade_vertex(stages, inputs, _end(faces, 2 * line + 1), instance, vec2(0))
    # Its direction in the picture is known only for the part that is in the range of depths.
    start, stop = _inside(0.0, 1.0, a.z, b.z)
    start, stop = _inside(start, stop, a.w - a.z, b.w - b.z)
    p, q = _between(a, b, start), _between(a, b, stop)
    along = (q.xy * p.w - p.xy * q.w) * size
    along = along / max(max(abs(along.x), abs(along.y)), 1e-37)
    across = vec2(-along.y, along.x) / max(length(along), 1e-3) * width / size
    position = _moved(q if side.x > 0 else p, (2 * side.y - 1) * across)
    position.z = min(max(position.z, 0), position.w)
    if not start < stop:
        position = vec4(0, 0, -1, 1)
    if first is None:
        return position, None, flat
    return position, _between(first, last, stop if side.x > 0 else start), flat


def _inside(start, stop, at_first, at_last):
    """Narrows a stretch of the line to where something that is linear along it is not negative."""
    if at_first < 0 and at_last < 0:
        return 1.0, 0.0
    if at_first < 0:
        return max(start, at_first / (at_first - at_last)), stop
    if at_last < 0:
        return start, min(stop, at_first / (at_first - at_last))
    return start, stop


def _between(a, b, t):
    return a * (1 - t) + b * t
