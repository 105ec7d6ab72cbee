"""Frames by render pipelines, against the same written by hand for wgpu-py.

A frame clears a target of rgba32float and depth32float, and draws each object with its own matrix.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kernelbook as kb
from benchmarks.contenders.wgsl import twins_device
from benchmarks.devices import device_for
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave, sustained
from benchmarks.workload import AbsentError
from kernelbook.lang import dot, mat4, normalize, vec3, vec4

_BUNNY = Path(__file__).parents[3] / "shared/assets/bunny/stanford-bunny.obj"
_SLOT = 256
_SHADER = """
@group(0) @binding(0) var<uniform> matrix: mat4x4f;
struct Corner { @builtin(position) position: vec4f, @location(0) normal: vec3f }
@vertex fn vertex(@location(0) position: vec3f, @location(1) normal: vec3f) -> Corner {
    return Corner(vec4(position, 1.0) * matrix, normal);
}
@fragment fn fragment(corner: Corner) -> @location(0) vec4f {
    let light = abs(dot(normalize(corner.normal), vec3(0.48, 0.6, 0.64)));
    return vec4(light * vec3(0.9, 0.7, 0.5), 1.0);
}"""


def vertex(position: vec3, normal: vec3, matrix: mat4):
    return matrix @ vec4(position, 1), normal


def fragment(normal):
    light = abs(dot(normalize(normal), vec3(0.48, 0.6, 0.64)))
    return vec4(light * vec3(0.9, 0.7, 0.5), 1)


class Scene(NamedTuple):
    positions: np.ndarray
    """Within the unit ball; they serve as normals too."""
    faces: np.ndarray
    size: tuple[int, int]
    across: int = 1
    """Copies along each side of the picture, each of which is one draw."""
    is_batched: bool = True
    """By hand, all matrices are written at once and the arrays bound once, not for each draw."""

    @property
    def matrices(self) -> np.ndarray:
        n, (width, height) = self.across, self.size
        found = np.tile(np.diag([height / width / n, 1 / n, -0.4, 1]), (n, n, 1, 1))
        found[..., 0, 3], found[..., 1, 3] = (2 * np.indices((n, n)) + 1) / n - 1
        found[..., 2, 3] = 0.5
        return found.reshape(-1, 4, 4).astype(np.float32)


def _ball(rows: int, size: tuple[int, int], across: int = 1) -> Scene:
    """Of 2 * rows ** 2 triangles."""
    u, v = np.indices((rows + 1, rows + 1)) * np.pi / rows
    points = np.stack([np.sin(u) * np.cos(2 * v), np.cos(u), np.sin(u) * np.sin(2 * v)], -1)
    first = (np.arange(rows)[:, None] * (rows + 1) + np.arange(rows)).reshape(-1, 1)
    faces = first + np.array([0, 1, rows + 1, rows + 1, 1, rows + 2])
    return Scene(points.reshape(-1, 3), faces.reshape(-1, 3), size, across)


def _bunny() -> Scene:
    if not (path := Path(os.environ.get("KERNELBOOK_BUNNY", _BUNNY))).exists():
        raise AbsentError("set KERNELBOOK_BUNNY to the Stanford bunny's OBJ file")
    mesh = kb.Mesh.load(path)
    points = np.asarray(mesh.vertices) - np.asarray(mesh.vertices).mean(axis=0)
    return Scene(points / np.linalg.norm(points, axis=1).max(), np.asarray(mesh.faces), (1280, 720))


SCENES = {
    "the bunny": _bunny,
    "a million triangles": lambda: _ball(708, (1920, 1080)),
    "256 small draws": lambda: _ball(8, (1280, 720), 16),
    "256 separate draws": lambda: _ball(8, (1280, 720), 16)._replace(is_batched=False),
}


def ours(scene: Scene):
    device = kb.device("vulkan")
    target, rasterizer = kb.Framebuffer(scene.size, device=device), kb.Rasterizer(vertex, fragment)
    positions, normals = (kb.array(scene.positions, vec3, device) for _ in range(2))
    faces, matrices = kb.array(scene.faces, np.int32, device), list(map(mat4, scene.matrices))

    def run(count: int) -> None:
        for _ in range(count):
            target.clear()
            for matrix in matrices:
                rasterizer.draw(target, positions, normals, faces=faces, matrix=matrix)
        device.synchronize()

    return run, target.color.numpy


def by_hand(scene: Scene):
    device, size, matrices = twins_device(), (*scene.size, 1), scene.matrices
    color, depth = (
        device.create_texture(size=size, format=kind, usage="RENDER_ATTACHMENT|COPY_SRC")
        for kind in ("rgba32float", "depth32float")
    )
    points = scene.positions.astype(np.float32)
    arrays = [device.create_buffer_with_data(data=points, usage="VERTEX") for _ in range(2)]
    faces = device.create_buffer_with_data(data=scene.faces.astype(np.uint32), usage="INDEX")
    uniforms = device.create_buffer(size=_SLOT * len(matrices), usage="UNIFORM|COPY_DST|COPY_SRC")
    slots = np.zeros((len(matrices), _SLOT // 4), np.float32)
    layout = device.create_bind_group_layout(
        entries=[{"binding": 0, "visibility": "VERTEX", "buffer": {"has_dynamic_offset": True}}]
    )
    entries = [{"binding": 0, "resource": {"buffer": uniforms, "size": 64}}]
    group = device.create_bind_group(layout=layout, entries=entries)
    module = device.create_shader_module(code=_SHADER)
    attributes = ([{"format": "float32x3", "offset": 0, "shader_location": n}] for n in range(2))
    buffers = [{"array_stride": 12, "attributes": each} for each in attributes]
    pipeline = device.create_render_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
        vertex={"module": module, "buffers": buffers},
        depth_stencil={
            "format": depth.format,
            "depth_write_enabled": True,
            "depth_compare": "less",
        },
        fragment={"module": module, "targets": [{"format": color.format}]},
    )
    colors = [{"view": color.create_view(), "load_op": "clear", "store_op": "store"}]
    depths = {"view": depth.create_view(), "depth_clear_value": 1.0}
    depths |= {"depth_load_op": "clear", "depth_store_op": "store"}

    def run(count: int) -> None:
        for _ in range(count):
            if scene.is_batched:
                slots[:, :16] = matrices.reshape(-1, 16)
                device.queue.write_buffer(uniforms, 0, slots)
            encoder = device.create_command_encoder()
            drawing = encoder.begin_render_pass(
                color_attachments=colors, depth_stencil_attachment=depths
            )
            drawing.set_pipeline(pipeline)
            for number in range(len(matrices)):
                if not scene.is_batched:
                    device.queue.write_buffer(uniforms, number * _SLOT, matrices[number])
                if not (scene.is_batched and number):
                    for slot, array in enumerate(arrays):
                        drawing.set_vertex_buffer(slot, array)
                    drawing.set_index_buffer(faces, "uint32")
                drawing.set_bind_group(0, group, [number * _SLOT])
                drawing.draw_indexed(scene.faces.size)
            drawing.end()
            device.queue.submit([encoder.finish()])
        device.queue.read_buffer(uniforms, 0, 4)

    def picture() -> np.ndarray:
        data = device.queue.read_texture({"texture": color}, {"bytes_per_row": 16 * size[0]}, size)
        return np.frombuffer(data, np.float32).reshape(size[1], size[0], 4)

    return run, picture


def measure(effort: Effort) -> Iterator[Row]:
    for name, make in SCENES.items():
        row = Row("raster", f"{name}, vulkan", target=1.1)
        with row.attempt("measuring"):
            if not device_for(row, "vulkan"):
                yield row
                return
            scene = make()
            row.size = "{} × {}".format(*scene.size)
            contenders = {OURS: ours(scene), "wgpu-py": by_hand(scene)}
            for run, _ in contenders.values():
                run(5)  # It compiles, and checks its faces.
            samplers = {who: sustained(run, effort) for who, (run, _) in contenders.items()}
            row.samples = interleave(samplers, effort.rounds)
            mine, theirs = (picture() for _, picture in contenders.values())
            same = np.isclose(mine, theirs, atol=1e-3).all(axis=-1).mean()
            if same < 0.999 or theirs[..., 3].mean() < 0.05:
                raise AssertionError(f"only {same:.2%} of the pixels agree")
        yield row
