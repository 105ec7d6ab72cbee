"""Runs many small functions in one shader, and tells by name which went wrong."""

import functools
import re

import numpy as np

from tests.wgsl.expressions import assert_same
from tests.wgsl.oracle import on_ours, on_wgpu

THREADS = 12
"""Each case is a `fn case_…(x: u32) -> u32`, and is called with the numbers below this."""


def _names(text):
    return re.findall(r"fn case_(\w+)", text)


def with_main(text):
    calls = (
        f"results[{number * THREADS} + x] = case_{name}(x);"
        for number, name in enumerate(_names(text))
    )
    return f"""{text}
@group(0) @binding(0) var<storage, read_write> results: array<u32>;
@compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) x: u32) {{
    {" ".join(calls)}
}}"""


def results_of(text, run=on_ours):
    names = _names(text)
    results = run(with_main(text), 1, {"results": np.zeros(len(names) * THREADS, np.uint32)})
    return dict(zip(names, results["results"].reshape(-1, THREADS), strict=True))


@functools.cache
def _from_wgpu(text):
    return results_of(text, on_wgpu)


def cases_agree(text):
    assert_same(results_of(text), _from_wgpu(text))


def cases_give(text, **formulas):
    """For what wgpu refuses, or leaves open."""
    expected = {name: [*map(formula, range(THREADS))] for name, formula in formulas.items()}
    assert_same(results_of(text), expected)
