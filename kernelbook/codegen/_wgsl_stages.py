"""A draw as WGSL: one module, with the entry points `vertex_main` and `fragment_main`."""

from __future__ import annotations

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import Quirks, Wgsl, can_fault
from kernelbook.codegen._wgsl_fxc import body_for_fxc
from kernelbook.ir import _stages as port
from kernelbook.ir._nodes import Access, Const, Load, Store
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair


def emit_stages(stages: StagePair, smooth: int, flat: int, quirks: Quirks) -> str:
    """`smooth` and `flat` count the words that go from one stage to the other."""
    return _Stages(stages, smooth, flat, quirks).module()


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
    def __init__(self, stages: StagePair, smooth: int, flat: int, quirks: Quirks) -> None:
        block = ArgumentBlock(stages.whole, with_pointers=False)
        super().__init__(stages.whole, (), block, quirks)
        self._stages, self._locations = stages, locations(smooth, flat)
        self._position = range(port.POSITION, port.POSITION + 4)
        del self._storage[stages.ports]

    def module(self) -> str:
        functions = [self._routine(key) for key in self.program.routines]
        functions += [self._stage("kb_vertex", self._stages.vertex), self._vertex_main()]
        functions += [self._stage("kb_fragment", self._stages.fragment), self._fragment_main()]
        if can_fault(self.program):
            self.helper(self._fault_record())
        ports = (f"var<private> kb_port{n}: u32;" for n in range(self._stages.ports.shape[0]))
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
        if stage.polls:
            self.line(f"var kb_fuel = {self.name(self.block.loop_budget)};")
        self.function_body(body_for_fxc(stage) if self._quirks.fxc else stage.body, stage.label)
        parameters = ", ".join(f"{self.name(each)}: i32" for each in stage.inputs.thread)
        return f"fn {name}({parameters}) {{\n{self.take_lines()}\n}}"

    def _define_inputs(self) -> None:
        for value in self.block.offsets:
            self.define(value, f"kb_arguments.{self.name(value)}")

    def _vertex_main(self) -> str:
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
        inputs = "@builtin(vertex_index) vertex: u32, @builtin(instance_index) instance: u32"
        return f"@vertex\nfn vertex_main({inputs}) -> Corner {{\n{self.take_lines()}\n}}"

    def _fragment_main(self) -> str:
        stage = self._stages.fragment
        given = {f"values{n}": words for n, (_, words) in enumerate(self._locations)}
        for field, words in {"position": self._position, **given}.items():
            for n, word in enumerate(words):
                part = f"corner.{field}" + f".{'xyzw'[n]}" * (len(words) > 1)
                self.line(f"kb_port{word} = bitcast<u32>({part});")
        self.line(f"kb_port{port.IS_FRONT} = u32(is_front);")
        self.line("kb_fragment(i32(corner.position.y), i32(corner.position.x));")
        if can_fault(stage):
            self.line("if (kb_faulted) { kb_report(); }")
        # The mere presence of a `discard` delays the depth test.
        stores = (each for each in stage.statements if isinstance(each, Store))
        if any(self._port(each) == f"kb_port{port.DISCARDED}" for each in stores):
            self.line(f"if (kb_port{port.DISCARDED} != 0u) {{ discard; }}")
        self.line(f"return {_gathered('f32', range(port.COLOR, port.COLOR + 4))};")
        inputs = "corner: Corner, @builtin(front_facing) is_front: bool"
        head = f"@fragment\nfn fragment_main({inputs}) -> @location(0) vec4f"
        return f"{head} {{\n{self.take_lines()}\n}}"

    def _port(self, access: Access) -> str | None:
        if access.at.buffer is not self._stages.ports:
            return None
        assert isinstance(access.at.index, Const)
        return f"kb_port{access.at.index.value}"

    def load(self, load: Load) -> None:
        if name := self._port(load):
            self.define(load.values[0], name)
        else:
            super().load(load)

    def store(self, store: Store) -> None:
        if name := self._port(store):
            self.line(f"{name} = {self.text(store.values[0])};")
        else:
            super().store(store)
