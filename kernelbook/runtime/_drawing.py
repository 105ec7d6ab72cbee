"""A draw by the device's own rasteriser, as an ordinary launch of a kernel with both stages."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Generator, Run, Shape, Work
from kernelbook.backends._drawing import Pipeline
from kernelbook.frontends._translation import Options, Translation
from kernelbook.frontends.python._signature import ArrayForm, Form
from kernelbook.ir._cost import Cost
from kernelbook.ir._nodes import Value
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair, split_stages
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._python_kernel import PythonKernel
from kernelbook.runtime._requirements import check_requirements
from kernelbook.runtime._specialisation import Instrument, Specialisation
from kernelbook.runtime._translated import Translated


class RenamedKernel(PythonKernel):
    """One of kernelbook's own, under the name by which the user knows what it runs."""

    def __init__(self, function: Any, options: Options, name: str) -> None:
        super().__init__(function, options)
        self.__name__ = name

    def _translator(
        self, compiled: Compilations, forms: Mapping[str, Form], rank: int
    ) -> Callable[[Options], Translation]:
        translate = super()._translator(compiled, forms, rank)

        def renamed(options: Options) -> Translation:
            made = translate(options)
            return replace(made, program=replace(made.program, name=self.__name__))

        return renamed


class DrawKernel(RenamedKernel):
    """Its function starts with the parameters `color`, `depth` and `faces`. Its `Const` called
    `setup` has a `pipeline`, and its `inputs` start with the vertex arrays.

    For its body, see `ir/_stages.py`.
    """

    def _translated(
        self, compiled: Compilations, forms: Mapping[str, Form], rank: int, options: Options
    ) -> Specialisation:
        translate = self._translator(compiled, forms, rank)
        named: Mapping[str, Any] = forms
        setup = named["setup"].value

        def as_a_draw(options: Options) -> Translation:
            return replace(translate(options), written_arrays=(0, 1))

        arrays = ("color", "depth", "faces")[: 2 + setup.pipeline.is_indexed]
        places = [named[name].buffer for name in arrays]
        vertex_arrays = [each for each in named["inputs"].items[0].items if not each.strided]
        return Drawn(as_a_draw, options, self._lines, setup.pipeline, places, vertex_arrays)


class Drawn(Translated):
    def __init__(
        self,
        translate: Callable[[Options], Translation],
        options: Options,
        lines: tuple[int, int],
        pipeline: Pipeline,
        places: list[int],
        vertex_arrays: list[ArrayForm],
    ) -> None:
        super().__init__(translate, options, lines)
        self._pipeline, self._places = pipeline, places
        buffers = self.program.buffers
        self._vertex_arrays = [
            buffers[each.buffer]
            for each in vertex_arrays
            if buffers[each.buffer].element == each.element
        ]
        self.read, self.written = self.read.union(places), frozenset(places[:2])

    def with_marks(self, instrument: Instrument) -> Specialisation:
        raise Unsupported("the device's own rasteriser could not draw it")

    @staticmethod
    def _cost_of(
        program: Program,
        grid: Sequence[int],
        unit: Sequence[int],
        known: Mapping[Value, int],
        buffer_bytes: Sequence[int],
    ) -> Cost:
        """Only the rasteriser knows how many fragments there are, so the target is left out."""
        return Cost(sum(buffer_bytes[2:]), None, False, ())

    def _unit(self, generator: Generator, grid: Shape) -> Shape:
        return 1, 1

    def _split(self, generator: Generator, program: Program) -> StagePair:
        fetched = self._vertex_arrays if generator.fetches_vertices else ()
        return split_stages(program, self.program.accessed[0], fetched)

    def _compile(
        self, connection: Connection, program: Program, unit: Shape
    ) -> Callable[[Work], Run]:
        stages = self._split(connection.driver.generator, program)
        for stage in (stages.vertex, stages.fragment):
            check_requirements(stage, connection)
        return connection.driver.painter.compile(stages, self._pipeline, self._places)

    def _text(self, generator: Generator, program: Program, grid: Shape) -> str:
        return generator.source_of_draw(self._split(generator, program), self._pipeline)
