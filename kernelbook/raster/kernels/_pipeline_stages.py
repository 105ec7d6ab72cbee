"""The two stages of a render pipeline, and the checks of its faces."""

from kernelbook.ir._stages import COLOR, DISCARDED, IS_FRONT, IS_VERTEX, POSITION, VALUES, VERTEX
from kernelbook.lang import Const, bitcast, f32, index, u32, vec4
from kernelbook.lang._private import scratch
from kernelbook.raster.kernels._corners import check_face, corner, flat_zero, fragment, smooth_zero
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True
_NAN = 0x7FC00000
_QUAD = 0x312210
"""The corners of its two triangles, from the right."""


def draw(color, depth, faces, setup: Const, inputs, uniforms):
    ports = scratch(u32, VALUES + setup.stages.smooth_count + setup.stages.flat_count)
    if ports[IS_VERTEX] != 0:
        _vertex_stage(ports, faces, setup, inputs)
    else:
        _fragment_stage(ports, setup.stages, uniforms)


def _vertex_stage(ports, faces, setup, inputs):
    instance, number = index()
    if setup.is_rotated:
        number = number - number % 3 + (number + 1) % 3
    if setup.stages.is_quads:
        v = 4 * (number // 6) + ((_QUAD >> 4 * (number % 6)) & 3)
    elif faces is None:
        v = min(number, len(inputs[0][0]) - 1)
    else:
        # `check_faces` reports a stray index, so that this stage need not be able to.
        wanted = ports[VERTEX] if setup.pipeline.is_indexed else u32(faces[number // 3][number % 3])
        v = int(min(wanted, u32(len(inputs[0][0]) - 1)))
    if not (setup.is_rotated or setup.stages.is_quads):
        ports[VERTEX] = u32(v)
    position, smooth, flat = corner(setup.stages, inputs, v, instance)
    _send(ports, POSITION, position)
    if faces is not None and wanted != u32(v):
        ports[POSITION] = _NAN
    _send(ports, VALUES, smooth)
    _send(ports, VALUES + setup.stages.smooth_count, flat)


def _fragment_stage(ports, stages, uniforms):
    smooth = _received(ports, VALUES, smooth_zero(stages), f32)
    flat = _received(ports, VALUES + stages.smooth_count, flat_zero(stages), u32)
    position = _received(ports, POSITION, vec4(0), f32)
    color, kept = fragment(stages, uniforms, smooth, flat, position, ports[IS_FRONT] != 0)
    _send(ports, COLOR, color)
    if stages.discards:
        ports[DISCARDED] = u32(not kept)


def _send(ports, first, vector):
    if vector is not None:
        for n, number in enumerate(vector):
            ports[first + n] = bitcast(number, u32)


def _received(ports, first, vector, scalar):
    if vector is not None:
        for n, _ in enumerate(vector):
            vector[n] = bitcast(ports[first + n], scalar)
    return vector


@kernel
def check_faces(faces, vertices):
    for v in faces[index()]:
        check_face(v, vertices)


@kernel
def find_strays(faces, vertices, found):
    for v in faces[index()]:
        if u32(v) >= u32(vertices):
            found[0] = 1
