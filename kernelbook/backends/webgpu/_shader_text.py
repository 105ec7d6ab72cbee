"""A user's WGSL as naga gets it. No edit moves a line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kernelbook.frontends.wgsl._interface import Entry, Resource
from kernelbook.frontends.wgsl._parser import needed_by
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._syntax import Declaration, Function, Variable
from kernelbook.ir import _mailbox as mailbox

_FOR_DRAWING = ("clip_distances", "dual_source_blending", "primitive_index")
# The trip count comes from the ticket, so that no optimiser can know it. See `detect_cut_loops`.
_CANARY = """
@group(0) @binding({ticket_binding}) var<uniform> {name}_ticket: u32;
@group(0) @binding({mailbox_binding}) var<storage, read_write> {name}_mailbox: array<atomic<u32>>;
fn {name}() {{
    let wanted = 8u + ({name}_ticket & 1u);
    var trips = 0u;
    loop {{ trips += 1u; if (trips >= wanted) {{ break; }} }}
    if (trips != wanted) {{
        atomicStore(&{name}_mailbox[{abandoned}], {name}_ticket);
        if (atomicExchange(&{name}_mailbox[{faulted}], 1u) == 0u) {{ {report} }}
    }}
}}
"""


class Insertion(NamedTuple):
    place: int
    text: str


def as_written(shader: Shader) -> str:
    """With blanks for a BOM and for `enable subgroups`, whose operations naga has without it."""
    return _without_extensions(re.sub("^\ufeff", " ", shader.text), shader, {"subgroups"})


def for_computing(shader: Shader) -> list[Declaration]:
    module = shader.module
    asserted = (name.text for names in module.assertions.values() for name in names)
    roots = [module.declarations.get(name) for name in (*shader.entries, *asserted)]
    return needed_by(module, filter(None, roots))


def compute_alone(shader: Shader) -> str:
    """As written, but with blanks for all that no compute entry point needs."""
    module, text = shader.module, re.sub("^\ufeff", " ", shader.text)
    needed = set(for_computing(shader))
    unneeded = {each.first for each in module.declarations.values() if each not in needed}
    letters, tokens = list(text), module.tokens
    for part in _outermost_parts(tokens.texts):
        if not unneeded.isdisjoint(part):
            start, end = tokens.starts[part[0]], tokens.end_of(part[-1])
            letters[start:end] = _blanked(text[start:end])
    return _without_extensions("".join(letters), shader, {"subgroups", *_FOR_DRAWING})


def draws(shader: Shader) -> bool:
    functions = (each for each in shader.module.declarations.values() if isinstance(each, Function))
    return any("vertex" in each.attributes or "fragment" in each.attributes for each in functions)


def _outermost_parts(tokens: Sequence[str]) -> Iterator[range]:
    """The tokens of each directive and declaration, with its attributes."""
    first = depth = 0
    for number, token in enumerate(tokens):
        depth += (token == "{") - (token == "}")
        if not depth and token in ("}", ";"):
            yield range(first, first := number + 1)


def _blanked(text: str) -> str:
    return re.sub(r"\S", " ", text)


def _without_extensions(text: str, shader: Shader, names: set[str]) -> str:
    for directive in shader.directives:
        if not names.isdisjoint(directive.names):
            start, end = directive.start, directive.end
            others = ",".join(name for name in directive.names if name not in names)
            kept = f"enable {others};" if others else ""
            # What is kept takes the place of spaces alone, as there may be line breaks.
            rest = _blanked(text[start:end]).replace(" ", "", len(kept))
            text = text[:start] + kept + rest + text[end:]
    return text


def in_storage(text: str, shader: Shader, uniforms: Iterable[Resource]) -> str:
    for resource in uniforms:
        node = shader.module.declarations[resource.name]
        assert isinstance(node, Variable)
        start = shader.module.tokens.starts[node.template[0].first]
        text = text[:start] + "storage" + text[start + len("uniform") :]
    return text


def edited(text: str, insertions: list[Insertion]) -> str:
    """Insertions at one place keep their order."""
    parts, start = [], 0
    for place, inserted in sorted(insertions, key=lambda each: each.place):
        parts += [text[start:place], inserted]
        start = place
    return "".join(parts) + text[start:]


def unused_name(shader: Shader, name: str) -> str:
    """Nor does any name of the shader's start with it."""
    while name in shader.text:
        name += "x"
    return name


def canary(
    shader: Shader, entry: Entry, ticket_binding: int, mailbox_binding: int
) -> list[Insertion]:
    """Each thread ends with a loop of a few trips, and reports site 0 unless it made them all."""
    name = unused_name(shader, "kb_canary")
    record = {mailbox.TICKET: f"{name}_ticket", mailbox.SITE: "0u"}
    record |= {mailbox.THREAD + axis: f"{mailbox.UNKNOWN_THREAD}u" for axis in range(3)}
    function = _CANARY.format(
        name=name,
        ticket_binding=ticket_binding,
        mailbox_binding=mailbox_binding,
        abandoned=mailbox.ABANDONED,
        faulted=mailbox.FAULTED,
        report=" ".join(
            f"atomicStore(&{name}_mailbox[{mailbox.FAULT + word}], {value});"
            for word, value in record.items()
        ),
    )
    ends = [*(start for start, _ in entry.returns), entry.end]
    return [
        *(Insertion(end, f" {name}(); ") for end in ends),
        Insertion(len(shader.text), function),
    ]


def may_take_length(shader: Shader, resource: Resource) -> bool:
    """Whether some `arrayLength` is not plainly of another resource."""
    texts = shader.module.tokens.texts
    others = {other.name for other in shader.resources} - {resource.name}
    return any(
        text == "arrayLength" and not (texts[n + 2] == "&" and texts[n + 3] in others)
        for n, text in enumerate(texts[:-3])
    )
