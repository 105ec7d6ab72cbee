"""A clear and a draw by the compute rasteriser, on cpu and cuda, beside a wgpu-py pipeline.

The peer draws into 8-bit colours, its quickest, where kernelbook's are f32.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import kernelbook as kb
from benchmarks.checks import WrongResultError
from benchmarks.devices import device_for
from benchmarks.render.scenes import knot
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import QUICK, Effort, interleave, sustained
from benchmarks.workload import AbsentError
from kernelbook import mat4, vec3, vec4

_BUNNY = Path(__file__).parents[3] / "shared/assets/bunny/stanford-bunny.obj"
_SIZES = {"cpu": (1280, 720), "cuda": (1920, 1080)}
_SHADER = """
@group(0) @binding(0) var<uniform> matrix: mat4x4f;
struct Corner { @builtin(position) position: vec4f, @location(0) colour: vec4f }
@vertex fn vertex(@location(0) point: vec3f, @location(1) colour: vec4f) -> Corner {
    return Corner(matrix * vec4f(point, 1), colour);
}
@fragment fn fragment(corner: Corner) -> @location(0) vec4f { return corner.colour; }
"""
Run = Callable[[int], None]


def _vertex(point: vec3, colour: vec4, matrix: mat4) -> Any:
    return matrix @ vec4(point, 1), colour


def _fragment(colour: Any) -> Any:
    return colour


class Case(NamedTuple):
    points: np.ndarray
    faces: np.ndarray
    matrix: np.ndarray = np.eye(4, dtype=np.float32)

    @property
    def colours(self) -> np.ndarray:
        low, extent = self.points.min(0), np.ptp(self.points, axis=0)
        return np.insert((self.points - low) / extent, 3, 0.5, axis=1)


def _framed(points: np.ndarray, faces: np.ndarray, size: tuple[int, int]) -> Case:
    """It nearly fills the picture's height."""
    low, high = points.min(0), points.max(0)
    centre, height = (low + high) / 2, (high - low)[1]
    camera = kb.Camera(centre + height * np.array([0, 0, 1.5]), centre, aspect=size[0] / size[1])
    return Case(points, faces, np.array(camera.matrix(), np.float32))


def _bunny(size: tuple[int, int]) -> Case:
    path = Path(os.environ.get("KERNELBOOK_BUNNY", _BUNNY))
    if not path.exists():
        raise AbsentError("set KERNELBOOK_BUNNY to the Stanford bunny's OBJ file")
    mesh = kb.Mesh.load(path)
    return _framed(np.asarray(mesh.vertices), np.asarray(mesh.faces), size)


def _squares(count: int, side: float, size: tuple[int, int], spread: float = 1) -> Case:
    """Of `side` pixels, at random places and depths."""
    centres = np.random.default_rng(0).uniform(
        (-spread, -spread, 0), (spread, spread, 1), (count, 1, 3)
    )
    corners = np.array([(-1, -1, 0), (1, -1, 0), (-1, 1, 0), (1, 1, 0)]) * side / (*size, 1)
    faces = 4 * np.arange(count)[:, None] + (0, 1, 2, 2, 1, 3)
    points = (centres + corners).reshape(-1, 3)
    return Case(points.astype(np.float32), faces.reshape(-1, 3).astype(np.int32))


