"""An index out of range: what the error says, when it is raised, and what it leaves alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32
from kernelbook.lang import index
from tests.conformance.launching import is_wgpu
from tests.conformance.support import I32_MAX, I32_MIN, assert_mentions, floats, ints, line_of, ramp


@kb.kernel
def gather(table: Array[f32], at: Array[i32], out: Array[f32]):
    i = index()
    out[i] = table[at[i]]  # load


@kb.kernel
def scatter(table: Array[f32], at: Array[i32], out: Array[f32]):
    i = index()
    table[at[i]] = out[i]  # store


@kb.kernel
def innocent(x: Array[f32]):
    x[index()] += 1


def line(comment):
    return f"line {line_of(__file__, comment)}"


def indices_with(bad):
    at = np.arange(50, dtype=np.int32)
    at[37] = bad
    return at


@pytest.mark.parametrize("bad", [53, 1234, -1, -53, 2**30, I32_MAX, I32_MIN])
@pytest.mark.parametrize("access", ["load", "store"])
def test_the_error_gives_array_index_shape_thread_and_line(backend, access, bad):
    kernel, name = (gather, "gather") if access == "load" else (scatter, "scatter")
    with pytest.raises(IndexError) as caught:
        kernel[50](floats(53), indices_with(bad), floats(50))
    assert isinstance(caught.value, kb.KernelError)
    assert_mentions(caught.value, name, "table", bad, "(53,)", 37, line(access))


@pytest.mark.parametrize("bad", [(0, 0, 31), (0, 29, 0), (23, 0, 0), (1, -1, 0), (1, 1, -1)])
def test_each_axis_is_checked_by_itself(backend, bad):
    @kb.kernel
    def probe(volume: Array[f32, 3], a: i32, b: i32, c: i32):
        i, j = index()
        if i == 11 and j == 13:
            volume[a, b, c] = 1  # three axes

    with pytest.raises(IndexError) as caught:
        probe[12, 19](floats(23, 29, 31), *bad)
    facts = ["volume", str(bad)[1:-1], "(23, 29, 31)", "11, 13", line("three axes")]
    assert_mentions(caught.value, *facts)


def test_the_facts_all_come_from_one_thread(backend):
    at = 1000 + 7 * np.arange(300, dtype=np.int32)
    at[:100] = 0
    with pytest.raises(IndexError) as caught:
        gather[300](floats(5), at, floats(300))
    words = "".join(c if c.isdigit() else " " for c in str(caught.value)).split()
    assert any(str(i) in words and str(at[i]) in words for i in range(100, 300))


def test_a_fault_in_a_helper_gives_the_helpers_line(backend):
    def after(values, j):
        return values[j + 1]  # helper

    @kb.kernel
    def difference(values: Array[f32], out: Array[f32]):
        i = index()
        out[i] = after(values, i) - values[i]

    with pytest.raises(IndexError) as caught:
        difference[43](floats(43), floats(43))
    assert_mentions(caught.value, "difference", "values", "(43,)", 42, line("helper"))


def test_the_error_names_the_array_that_is_too_short(backend):
    with pytest.raises(IndexError) as caught:
        gather[42](floats(5), ints(41), floats(60))
    assert_mentions(caught.value, "at", "(41,)")


def test_a_negative_literal_is_checked_too(backend):
    @kb.kernel
    def from_the_end(x: Array[f32]):
        x[-3] = 1

    from_the_end[1](floats(3))
    for size in (2, 0):
        with pytest.raises(IndexError):
            from_the_end[1](floats(size))


def test_any_index_into_an_empty_array_is_out_of_range(backend):
    for kernel in (gather, scatter):
        with pytest.raises(IndexError, match=r"\(0,\)"):
            kernel[1](floats(0), ints(1), floats(1))


def test_neighbours_are_untouched(backend):
    at = np.arange(-100, 200, dtype=np.int32)
    host = floats(300)
    with pytest.raises(IndexError):
        scatter[300](host[100:110], at, floats(300) + 1)
    assert not host[:100].any()
    assert not host[110:].any()

    before, table, after = kb.zeros(10), kb.zeros(10), kb.zeros(10)
    scatter[300](table, kb.array(at), kb.full(300, 1.0))
    with pytest.raises(IndexError):
        backend.synchronize()
    assert not before.numpy().any()
    assert not after.numpy().any()


def test_a_search_that_runs_off_the_end_stops(backend):
    @kb.kernel
    def search(x: Array[i32], out: Array[i32]):
        j = index()
        while x[j] != 99:
            j += 1
        out[index()] = j

    with pytest.raises(IndexError):
        search[4](ints(10), ints(4))


def test_the_device_and_the_kernel_work_afterwards(backend):
    table, out = ramp(53), floats(50)
    for bad in (100, 200):
        with pytest.raises(IndexError) as caught:
            gather[50](table, indices_with(bad), out)
        assert_mentions(caught.value, bad)
        gather[50](table, indices_with(52), out)
        assert_array_equal(out, indices_with(52))


@pytest.mark.parametrize("wait", ["synchronize", "numpy", "host launch"])
def test_an_asynchronous_fault_is_raised_once_at_the_next_wait(backend, wait):
    counter = kb.zeros(4)
    arguments = kb.zeros(53), kb.array(indices_with(1234)), kb.zeros(50)
    innocent[4](counter)
    gather[50](*arguments)
    innocent[4](counter)
    waits = {
        "synchronize": backend.synchronize,
        "numpy": arguments[2].numpy,
        "host launch": lambda: innocent[4](floats(4)),
    }
    with pytest.raises(IndexError) as caught:
        waits[wait]()
    assert_mentions(caught.value, "gather", "table", 1234, "(53,)", 37, line("load"))
    assert "innocent" not in str(caught.value)
    backend.synchronize()


def test_an_asynchronous_fault_gives_the_shape_of_the_guilty_launch(backend):
    at, out = kb.array(indices_with(60)), kb.zeros(50)
    for table in [kb.zeros(size) for size in (70, 53, 80)]:
        gather[50](table, at, out)
    with pytest.raises(IndexError) as caught:
        backend.synchronize()
    assert_mentions(caught.value, 60, "(53,)")


def test_a_fault_belongs_to_the_thread_that_launched(backend):
    def bystander():
        with kb.use(backend):
            x = kb.zeros(4)
            innocent[4](x)
            return x.numpy().tolist()

    gather[50](kb.zeros(53), kb.array(indices_with(1234)), kb.zeros(50))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(bystander).result() == [1] * 4
    with pytest.raises(IndexError, match="gather"):
        backend.synchronize()


@pytest.mark.large
def test_one_fault_at_the_end_of_a_large_grid(backend):
    with pytest.raises(IndexError) as caught:
        innocent[3_000_001](floats(3_000_000))
    assert "3000000" in str(caught.value).replace(",", "")


def many_checks(count):
    steps = "    j = links[j]\n" * (count - 1)
    return (
        "@kb.kernel\ndef chase(links: Array[i32], out: Array[i32, 2]):\n"
        f"    j = index()\n{steps}    out[index(), j] = 1\n"
    )


def test_each_of_many_checks_reports_its_own_fault(backend, run_source):
    if is_wgpu(backend):
        pytest.skip("lavapipe takes seconds over them, and WGSL treats many checks like few")
    chase, links = run_source(many_checks(70))["chase"], np.arange(1, 100, dtype=np.int32)
    out = ints(2, 71)
    chase[2](links, out)
    assert np.argwhere(out).tolist() == [[0, 69], [1, 70]]
    with pytest.raises(IndexError, match=r"\(1, 70\).*`out`.*\(2, 70\)"):
        chase[2](links, ints(2, 70))
    links[40] = 1234
    with pytest.raises(IndexError, match=r"1234.*`links`.*\(99,\)"):
        chase[2](links, out)
