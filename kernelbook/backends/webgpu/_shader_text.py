"""A user's WGSL as naga gets it. No edit moves a line."""

from __future__ import annotations

import itertools
import re

from kernelbook.frontends.wgsl._interface import Entry, Resource
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.ir import _mailbox as mailbox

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


def as_written(shader: Shader) -> str:
    """With blanks for a BOM and for `enable subgroups`, whose operations naga has without it."""
    text = re.sub("^\ufeff", " ", shader.text)
    for directive in shader.directives:
        if "subgroups" in directive.names:
            start, end = directive.start, directive.end
            others = ",".join(name for name in directive.names if name != "subgroups")
            blank = re.sub(r"\S", " ", text[start:end])
            kept = f"enable {others};" if others else ""
            # What is kept takes the place of spaces alone, as there may be line breaks.
            rest = blank.replace(" ", "", len(kept))
            text = text[:start] + kept + rest + text[end:]
    return text


def with_canary(shader: Shader, entry: Entry, ticket_binding: int, mailbox_binding: int) -> str:
    """Each thread ends with a loop of a few trips, and reports site 0 unless it made them all."""
    text, name = as_written(shader), "kb_canary"
    while name in text:
        name += "x"
    cuts = [0, *sorted(start for start, _ in entry.returns), entry.end, len(text)]
    record = {mailbox.TICKET: f"{name}_ticket", mailbox.SITE: "0u"}
    record |= {mailbox.THREAD + axis: f"{mailbox.UNKNOWN_THREAD}u" for axis in range(3)}
    canary = _CANARY.format(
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
    return f" {name}(); ".join(text[a:b] for a, b in itertools.pairwise(cuts)) + canary


def may_take_length(shader: Shader, resource: Resource) -> bool:
    """Whether some `arrayLength` is not plainly of another resource."""
    texts = shader.module.tokens.texts
    others = {other.name for other in shader.resources} - {resource.name}
    return any(
        text == "arrayLength" and not (texts[n + 2] == "&" and texts[n + 3] in others)
        for n, text in enumerate(texts[:-3])
    )
