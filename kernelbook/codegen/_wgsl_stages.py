"""A draw as WGSL: one module, with the entry points `vertex_main` and `fragment_main`."""

from __future__ import annotations

import re

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import Wgsl, can_fault
from kernelbook.codegen._wgsl_expressions import Quirks
from kernelbook.codegen._wgsl_fxc import body_for_fxc
from kernelbook.ir import _stages as port
from kernelbook.ir._nodes import Load, Store
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair, port_of

ECHO = """
fn kb_echo(depth: f32) -> vec4f {
    return vec4f((vec4(bitcast<u32>(depth)) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u));
}"""
"""A depth's bytes as a colour, which half precision holds exactly."""
_ECHOED = "struct Echoed { @location(0) color: vec4f, @location(1) echo: vec4f }"


def emit_stages(
    stages: StagePair, smooth: int, flat: int, quirks: Quirks, *, echoes_depth: bool
) -> str:
    """`smooth` and `flat` count the words that go from one stage to the other.

    `echoes_depth`: a second colour is the depth at the first of four samples.
    """
    return _Stages(stages, locations(smooth, flat), quirks, echoes_depth).module()


def fragments_read_arguments(source: str) -> bool:
    """Whether anything in a module does but its vertex stage."""
    before, rest = source.split("fn kb_vertex(")
    return "kb_arguments." in before + rest.partition("fn kb_fragment(")[2]


def locations(smooth: int, flat: int) -> list[tuple[str, range]]:
    """The type of each of the rasteriser's variables, and its ports."""
    middle = port.VALUES + smooth
    kinds = ("f32", range(port.VALUES, middle)), ("u32", range(middle, middle + flat))
    return [(kind, words[n : n + 4]) for kind, words in kinds for n in range(0, len(words), 4)]


def _type(scalar: str, words: range) -> str:
    return scalar if len(words) == 1 else f"vec{len(words)}<{scalar}>"


def _gathered(scalar: str, words: range) -> str:
    parts = ", ".join(f"kb_port{n}" for n in words)
    return f"bitcast<{_type(scalar, words)}>({_type('u32', words)}({parts}))"


