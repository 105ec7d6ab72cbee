"""Nothing that a kernel does may kill the notebook. One Jupyter kernel goes through all of it."""

import os
import re
import signal
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest

if not os.environ.get("CI"):
    pytest.importorskip("ipykernel")
from jupyter_client.manager import start_new_kernel

from tests.cluster.processes import on_linux, survivors

pytestmark = pytest.mark.large
PATIENCE = 120

SETUP = """
    %load_ext kernelbook
    import threading, time
    import numpy as np
    precious = np.arange(1000)

    @kb.kernel
    def fill(a: Array[i32], value: i32):
        a[index()] = value

    @kb.kernel
    def spin(a: Array[i32]):
        while True:
            if atomic_add(a, 0, 0) < 0:
                break
"""
ALL_IS_WELL = """
    probe = kb.zeros(3, i32)
    fill[probe](probe, 7)
    print(probe.numpy().sum(), precious.sum())
"""


class Reply(NamedTuple):
    output: str
    error: str | None
    traceback: str


class Notebook:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, text, *, interrupt=False):
        """With `interrupt`, that is sent soon after the cell prints something."""
        output, errors = [], []

        def receive(message):
            if message["msg_type"] == "error":
                errors.append("\n".join(message["content"]["traceback"]))
            elif message["msg_type"] == "stream":
                output.append(message["content"]["text"])
                if interrupt and len(output) == 1:
                    time.sleep(0.5)
                    self.manager.interrupt_kernel()

        content = self.client.execute_interactive(
            textwrap.dedent(text).strip(),
            timeout=PATIENCE,
            output_hook=receive,
            stop_on_error=False,
        )["content"]
        assert len(errors) == (content["status"] == "error"), errors
        traceback = re.sub(r"\x1b\[[\d;]*m", "", "".join(errors))
        return Reply("".join(output), content.get("ename"), traceback)

    def succeed(self, text):
        reply = self.run(text)
        assert reply.error is None, reply.traceback
        return reply.output

    def fail(self, text, error, *phrases, interrupt=False):
        reply = self.run(text, interrupt=interrupt)
        assert re.fullmatch(error, str(reply.error)), reply
        assert all(phrase in reply.traceback for phrase in phrases), reply.traceback
        assert "File " not in reply.traceback, reply.traceback
        return reply


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))}
    manager, client = start_new_kernel(PATIENCE, cwd=Path(__file__).parents[2], env=environment)
    try:
        notebook = Notebook(manager, client)
        notebook.succeed(SETUP)
        notebook.succeed("usual_budget = kb.device('cpu').loop_budget")
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def notebook(jupyter, backend):
    jupyter.succeed(f"%gpu use {backend.backend}\nkb.device().loop_budget = usual_budget")
    yield jupyter
    assert jupyter.succeed(ALL_IS_WELL) == "21 499500\n"


def can_be_stopped(device):
    return device.backend in ("cpu", "cuda", "hip")


@pytest.mark.parametrize("heading", ["", "%%gpu\n"])
@pytest.mark.parametrize("array", ["kb.zeros(1, i32)", "np.zeros(1, np.int32)"])
def test_an_interrupt_ends_an_endless_kernel(notebook, backend, heading, array):
    launches = "spin[64](a)"
    if not can_be_stopped(backend):
        # The device has to run to the end, so give it seconds of work and no more.
        notebook.succeed("kb.device().loop_budget = 50_000")
        launches = "for _ in range(turns): spin[64](a)"
        notebook.succeed("""
            a = kb.zeros(1, i32)
            for _ in range(2):
                start = time.perf_counter()
                try:
                    spin[64](a); a.numpy()
                except kb.KernelError:
                    turns = int(4 / (time.perf_counter() - start)) + 1
        """)
        if array.startswith("np"):
            launches = "spin[64 * turns](a)"
        # If the cell ended just as the interrupt came, ipykernel would lose its reply.
        launches = (
            f"try:\n    {launches}\n    kb.device().synchronize()\n"
            "except kb.KernelError:\n    pass\ntime.sleep(60)"
        )
    text = f"{heading}a = {array}\nspin[0](a)\nprint('go', flush=True)\n{launches}"
    reply = notebook.run(text, interrupt=True)
    # A device that cannot be stopped may report its budget.
    allowed = ["KeyboardInterrupt"] + ["KernelError"] * (not can_be_stopped(backend))
    assert reply.error in allowed and "File " not in reply.traceback, reply


def test_an_interrupt_in_python_stops_launches_too(notebook, backend):
    if backend.backend != "cuda":
        pytest.skip("needs a device that both runs ahead and can be stopped")
    text = "a = kb.zeros(1, i32); spin[64](a); print('go', flush=True); time.sleep(600)"
    notebook.fail(text, "KeyboardInterrupt", interrupt=True)


def test_the_loop_budget_ends_a_runaway(notebook, backend):
    if can_be_stopped(backend):
        pytest.skip("this backend is interrupted instead")
    notebook.succeed("kb.device().loop_budget = 1000")
    notebook.fail("spin[4](kb.zeros(1, i32))", "KernelError", "loop_budget", "Cell In[1], line 12")


def test_a_long_loop_is_right_or_reported(notebook):
    reply = notebook.run("""
        @kb.kernel
        def count(a: Array[i32], n: i32):
            for _ in range(n):
                atomic_add(a, 0, 1)
        a = np.zeros(1, np.int32)
        count[1](a, 200_000)
        print(a[0])
    """)
    assert reply.output == "200000\n" or "driver silently ends" in reply.traceback


