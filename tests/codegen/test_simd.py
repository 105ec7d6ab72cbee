"""The cpu backend's code is vector code, and is right for each x86 instruction set."""

import os
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, u8
from kernelbook.backends import _jit
from kernelbook.lang import cos, exp, index, sin
from kernelbook.runtime._scope import scoped
from tests.codegen.samples import collatz, saxpy, waves


def optimised(source):
    """LLVM's own vectorisers are off, so any vector here is the emitter's."""
    return str(_jit.optimised(source, _jit._target_machine()))


def widths(pattern, text):
    return {int(lanes) for lanes in re.findall(pattern, text)}


def run_checks(simd):
    return subprocess.run(
        [sys.executable, "-m", "tests.codegen.against_numpy"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "KERNELBOOK_SIMD": simd},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_neighbouring_elements_are_loaded_and_computed_as_vectors():
    x, y = np.zeros(1024, np.float32), np.zeros(1024, np.float32)
    text = optimised(saxpy.source("cpu", 2.0, x, y, grid=1024))
    assert min(widths(r"(?:load <|masked\.load\.v)(\d+)(?: x float|f32)", text)) >= 8
    assert min(widths(r"(?:fadd|fmuladd|fma\.).*<(\d+) x float>", text)) >= 8
    assert "gather" not in text
    assert "scatter" not in text


def test_a_divergent_loop_runs_under_a_mask():
    text = optimised(collatz.source("cpu"))
    assert min(widths(r"phi <(\d+) x i32>", text)) >= 8
    assert min(widths(r"select <(\d+) x i1>", text)) >= 8


def test_mathematics_is_not_a_call_for_each_lane():
    text = optimised(waves.source("cpu"))
    assert min(widths(r"fmul.*<(\d+) x float>", text)) >= 8
    assert not re.search(r"@(llvm\.)?(sin|exp)(f\(|\(|\.v?\d*f\d)", text)


@pytest.mark.parametrize(("simd", "feature", "lanes"), [("avx2", "avx2", 16), ("sse", "sse4.2", 8)])
def test_an_older_instruction_set_matches_numpy(simd, feature, lanes):
    if not llvm.get_host_cpu_features().get(feature):
        pytest.skip(f"this processor has no {feature}")
    done = run_checks(simd)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [str(lanes), "False"]


def test_an_unknown_instruction_set_is_explained():
    assert "KERNELBOOK_SIMD is 'mmx'" in run_checks("mmx").stderr


def test_rows_of_uneven_length_are_read_in_order_unless_arithmetic_dominates():
    def sums(term):
        @kb.kernel
        def rows(starts: Array[i32], x: Array[f32], out: Array[f32]):
            for k in range(starts[index()], starts[index() + 1]):
                out[index()] += term(x[k])

        return rows.source("cpu")

    assert "gather" not in sums(abs)
    assert "gather" in sums(lambda x: exp(sin(x) * cos(x)))


def test_a_small_helper_with_two_returns_needs_no_jump():
    def either(x):
        if x > 1:
            return x * 0.5
        return x + 1

    def branches(function):
        @kb.kernel
        def apply(x: Array[f32]):
            x[index()] = function(x[index()])

        return apply.source("cpu").count("br i1")

    assert branches(either) == branches(abs)


def test_a_kernel_of_many_checks_is_right_and_leaves_llvm_as_it_was(run_source):
    steps = range(450)
    body = "".join(f"    total = total * 3 % 1009 + x[links[{n}]]\n" for n in steps)
    head = "@kb.kernel\ndef long(x, links, out):\n    total = kb.lang.index()\n"
    long = run_source(f"{head}{body}    out[kb.lang.index()] = total\n")["long"]
    x, out = np.arange(64, dtype=np.int32) ** 2, np.zeros(20, np.int32)
    links = np.random.default_rng(0).integers(0, 64, len(steps), np.int32)
    assert _jit._branches(long.source("cpu", x, links, out, grid=20)) > len(steps)
    before = _jit._object_code(waves.source("cpu"))
    with kb.use("cpu"):
        long[20](x, links, out)
    expected = np.arange(20)
    for link in links:
        expected = expected * 3 % 1009 + x[link]
    np.testing.assert_array_equal(out, expected)
    assert _jit._object_code(waves.source("cpu")) == before


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_chunks_of_every_length_cover_the_grid_once(threads):
    @kb.kernel
    def count(visits: Array[u8, 2]):
        visits[index()] += 1

    visits = np.zeros((5003, 6007), np.uint8)
    with kb.use("cpu"), scoped(threads=threads):
        count[visits](visits)
    assert visits.min() == visits.max() == 1
