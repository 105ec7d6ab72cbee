"""Runs a `%%gpu` cell of WGSL or CUDA C++."""

from __future__ import annotations

from contextlib import suppress

from kernelbook._errors import BackendUnavailable
from kernelbook.foreign._module import Module, text_in
from kernelbook.frontends._places import read_source
from kernelbook.notebook._body import Body
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.notebook._flags import Flags
from kernelbook.notebook._reports import Listings
from kernelbook.notebook._usage import UsageError
from kernelbook.runtime._kernel import Kernel


class _ForeignBody(Body):
    def __init__(self, shell: Shell, text: CellText, code: str, flags: Flags) -> None:
        super().__init__(shell, text)
        self._code, self._flags = code, flags
        self._source = text_in(read_source(text.filename), code, text.magic_line)
        self._module = Module({})

    def kernels(self) -> list[Kernel]:
        return list(self._module)

    def _bind(self, module: Module) -> None:
        self._module = module
        self._shell.push(vars(module))


class WgslBody(_ForeignBody):
    how_to_define = "Put `@compute @workgroup_size(64)` above a function."

    async def run(self) -> None:
        from kernelbook.foreign._wgsl import wgsl_module

        self._bind(wgsl_module(self._code, self._source, self._shell.user_ns))


class CudaBody(_ForeignBody):
    how_to_define = "Write one as `__global__ void name(…) {…}`, and leave `main()` out."
    _is_program = False

    async def run(self) -> None:
        from kernelbook.foreign._cuda_builds import likely_device
        from kernelbook.foreign._nvcc import has_main, run_program

        flags = self._flags
        self._is_program = has_main(self._code, self._source)
        self.launches = flags.emit is None or likely_device() is not None
        if not self._is_program:
            self._bind(self._kernels())
            return
        for flag, given in {
            "--grid": flags.grid, "--groups": flags.groups, "--block": flags.block,
            "--shared": flags.shared, "--live": flags.live is not None, "--timeit": flags.timeit,
            "--profile": flags.profile, "--compare": flags.compare, "--device": flags.device,
        }.items():  # fmt: skip
            if given:
                raise UsageError(
                    f"`{flag}` is for kernels, but this cell is a program, which runs by itself\n"
                    "Remove the flag, or `main()`."
                )
        if flags.emit is None:
            run_program(self._code, self._source, flags.options or ())

    def _kernels(self) -> Module:
        from kernelbook.foreign._cuda import cuda_module

        flags = self._flags
        return cuda_module(
            self._code,
            self._source,
            self._shell.user_ns,
            options=flags.options or (),
            group=flags.block and self._evaluate("--block", flags.block),
            shared_bytes=self._evaluate("--shared", flags.shared) if flags.shared else 0,
        )

    def list_code(self, listings: Listings) -> None:
        from kernelbook.foreign._nvcc import program_ptx

        kernels, target = self.kernels(), self._flags.emit or "cuda"
        if self._is_program and target == "cuda":
            with suppress(BackendUnavailable):  # Its kernels can be compiled without nvcc.
                ptx = program_ptx(self._code, self._source, self._flags.options or ())
                return listings.add("the program", target, ptx)
        listings.add_unlaunched(list(self._kernels()) if self._is_program else kernels, target)
