"""Compiling spares Python's collector, and leaves its settings as the user had them."""

import gc

import pytest

import kernelbook as kb
from kernelbook.ir._collector import collecting_rarely


@pytest.fixture
def threshold():
    before = gc.get_threshold()
    gc.set_threshold(50, 7, 9)
    yield gc.get_threshold()
    gc.set_threshold(*before)


def test_collections_do_not_grow_in_number_with_the_kernel(run_source, threshold):
    def collections(lines):
        body = "".join(f"    x[{n}] = x[{n + 1}] * 2\n" for n in range(lines))
        kernel = kb.kernel(run_source(f"def long(x: Array[f32]):\n{body}")["long"])
        before = sum(each["collections"] for each in gc.get_stats())
        kernel.source("vulkan")
        return sum(each["collections"] for each in gc.get_stats()) - before

    assert collections(10) + 10 > collections(100)
    assert gc.get_threshold() == threshold


def test_an_error_leaves_the_threshold(run_source, threshold):
    with pytest.raises(kb.CompileError):
        kb.kernel(run_source("def wrong(x: Array[f32]):\n    x[0] = y\n")["wrong"]).source("ir")
    assert gc.get_threshold() == threshold


def test_compiles_that_overlap_as_threads_do_leave_the_threshold(threshold):
    first, second = collecting_rarely(), collecting_rarely()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert gc.get_threshold() == threshold


def test_a_threshold_that_is_set_meanwhile_stays(threshold):
    with collecting_rarely():
        gc.set_threshold(123)
    assert gc.get_threshold() == (123, *threshold[1:])