def cases(size: tuple[int, int], many: int) -> dict[str, Callable[[], Case]]:
    return {
        "bunny": lambda: _bunny(size),
        "knot": lambda: _framed(*knot(many), size),
        "small squares": lambda: _squares(many, 3, size),
        "large squares": lambda: _squares(many // 1000, 400, size),
        "whole-screen squares": lambda: _squares(4, 4000, size),
        "squares in one spot": lambda: _squares(many // 2, 3, size, 0.003),
    }


def measure(effort: Effort, backends: tuple[str, ...] = tuple(_SIZES)) -> Iterator[Row]:
    for backend in backends:
        size = _SIZES[backend]
        for name, make in cases(size, 10**4 if effort is QUICK else 10**6).items():
            for blend in (None, "alpha") if "squares" in name else (None,):
                row = Row("raster", f"{name}, {'blended, ' * bool(blend)}{backend}")
                with row.attempt("drawing"):
                    if device := device_for(row, backend):
                        _fill(row, device, make(), size, blend, effort)
                if (name, backend) == ("bunny", "cpu"):
                    row.target = 1
                elif (name, backend) == ("knot", "cuda") and row.samples:
                    row.figure = Figure(1e3 * median(row.samples[OURS]), "ms", at_most=2)
                yield row


def _fill(
    row: Row, device: Any, case: Case, size: tuple[int, int], blend: str | None, effort: Effort
) -> None:
    row.size = f"{len(case.faces):,} triangles, {size[0]} × {size[1]}"
    run, target = ours(device, case, size, blend)
    run(1)
    runs = {OURS: run}
    with row.attempt("wgpu-py"):
        theirs, read = _wgpus(case, size, blend, device.kind == "cpu")
        theirs(1)
        if (agreement := (abs(target.color.numpy() - read()).max(2) < 0.02).mean()) < 0.995:
            raise WrongResultError(f"only {agreement:.2%} of the pixels are as wgpu draws them")
        runs["lavapipe" if device.kind == "cpu" else "wgpu-py"] = theirs
    samplers = {name: sustained(each, effort) for name, each in runs.items()}
    row.samples = interleave(samplers, effort.rounds)


def ours(device: Any, case: Case, size: tuple[int, int], blend: str | None) -> tuple[Run, Any]:
    rasterizer = kb.Rasterizer(_vertex, _fragment, None if blend else "less", blend=blend)
    target = kb.Framebuffer(size, device=device)
    points, colours, faces = (
        kb.array(each, device=device) for each in (case.points, case.colours, case.faces)
    )

    def run(count: int) -> None:
        for _ in range(count):
            target.clear()
            rasterizer.draw(target, points, colours, faces=faces, matrix=case.matrix)
        device.synchronize()

    return run, target


def _wgpus(case: Case, size: tuple[int, int], blend: str | None, on_cpu: bool) -> tuple[Run, Any]:
    import wgpu

    for adapter in wgpu.gpu.enumerate_adapters_sync():
        if adapter.info["backend_type"] == "Vulkan" and on_cpu == (
            adapter.info["adapter_type"] == "CPU"
        ):
            break
    else:
        raise AbsentError(f"Vulkan has no {'software' if on_cpu else 'hardware'} adapter here")
    device = adapter.request_device_sync()
    points, colours, faces, matrix = (
        device.create_buffer_with_data(data=np.ascontiguousarray(data), usage=usage)
        for data, usage in zip(
            (case.points, case.colours, case.faces, case.matrix.T),
            ("VERTEX", "VERTEX", "INDEX", "UNIFORM"),
            strict=True,
        )
    )
    colour, depth = (
        device.create_texture(size=(*size, 1), format=kind, usage="RENDER_ATTACHMENT|COPY_SRC")
        for kind in ("rgba8unorm", "depth32float")
    )
    over = {"operation": "add", "dst_factor": "one-minus-src-alpha"}
    mixing = {"color": over | {"src_factor": "src-alpha"}, "alpha": over | {"src_factor": "one"}}
    shader = device.create_shader_module(code=_SHADER)
    layouts = [
        {
            "array_stride": 4 * n,
            "attributes": [{"format": f"float32x{n}", "offset": 0, "shader_location": n - 3}],
        }
        for n in (3, 4)
    ]
    pipeline = device.create_render_pipeline(
        layout="auto",
        vertex={"module": shader, "buffers": layouts},
        fragment={
            "module": shader,
            "targets": [{"format": colour.format, "blend": blend and mixing}],
        },
        depth_stencil={
            "format": depth.format,
            "depth_write_enabled": not blend,
            "depth_compare": "always" if blend else "less",
        },
    )
    bindings = device.create_bind_group(
        layout=pipeline.get_bind_group_layout(0),
        entries=[{"binding": 0, "resource": {"buffer": matrix}}],
    )
    onto = {"view": colour.create_view(), "load_op": "clear", "store_op": "store"}
    behind = {"view": depth.create_view(), "depth_clear_value": 1}
    behind |= {"depth_load_op": "clear", "depth_store_op": "store"}

    def read(extent: tuple[int, int] = size) -> np.ndarray:
        layout = {"bytes_per_row": 4 * size[0]}
        data = device.queue.read_texture({"texture": colour}, layout, (*extent, 1))
        return np.frombuffer(data, np.uint8).reshape(extent[1], -1, 4) / 255

    def run(count: int) -> None:
        for _ in range(count):
            encoder = device.create_command_encoder()
            drawing = encoder.begin_render_pass(
                color_attachments=[onto], depth_stencil_attachment=behind
            )
            drawing.set_pipeline(pipeline)
            drawing.set_bind_group(0, bindings)
            drawing.set_vertex_buffer(0, points)
            drawing.set_vertex_buffer(1, colours)
            drawing.set_index_buffer(faces, "uint32")
            drawing.draw_indexed(case.faces.size)
            drawing.end()
            device.queue.submit([encoder.finish()])
        read((size[0], 1))

    return run, read
