"""Runs a `%%gpu` cell of WGSL or CUDA C++."""

from __future__ import annotations

from kernelbook.foreign._module import Module, text_in
from kernelbook.frontends._places import read_source
from kernelbook.notebook._body import Body
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.notebook._flags import Flags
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
    pass
