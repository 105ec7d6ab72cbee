"""The cpu backend's code compiles for Apple silicon and aarch64 Linux, and links there."""

import re
from pathlib import Path
from string import Template

import pytest

import kernelbook
from kernelbook.backends import _jit
from kernelbook.backends.cpu._pool import pool_text
from tests.portability.arm import APPLE, LINUX, needs
from tests.portability.harvest import harvested

PROCESSORS = {
    "apple-m1": APPLE,
    "apple-m4": _jit.arm_processor(APPLE.triple, "apple-m4"),
    "linux": LINUX,
    "linux-neoverse-v2": _jit.arm_processor(LINUX.triple, "neoverse-v2", "+lse,+sve,+sve2"),
}
SHARDS = 4
each_processor = pytest.mark.parametrize("processor", PROCESSORS.values(), ids=PROCESSORS)


@each_processor
@pytest.mark.parametrize("name", ["pool.ll", "call.ll", "embree.ll"])
def test_a_native_part_needs_only_the_functions_lent_to_it(name, processor):
    (path,) = Path(kernelbook.__file__).parent.rglob(name)
    template = Template(path.read_text())
    lent = {each: f"kb_{each}" for each in template.get_identifiers()}
    text = pool_text(processor.triple) if name == "pool.ll" else template.substitute(lent)
    assert needs(text, processor) == set(re.findall(r"declare .*@(kb_\w+)", text)) != set()


@each_processor
def test_a_need_for_a_runtime_library_would_be_noticed(processor):
    text = """
    define i128 @quotient(i128 %a, i128 %b) {
      %q = udiv i128 %a, %b
      ret i128 %q
    }
    define float @rest(float %a, float %b) {
      %r = frem float %a, %b
      ret float %r
    }"""
    assert needs(text, processor) == {"__udivti3", "fmodf"}


@pytest.mark.harvested
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("processor", [APPLE, LINUX], ids=["apple-m1", "linux"])
def test_the_suites_kernels_need_nothing(processor, shard):
    kernels = harvested("arm")[shard::SHARDS]
    assert not {origin: wanted for origin, text in kernels if (wanted := needs(text, processor))}
