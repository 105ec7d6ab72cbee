"""The parts of the CUDA C++ front end that need no compiler."""

import ctypes
import random
import struct
import sys

import pytest

from kernelbook.backends._contract import DeviceLost
from kernelbook.frontends.cuda._reports import printed
from kernelbook.frontends.cuda._rewriting import Rewritten
from kernelbook.frontends.cuda._text import Text
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._source import Source
from kernelbook.runtime._session import Launched, Ticket
from kernelbook.runtime._unstoppable import explain_loss
from tests.cuda_cpp.test_compiling import PASTED


def read(text):
    return Text(text, Source("Cell", []))


@pytest.mark.parametrize(
    ("text", "has_main"),
    [
        ("int main(int argc, char** argv) {}", True),
        ("auto main() -> int { return 0; }", True),
        ("int main(); // int main() {}", False),
        ('__global__ void main(int* x) { printf("int main() {"); }', False),
        ("#if 0\nint main() {}\n#endif", False),
    ],
)
def test_a_program_is_told_by_its_main(text, has_main):
    assert read(text).has_main == has_main


def test_damaged_texts_are_read_and_keep_their_lines():
    rng = random.Random(1)
    for _ in range(150):
        text = PASTED
        for _ in range(6):
            at = rng.randrange(len(text))
            insert = rng.choice([*"{}()[]<>;,#=\"'\\\né", "/*", "template", "\n#else\n", ""])
            text = text[:at] + insert + text[at + rng.randrange(12) :]
        damaged = read(text)
        code = Rewritten(damaged, damaged.for_the_host(), {}, is_run=True).code
        assert code.count("\n") == text.count("\n")


def record(format_, values, strings=()):
    bits = [struct.pack("d" if isinstance(v, float) else "q", v) for v in values]
    data = b"".join([struct.pack("I", len(values)), *bits, b"\0".join([format_, *strings, b""])])
    size = 4 * mailbox.MOST_VALUE_WORDS
    return memoryview(data[:size].ljust(size, b"?")).cast("I").tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="it compares with glibc")
def test_printf_formats_as_c_does():
    rng, snprintf, out = random.Random(2), ctypes.CDLL(None).snprintf, ctypes.c_buffer(2000)
    for _ in range(2000):
        flags = "".join(rng.sample("-+ #0", rng.randrange(3)))
        sizes = rng.choice(["", "3", "12"]) + rng.choice(["", ".", ".0", ".3"])
        kind = rng.choice("d i u x X o hd hhu lld llx zu f e E g G".split())  # noqa: SIM905
        if kind in "feEgG":
            value = rng.choice([0.0, -0.0, 2.5, -1e-7, 123456.789, 1e30, float("inf")])
        else:
            value = rng.choice([0, 1, -1, 255, 70_000, -(2**31), 2**40])
        format_ = f"é%%[%{flags}{sizes}{kind}]".encode()
        typed = ctypes.c_double if isinstance(value, float) else ctypes.c_longlong
        snprintf(out, len(out), format_, typed(value))
        assert printed(record(format_, [value])) == out.value.decode(), format_


def test_printf_has_strings_and_says_when_it_is_cut():
    assert printed(record(b"%-3s|%*c|%d", [1, 2, 65], [b"ab"])) == "ab | A|%d"
    assert "cut short" in printed(record(b"x" * 600, []))
    assert "cut short" in printed(record(b"%s", [1], [b"x" * 600]))


@pytest.mark.parametrize(
    ("pending", "note", "headline", "places"),
    [
        ("python a b a", 2, "kernel `b` faulted", 1),
        ("a b python", 2, "kernel `b`, or an unchecked one after it, faulted", 2),
        ("a python", 0, "kernel `python` faulted", 1),
        ("a b", 0, "one of these kernels faulted", 2),
        ("", 0, "a kernel, perhaps another library's, faulted", 0),
    ],
)
def test_a_loss_names_only_who_can_have_caused_it(pending, note, headline, places):
    notes, code = {"python": 0, "a": 1, "b": 2}, read.__code__
    queue = [Ticket(Launched(n, (1,), (), note=notes[n]), code, 0) for n in pending.split()]
    message = explain_loss(DeviceLost("why", "what now"), note, [queue])
    assert message.startswith(f"{headline}: why") and message.count("launched on") == places
