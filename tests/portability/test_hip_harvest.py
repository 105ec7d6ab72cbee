"""The real hipRTC makes machine code of every conformance kernel, for waves of 64 and of 32."""

import re

import pytest

import kernelbook as kb
from tests.portability.harvest import harvested
from tests.portability.hip import ARCHITECTURES, load_hiprtc

pytestmark = pytest.mark.harvested
SHARDS = 4
UNQUOTABLE = re.compile(r"[^\w./:-]", re.ASCII)
ENTRY = re.compile(r'(extern "C" __global__ .* )\w+(?=\($)', re.MULTILINE)


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_hiprtc_compiles_every_conformance_kernel(architecture, shard):
    kernels, hiprtc = harvested("hip")[shard::SHARDS], load_hiprtc()
    # Reading its own headers takes hipRTC longer than most kernels do, so they go together.
    units = [
        f'namespace n{n} {{\n#line 1 "{UNQUOTABLE.sub(" ", origin)}"\n'
        + ENTRY.sub(rf"\1entry_{n}", text)
        + "}\n"
        for n, (origin, text) in enumerate(kernels)
    ]
    try:
        code = hiprtc.compile_hip("".join(units), architecture, fast_math=False)
    except kb.CompileError as error:
        pytest.fail(str(error), pytrace=False)
    assert code.startswith(b"\x7fELF") and architecture.encode() in code
    assert {int(n) for n in re.findall(rb"entry_(\d+)\.kd", code)} == set(range(len(kernels)))
    assert set(re.findall(rb"\.wavefront_size(.)", code)) == {bytes([ARCHITECTURES[architecture]])}
