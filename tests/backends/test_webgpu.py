"""Work that the wgpu backends spare themselves: waits, writes of arguments and translations."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, u32
from kernelbook.backends.webgpu import _native
from kernelbook.foreign import _wgsl_specialisation
from kernelbook.lang import index

pytestmark = pytest.mark.parametrize("backend", ["vulkan"], indirect=True)


@kb.kernel
def add(a: Array[u32], amount: u32):
    a[index()] += amount


def test_arguments_are_sent_again_only_if_the_ring_has_others(backend, monkeypatch):
    a, writes, write = kb.zeros(4, u32), [], _native.write
    with kb.graph() as graph:
        add[a](a, 100)
    backend.synchronize()
    monkeypatch.setattr(_native, "write", lambda *given: writes.append(write(*given)))
    for amount in (1, 1, 1, 10, 10, None, 10, 10):
        add[a](a, amount) if amount else graph.replay()
        backend.synchronize()
    assert_array_equal(a.numpy(), np.full(4, 143))
    assert len(writes) == 3


def test_a_shader_that_has_to_be_judged_is_translated_once(backend, monkeypatch):
    calls, translate = [], _wgsl_specialisation.translate
    monkeypatch.setattr(
        _wgsl_specialisation, "translate", lambda *a: calls.append(1) or translate(*a)
    )
    shader = kb.wgsl("""@group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @compute @workgroup_size(1) fn main() { var b = array(5u, 6u); a[0] = b[a[0] % 2]; }""")
    shader.main[1](a := np.full(1, 3, u32))
    assert (a[0], len(calls)) == (6, 1)


def test_a_launch_and_its_download_share_a_submit(backend, monkeypatch):
    a, submit, submits = kb.zeros(4, u32), _native.Submitter.submit, []
    add[a](a, 1)
    a.numpy()
    monkeypatch.setattr(_native.Submitter, "submit", lambda *given: submits.append(submit(*given)))
    add[a](a, 1)
    assert (a.numpy().tolist(), len(submits)) == ([2] * 4, 1)