@pytest.mark.parametrize("index", ["index() + 1", "index() - 1", "index() * 2_000_000_000"])
def test_a_bad_index(notebook, index):
    text = f"@kb.kernel\ndef k(a): a[{index}] = 1\nk[2](kb.zeros(2))"
    notebook.fail(text, "KernelIndexError", "`a`", "line 2")


@pytest.mark.parametrize(
    ("options", "body", "phrase"),
    [
        ("group=64", "t = shared(f32, 1 << 22); t[index()] = 1; barrier(); a[0] = t[1]", "shared"),
        ("", "t = local(f32, 1 << 22); t[index()] = 1; a[0] = t[i32(a[0])]", "local"),
        ("group=8192", "barrier()", "group"),
    ],
)
def test_too_much_in_a_kernel(notebook, options, body, phrase):
    text = f"@kb.kernel({options})\ndef k(a):\n    {body}\nk[8192](kb.zeros(1))"
    notebook.fail(text, "Unsupported|CompileError", phrase)


def test_too_much_memory(notebook):
    notebook.fail("kb.zeros((1 << 20, 1 << 20))", "ArrayTooLarge|MemoryError", "bytes")


def test_freed_and_lost_arrays(notebook):
    notebook.succeed("a = kb.zeros(9, i32)\nfor n in range(9): fill[9](a, n)\na.free(); a.free()")
    for use in ("fill[9](a, 1)", "a.numpy()", "kb.show(a)", "a.copy()"):
        notebook.fail(use, "ValueError", "freed")
    notebook.succeed("a = kb.zeros(9, i32)\nfor n in range(9): fill[9](a, n)\n%gpu reset\na")
    for use in ("fill[9](a, 1)", "a.numpy()", "a.to('cpu')"):
        notebook.fail(use, "ValueError", "reset")
    notebook.succeed("a.free(); del a")


def test_what_would_abort_wgpu(notebook):
    notebook.succeed("""
        for n in range(20):
            fill[9](kb.zeros(9, i32), n)  # Dropped while its launch is still queued.
        nothing = kb.zeros(0, i32)
        fill[0](nothing, 1); fill[0](np.zeros(0, np.int32), 1); nothing.copy().numpy()
    """)
    notebook.fail("fill[1](nothing, 1)", "KernelIndexError")


@pytest.mark.parametrize(
    "body",
    [
        "values = [1, 2]; values.append(3)",
        "a[0] = 'text'",
        "a[0] = again(3)",
        "try: a[0] = 1\n    except IndexError: pass",
        "if a[0] > 0: x = 1\n    a[0] = x",
        "if local_index() < 2: barrier()",
        "a[0] = " + "abs(" * 190 + "nothing" + ")" * 190,
    ],
    ids=["list", "string", "recursion", "try", "unset", "divergent barrier", "nesting"],
)
def test_unsupported_python(notebook, body):
    text = f"%%gpu\ndef again(n): return again(n - 1)\n@kb.kernel(group=4)\ndef k(a):\n    {body}"
    for launch in (f"{text}\nk[4](kb.zeros(4))", "k[4](kb.zeros(4))"):
        reply = notebook.fail(launch, "CompileError", "Cell In[", "^")
        assert len(reply.traceback.splitlines()) < 15


def test_any_variable_name(notebook):
    assert "[15.]" in notebook.succeed("""
        @kb.kernel
        def main(self, ref):
            filter, float4, θ = ref + 1, ref + 2, ref + 3
            self[0] = filter + float4 + θ
        a = np.zeros(1)
        main[1](a, 3)
        print(a)
    """)


def test_a_flood_of_prints(notebook):
    output = notebook.succeed(
        "@kb.kernel\ndef chatter(a): print(index())\nchatter[1_000_000](kb.zeros(1))"
    )
    *lines, last = output.splitlines()
    assert f"{1_000_000 - len(lines):,} more lines were dropped" in last


def test_launches_from_several_threads(notebook):
    assert "[100, 200, 300, 400]" in notebook.succeed("""
        from concurrent.futures import ThreadPoolExecutor

        @kb.kernel
        def add(a: Array[i32], n: i32):
            a[index()] += n

        def work(n):
            a = kb.zeros(500, i32)
            for _ in range(100):
                add[500](a, n)
            (total,) = set(a.numpy().tolist())
            return total

        with ThreadPoolExecutor(4) as pool:
            print(list(pool.map(work, [1, 2, 3, 4])))
    """)


@on_linux
def test_ranks_are_interrupted_with_the_kernel_and_die_with_it(can_start_ranks, tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    manager, client = start_new_kernel(PATIENCE, cwd=Path(__file__).parents[2], env=environment)
    try:
        notebook = Notebook(manager, client)
        notebook.succeed(SETUP)
        said = notebook.succeed("%%gpu --ranks 2 -b cpu\nimport os\nprint(os.getsid(0))")
        endless = """
            %%gpu --ranks 2 -b cpu
            spin[1](np.full(1, -1, np.int32))
            print(kb.comm.allreduce(1))
            if kb.comm.rank == 1:
                spin[1](np.zeros(1, np.int32))
            kb.comm.barrier()
        """
        places = ("rank 1 was stopped at Cell In[3], line 5", "rank 0 was stopped")
        notebook.fail(endless, "KeyboardInterrupt", *places, interrupt=True)
        again = notebook.succeed("%%gpu --ranks 2\nprint(kb.comm.allreduce(precious.sum()))")
        assert again == "[ranks 0-1] 999000\n"
        os.kill(manager.provisioner.pid, signal.SIGKILL)
        assert survivors(int(said.split()[-1])) == []
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
