"""`print` and `assert` in kernels."""

import re

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i8, i32, i64, ivec2, mat2, u8, u32, u64, vec3
from kernelbook.lang import barrier, index, local_index, shared
from tests.conformance.launching import require
from tests.conformance.support import assert_mentions, ints, line_of, ramp

LABEL = "größe"


@kb.struct
class Sample:
    at: ivec2
    valid: bool


def report(n, x, flag):
    print()
    print("plain", n, x, flag, None, 7, 2.5, LABEL)
    print(f"{n:5d}|{n:<+4}|{n:#x}|{x:.3f}|{x:10.2e}|{x:.0%}|{flag}|{n=}|{{}} %d {LABEL:>7}")
    print(n, n + 1, sep=", ", end=";")
    print((n, (x, flag)), (n,), 1 if flag else 2)


def test_formats_are_pythons(backend, capsys):
    @kb.kernel
    def show(n: i32, x: f32, flag: bool, unused: Array[i32]):
        report(n, x, flag)

    unused = kb.zeros(1, dtype=i32)
    for arguments in ((-42, 0.375, True), (2**31 - 2, -1024.0, False), (0, np.inf, True)):
        report(*arguments)
        want = capsys.readouterr().out
        show[1](*arguments, unused)
        backend.synchronize()
        assert capsys.readouterr().out == want


def test_narrow_and_composite_values(backend, capsys):
    @kb.kernel
    def show(a: i8, b: u8, c: u32, x: f32):
        print(a, b, c, x)
        print(vec3(x, 2, 3), f"{vec3(x):.2f}", Sample(ivec2(a, b), True))
        print(mat2(1, 2, 3, x))

    show[1](-128, 255, 2**32 - 1, 0.1)
    first, second, third = capsys.readouterr().out.splitlines()
    assert first == "-128 255 4294967295 0.1"
    assert second == (
        "vec3(0.1, 2.0, 3.0) vec3(0.10, 0.10, 0.10) Sample(at=ivec2(-128, 255), valid=True)"
    )
    assert re.findall(r"\d\.\d", third) == ["1.0", "2.0", "3.0", "0.1"]


def test_wide_values_keep_every_digit(backend, capsys):
    require(backend, f16, f64, i64)

    @kb.kernel
    def show(a: i64, b: u64, c: f64, d: f16):
        print(a, b, c, d)

    show[1](-(2**63), 2**64 - 1, 1 / 3, 0.1)
    assert capsys.readouterr().out == f"{-(2**63)} {2**64 - 1} {1 / 3} 0.1\n"


def test_lines_come_by_launch_then_thread_then_program_order(backend, capsys):
    @kb.kernel
    def show(launch: i32, x: Array[i32, 2]):
        i, j = index()
        for k in range(x[i, j] % 3):
            print(launch, i, j, k)
        if j == 1:
            print("end")

    x, want = ramp(3, 37, dtype=i32), []
    resident = kb.array(x)
    for launch in range(3):
        show[x.shape](launch, resident)
        for i, j in np.ndindex(x.shape):
            want += [f"{launch} {i} {j} {k}" for k in range(x[i, j] % 3)] + ["end"] * (j == 1)
    backend.synchronize()
    assert capsys.readouterr().out.splitlines() == want


def test_output_is_bounded_and_counts_what_it_drops(backend, capsys):
    @kb.kernel
    def flood():
        print("line", index())

    flood[5000]()
    output = capsys.readouterr()
    *lines, notice = (output.out + output.err).splitlines()
    assert 100 <= len(lines) == len(set(lines)) < 5000
    assert all(re.fullmatch(r"line \d+", line) for line in lines)
    assert_mentions(notice.replace(",", ""), 5000 - len(lines))
    flood[1]()
    assert capsys.readouterr() == ("line 0\n", "")


def test_printing_between_barriers(backend, capsys):
    @kb.kernel(group=20)
    def show():
        tile = shared(i32, 20)
        tile[local_index()] = index()
        print("wrote", index())
        barrier()
        print("read", tile[19 - local_index()])

    show.groups[2]()
    want = "".join(f"wrote {i}\nread {i // 20 * 20 + 19 - i % 20}\n" for i in range(40))
    assert capsys.readouterr().out == want


def test_what_was_printed_before_a_fault_is_shown(backend, capsys):
    @kb.kernel(group=1)
    def stumble(x: Array[i32], waits: kb.Const[bool]):
        print("before")
        x[len(x)] = 1
        if waits:
            barrier()
        print("after")

    for waits in (False, True):
        with pytest.raises(IndexError):
            stumble[1](ints(2), waits)
        assert capsys.readouterr().out == "before\n"


@pytest.mark.parametrize("checked", [True, False])
def test_an_assert_words_its_message_only_on_failure(backend, checked):
    @kb.kernel(checked=checked)
    def verify(x: Array[f32], seen: Array[i32]):
        i = index()
        assert x[i] < 70, f"x is {x[i]:.1f} after {seen[i - 70]}"  # too large

    x, seen = kb.array(ramp(71)), kb.array([12345])
    for _ in range(2):
        verify[70](x, seen)
        backend.synchronize()
        verify[71](x, seen)
        with pytest.raises(kb.KernelError) as caught:
            backend.synchronize()
        assert not isinstance(caught.value, IndexError)
        assert_mentions(caught.value, "x is 70.0 after 12345", line_of(__file__, "too large"))