class _Stages(Wgsl):
    def __init__(
        self, stages: StagePair, passed: list[tuple[str, range]], quirks: Quirks, echoes_depth: bool
    ) -> None:
        block = ArgumentBlock(stages.whole, with_pointers=False)
        super().__init__(stages.whole, (), block, quirks)
        self._stages, self._locations, self._echoes_depth = stages, passed, echoes_depth
        self._position = range(port.POSITION, port.POSITION + 4)
        del self._storage[stages.ports]

    def module(self) -> str:
        functions = [self._routine(key) for key in self.program.routines]
        functions += [self._stage("kb_vertex", self._stages.vertex), self._vertex_main()]
        functions += [self._stage("kb_fragment", self._stages.fragment), self._fragment_main()]
        if can_fault(self.program):
            self.helper(self._fault_record())
        count = self._stages.ports.shape[0] + 4 * len(self._stages.attributes)
        ports = (f"var<private> kb_port{n}: u32;" for n in range(count))
        fields = ["@builtin(position) position: vec4f"]
        for n, (scalar, words) in enumerate(self._locations):
            flat = "@interpolate(flat) " * (scalar == "u32")
            fields.append(f"@location({n}) {flat}values{n}: {_type(scalar, words)}")
        corner = "\n".join(["struct Corner {", *(f"    {field}," for field in fields), "}"])
        parts = [self._declarations(), "\n".join(ports), corner, *self.helpers, *functions]
        return "\n\n".join(parts) + "\n"

    def _stage(self, name: str, stage: Program) -> str:
        self._uses.clear()
        self._inlined.clear()
        self._define_inputs()
        definitions = self.take_lines().splitlines()
        if stage.polls:
            self.line(f"var kb_fuel = {self.name(self.block.loop_budget)};")
        self.function_body(body_for_fxc(stage) if self._quirks.fxc else stage.body, stage.label)
        parameters = ", ".join(f"{self.name(each)}: i32" for each in stage.inputs.thread)
        body = self.take_lines()
        words = set(re.findall(r"\w+", body))
        needed = (line for line in definitions if line.split()[1] in words)
        return "\n".join([f"fn {name}({parameters}) {{", *needed, body, "}"])

    def _define_inputs(self) -> None:
        for value in self.block.offsets:
            self.define(value, f"kb_arguments.{self.name(value)}")

    def _scatter(self, vector: str, words: range) -> None:
        for word, axis in zip(words, "xyzw", strict=False):
            part = f"{vector}.{axis}" if len(words) > 1 else vector
            self.line(f"kb_port{word} = bitcast<u32>({part});")

    def _vertex_main(self) -> str:
        inputs = "@builtin(vertex_index) vertex: u32, @builtin(instance_index) instance: u32"
        for n, attribute in enumerate(self._stages.attributes):
            inputs += f", @location({n}) given{n}: {_type('u32', attribute.ports)}"
            self._scatter(f"given{n}", attribute.ports)
        self.line(f"kb_port{port.VERTEX} = vertex;")
        self.line("kb_vertex(i32(instance), i32(vertex));")
        self.line(f"var place = {_gathered('u32', self._position)};")
        # Rasterisers drop a triangle with a NaN, but some clip an infinity to anything.
        is_lost = "any((place & vec4(0x7f800000u)) == vec4(0x7f800000u))"
        if can_fault(self._stages.vertex):
            self.line("if (kb_faulted) { kb_report(); }")
            is_lost += " || !kb_sound"
        self.line(f"if ({is_lost}) {{ place |= vec4(0x7fc00000u); }}")
        values = ["bitcast<vec4f>(place)", *(_gathered(*each) for each in self._locations)]
        self.line(f"return Corner({', '.join(values)});")
        return f"@vertex\nfn vertex_main({inputs}) -> Corner {{\n{self.take_lines()}\n}}"

    def _fragment_main(self) -> str:
        stage = self._stages.fragment
        self._scatter("corner.position", self._position)
        for n, (_, words) in enumerate(self._locations):
            self._scatter(f"corner.values{n}", words)
        color, result = _gathered("f32", range(port.COLOR, port.COLOR + 4)), "@location(0) vec4f"
        if self._echoes_depth:
            self.helper(f"{ECHO}\n{_ECHOED}")
            self.line("let z = corner.position.z;")
            self.line("let echo = kb_echo(z - 0.125 * dpdx(z) - 0.375 * dpdy(z));")
            color, result = f"Echoed({color}, echo)", "Echoed"
        self.line(f"kb_port{port.IS_FRONT} = u32(is_front);")
        self.line("kb_fragment(i32(corner.position.y), i32(corner.position.x));")
        if can_fault(stage):
            self.line("if (kb_faulted) { kb_report(); }")
        # The mere presence of a `discard` delays the depth test.
        attributes = "@fragment"
        if any(port_of(each, self._stages.ports) == port.DISCARDED for each in stage.statements):
            self.line(f"if (kb_port{port.DISCARDED} != 0u) {{ discard; }}")
        elif stage.sites and self._quirks.forces_early_depth:
            attributes += " @early_depth_test(force)"
        self.line(f"return {color};")
        inputs = "corner: Corner, @builtin(front_facing) is_front: bool"
        head = f"{attributes}\nfn fragment_main({inputs}) -> {result}"
        return f"{head} {{\n{self.take_lines()}\n}}"

    def load(self, load: Load) -> None:
        if (number := port_of(load, self._stages.ports)) is None:
            return super().load(load)
        self.define(load.values[0], f"kb_port{number}")

    def store(self, store: Store) -> None:
        if (number := port_of(store, self._stages.ports)) is None:
            return super().store(store)
        self.line(f"kb_port{number} = {self.text(store.values[0])};")
