"""Hand-written WGSL on Vulkan, through wgpu-py."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kernelbook as kb
from benchmarks.workload import Prepared, Problem, narrowed

_MAX_GROUPS = 65_535


@dataclass(frozen=True)
class Wgsl:
    """Binding 0 is a uniform struct of the problem's numbers, then the grid's extents.

    The arrays follow in order. A one-axis grid of over 65,535 groups is folded into rows, which
    the shader has to undo.
    """

    source: str
    group: tuple[int, ...]
    """The shader's `@workgroup_size`, x first: the reverse of the grid's order."""
    submit_each: bool = False
    """Otherwise a whole batch is one pass and one submit."""
    name: str = "WGSL"
    module = "wgpu"

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        device = twins_device()
        arrays = [a for a in problem.arguments if isinstance(a, np.ndarray)]
        numbers = [a for a in problem.arguments if not isinstance(a, np.ndarray)]
        uniforms = b"".join(narrowed(number).tobytes() for number in (*numbers, *problem.grid))
        buffers = [
            device.create_buffer_with_data(data=uniforms, usage="UNIFORM"),
            *(device.create_buffer_with_data(data=a, usage="STORAGE|COPY_SRC") for a in arrays),
        ]
        shader = device.create_shader_module(code=self.source)
        pipeline = device.create_compute_pipeline(
            layout="auto", compute={"module": shader, "entry_point": "main"}
        )
        bindings = device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0),
            entries=[
                {"binding": binding, "resource": {"buffer": buffer}}
                for binding, buffer in enumerate(buffers)
            ],
        )
        groups = self.groups(problem.grid)

        def submit(dispatches: int) -> None:
            encoder = device.create_command_encoder()
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, bindings)
            for _ in range(dispatches):
                compute.dispatch_workgroups(*groups)
            compute.end()
            device.queue.submit([encoder.finish()])

        def run(count: int) -> None:
            if self.submit_each:
                for _ in range(count):
                    submit(1)
            else:
                submit(count)
            device.queue.on_submitted_work_done_sync()

        def output() -> NDArray[Any]:
            data = device.queue.read_buffer(buffers[-1])
            return np.frombuffer(data, arrays[-1].dtype).reshape(arrays[-1].shape)

        return Prepared(run, output)

    def groups(self, grid: tuple[int, ...]) -> list[int]:
        groups = [-(-n // side) for n, side in zip(grid[::-1], self.group, strict=True)]
        if len(groups) > 1:
            return groups
        rows = -(-groups[0] // _MAX_GROUPS)
        return [-(-groups[0] // rows), rows]


@cache
def twins_device() -> Any:
    """A device of the twins' own, on the adapter that kernelbook chose."""
    import wgpu

    ours = kb.device("vulkan").name
    for adapter in wgpu.gpu.enumerate_adapters_sync():
        if adapter.info["backend_type"] == "Vulkan" and adapter.info["device"] in ours:
            return adapter.request_device_sync()
    raise RuntimeError(f"wgpu-py lists no Vulkan adapter called {ours!r}")
