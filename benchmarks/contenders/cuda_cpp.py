"""Hand-written CUDA C++, launched as a CuPy `RawKernel`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workload import Prepared, Problem, narrowed


@dataclass(frozen=True)
class CudaCpp:
    """The entry point `twin` takes the problem's arguments, then the grid's extents as `int`s."""

    source: str
    block: tuple[int, ...]
    """In CUDA's order, x first: the reverse of the grid's."""
    takes_extents: bool = True
    name: str = "CUDA C++"
    module = "cupy"

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        import cupy

        device = cupy.cuda.Device()
        cupy.get_default_memory_pool().free_all_blocks()
        uploaded, output = problem.converted(cupy.asarray)
        extents = problem.grid if self.takes_extents else ()
        arguments = tuple(narrowed(argument) for argument in (*uploaded, *extents))
        block = self.block
        blocks = tuple(-(-n // side) for n, side in zip(problem.grid[::-1], block, strict=True))

        # CuPy adds -ftz=true to all that it compiles, which makes division, sqrt and exp cheaper.
        # Loading a cubin keeps NVRTC's defaults on both sides.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "twin.cubin")
            path.write_bytes(compile_cubin(self.source, device.compute_capability, fast_math))
            kernel = cupy.RawModule(path=str(path)).get_function("twin")
            kernel.compile()

        def run(count: int) -> None:
            for _ in range(count):
                kernel(blocks, block, arguments)
            device.synchronize()

        return Prepared(run, output.get)


def compile_cubin(source: str, compute_capability: str, fast_math: bool) -> bytes:
    from cuda.bindings import nvrtc

    options = [f"--gpu-architecture=sm_{compute_capability}".encode()]
    if fast_math:
        options.append(b"--use_fast_math")
    program = _value(*nvrtc.nvrtcCreateProgram(source.encode(), b"twin.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(_value(*nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(log.rstrip(b"\0").decode())
        cubin = bytearray(_value(*nvrtc.nvrtcGetCUBINSize(program)))
        _value(*nvrtc.nvrtcGetCUBIN(program, cubin))
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _value(status: Any, value: Any = None) -> Any:
    if status.value:
        raise RuntimeError(f"NVRTC failed with {status.name}")
    return value
