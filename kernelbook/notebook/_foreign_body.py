"""Runs a `%%gpu` cell of WGSL or CUDA C++."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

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

    def _uses_a_kernel(self) -> bool:
        flags = self._flags
        return any(each is not None for each in (flags.grid, flags.groups, flags.live, flags.emit))

    def _bind(self, module: Module) -> None:
        self._module = module
        self._shell.push(vars(module))


class WgslBody(_ForeignBody):
    how_to_define = "Put `@compute @workgroup_size(64)` above a function."

    async def run(self) -> None:
        from kernelbook.foreign._wgsl import wgsl_module

        self._bind(wgsl_module(self._code, self._source, self._shell.user_ns))
        if not self.kernels() and not self._uses_a_kernel():
            print(f"This cell defines no kernel. {self.how_to_define}")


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
            self._bind(self._kernels() if self._uses_a_kernel() else self._kernels_for_later())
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
            self._call_from_the_magic(run_program, self._code, self._source, flags.options or ())

    def _kernels(self) -> Module:
        from kernelbook.foreign._cuda import block_of, byte_count, cuda_module

        flags = self._flags
        return cuda_module(
            self._code,
            self._source,
            self._shell.user_ns,
            options=flags.options or (),
            group=flags.block and self._checked("--block", flags.block, block_of),
            shared_bytes=self._checked("--shared", flags.shared or "0", byte_count),
        )

    def _checked(self, flag: str, expression: str, check: Callable[[Any, str], Any]) -> Any:
        try:
            return check(self._evaluate(flag, expression), f"`{flag}`")
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from None

    def _kernels_for_later(self) -> Module:
        """A missing compiler does not end a run of all cells, as they may launch none of these."""
        from kernelbook.foreign._cuda import uncompiled_module

        try:
            return self._kernels()
        except BackendUnavailable as error:
            print(f"{error}\nThis cell was not checked, and its kernels cannot be launched.")
            return uncompiled_module(self._code, self._source, self._shell.user_ns)

    def list_code(self, listings: Listings) -> None:
        from kernelbook.foreign._cuda_builds import likely_device
        from kernelbook.foreign._nvcc import program_ptx

        kernels, target = self.kernels(), self._flags.emit
        target = target or (device.backend if (device := likely_device()) else "cuda")
        if self._is_program and target == "cuda":
            with suppress(BackendUnavailable):  # Its kernels can be compiled without nvcc.
                ptx = program_ptx(self._code, self._source, self._flags.options or ())
                return listings.add("the program", target, ptx)
        listings.add_unlaunched(list(self._kernels()) if self._is_program else kernels, target)
