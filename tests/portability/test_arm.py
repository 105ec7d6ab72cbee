"""The cpu backend's code compiles for Apple silicon and aarch64 Linux, and links there."""

import os
import re
from functools import cache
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
PACKAGE = Path(kernelbook.__file__).parent
CONFORMANCE = "tests/conformance/"
SHARDS = 2
each_processor = pytest.mark.parametrize("processor", PROCESSORS.values(), ids=PROCESSORS)


@each_processor
@pytest.mark.parametrize("name", ["pool.ll", "call.ll", "embree.ll"])
def test_a_native_part_needs_only_the_functions_lent_to_it(name, processor):
    (path,) = PACKAGE.rglob(name)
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


def operations(text):
    """Its instructions with their types, on which alone a call to a library depends."""
    words = re.compile(
        r"= (\w+)|llvm\.([a-z.]+)\.|\b(half|float|double|i\d+|x|xchg|fadd|fmin|fmax)\b"
    )
    lines = set(re.sub(r"%\w+", "", text).splitlines())
    return {frozenset(words.findall(line)) for line in lines}


@cache
def chosen(processor):
    """All of them would take minutes, so that needs KERNELBOOK_ARM_KERNELS=all.

    Each processor gets every operation that occurs, and the largest form of each of kernelbook's
    own kernels. Apple's also gets all the conformance kernels.
    """
    kernels = sorted(harvested("arm"), key=lambda kernel: len(kernel[1]))
    if os.environ.get("KERNELBOOK_ARM_KERNELS") == "all":
        return kernels
    sources = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    own = set(re.findall(r"def (\w+)\(", sources))
    others = [kernel for kernel in kernels if not kernel[0].startswith(CONFORMANCE)]
    largest = {name: text for origin, text in others if (name := origin.split()[-1]) in own}
    seen, kept = set(), []
    for origin, text in kernels:
        is_wanted = processor is APPLE and origin.startswith(CONFORMANCE)
        if not (used := operations(text)) <= seen or is_wanted or text in largest.values():
            kept.append((origin, text))
        seen |= used
    return kept


@pytest.mark.harvested
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("processor", [APPLE, LINUX], ids=["apple-m1", "linux"])
def test_the_suites_kernels_need_nothing(processor, shard):
    kernels = chosen(processor)[shard::SHARDS]
    assert kernels
    assert not {origin: wanted for origin, text in kernels if (wanted := needs(text, processor))}
