"""The compile cache: it saves compilations, and nothing that happens to it changes a result."""

import os
import shutil
import signal
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from kernelbook.backends import _cache

ROOT = Path(__file__).parents[2]
KIB = 1024

SCRIPT = """
import sys
sys.dont_write_bytecode = True  # Python would cut that short too, on a full disk.
import numpy as np
import kernelbook as kb
from kernelbook.backends import _jit

FACTOR = int(sys.argv[1])
compilations = []
compile_ = _jit._object_code
_jit._object_code = lambda text: compilations.append(text) or compile_(text)

@kb.kernel
def multiples(out):
    out[index()] = FACTOR * index()

out = np.zeros(100, np.int32)
with kb.use("cpu"):
    multiples[100](out)
assert out.tolist() == [FACTOR * i for i in range(100)]
print(len(compilations))
"""
SHARER = """
import os, random, signal, sys
from kernelbook.backends import _cache

role = sys.argv[1]
if role == "killed":
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # It ends the process in the middle of a write.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
if role == "stranger" and os.getuid() == 0:
    os.setuid(65534)
print("ready", flush=True)
sys.stdin.read()
built = set()
for number in [*range(8), *random.Random(role).choices(range(8), k=300)]:
    _cache._recent.clear()
    code = bytes([number]) * 20_000
    assert _cache.cached((str(number),), lambda: built.add(number) or code) == code
print(*sorted(built))
"""
on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's limits and permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A cache folder that does not exist yet, and nothing in memory."""
    path = tmp_path / "cache"
    monkeypatch.setenv("KERNELBOOK_CACHE_DIR", str(path))
    monkeypatch.delenv("KERNELBOOK_CACHE_MB", raising=False)
    monkeypatch.setattr(_cache, "_recent", OrderedDict())
    return path


@pytest.fixture
def compilations_in_new_process(folder, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)

    def run(factor, **options):
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        command = [sys.executable, script, str(factor)]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=300, **options
        )
        assert (done.returncode, done.stderr) == (0, "")
        return int(done.stdout)

    return run


def share(folder, *roles):
    """Processes ask for entries 0 to 7 at once. Gives each one's status, and what it built."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "KERNELBOOK_CACHE_DIR": "."}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [
        subprocess.Popen([sys.executable, "-c", SHARER, role], cwd=folder, env=environment, **pipes)
        for role in roles
    ]
    assert [child.stdout.readline() for child in children] == ["ready\n"] * len(roles)
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda child: child.communicate(timeout=300)[0].strip(), children))
    return [(child.returncode, built) for child, built in zip(children, said, strict=True)]


def was_built(name, code=b"machine code"):
    """Ask for an entry as a new process would, and tell whether it had to be built."""
    builds = []
    _cache._recent.clear()
    assert _cache.cached((name,), lambda: builds.append(name) or code) == code
    return bool(builds)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_a_second_process_compiles_only_what_changed(compilations_in_new_process):
    assert compilations_in_new_process(3) > 0
    assert compilations_in_new_process(3) == 0
    assert compilations_in_new_process(5) == 1


def test_a_process_never_loads_damaged_machine_code(folder, compilations_in_new_process):
    everything = compilations_in_new_process(3)
    for path in folder.iterdir():
        entry = path.read_bytes()
        path.write_bytes(entry[: len(entry) // 2].ljust(len(entry), b"\xcc"))
    assert compilations_in_new_process(3) == everything


def test_kernels_run_without_a_usable_folder(folder, compilations_in_new_process):
    folder.write_text("a file where the folder should be")
    assert compilations_in_new_process(3) > 0
    assert folder.read_text() == "a file where the folder should be"


@on_posix
def test_kernels_run_when_the_disk_is_full(folder, compilations_in_new_process):
    import resource

    leave_no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    assert compilations_in_new_process(3, preexec_fn=leave_no_room) > 0
    assert not list(folder.iterdir())


@on_posix
def test_a_read_only_folder_is_read(folder):
    for number in range(6):
        was_built(str(number), bytes([number]) * 20_000)
    entries = sorted(folder.iterdir())
    for path in (*entries, folder):
        path.chmod(0o555)
    try:
        assert share(folder, "stranger") == [(0, "6 7")]
    finally:
        folder.chmod(0o700)
    assert sorted(folder.iterdir()) == entries


def test_processes_that_evict_each_other_s_entries_get_whole_ones(folder, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", "0.1")  # Room for four of the eight.
    assert [status for status, _ in share(folder, "one", "another")] == [0, 0]
    assert 0 < size_of(folder) < 0.1 * KIB * KIB + 2 * 20_100


@on_posix
def test_a_process_that_is_killed_as_it_writes_spoils_nothing(folder, monkeypatch):
    assert share(folder, "killed") == [(-signal.SIGXFSZ, "")]
    (draft,) = folder.iterdir()
    assert draft.stat().st_size == 1000
    assert was_built("0", bytes(20_000))
    assert not was_built("0", bytes(20_000))
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", "0")
    was_built("another")
    assert not draft.exists()


def test_a_folder_that_is_deleted_comes_back(folder):
    was_built("kernel")
    shutil.rmtree(folder)
    assert [was_built("kernel"), was_built("kernel")] == [True, False]


def test_every_input_is_part_of_the_key(folder):
    keys = [("a", "bc"), ("ab", "c"), ("bc", "a"), ("abc",), ("abc", "")]
    for key in keys:
        assert _cache.cached(key, repr(key).encode) == repr(key).encode()


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda entry: b"", id="emptied"),
        pytest.param(lambda entry: entry[:10], id="cut early"),
        pytest.param(lambda entry: entry[:-1], id="cut late"),
        pytest.param(lambda entry: entry + b"\0", id="extended"),
        pytest.param(lambda entry: bytes(len(entry)), id="zeroed"),
        pytest.param(lambda entry: entry[:-1] + bytes([entry[-1] ^ 1]), id="one bit"),
    ],
)
def test_a_damaged_entry_is_rebuilt_and_repaired(folder, damage):
    assert was_built("kernel")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert was_built("kernel")
    assert not was_built("kernel")


def test_an_entry_under_another_entrys_name_is_not_believed(folder):
    was_built("first", b"one")
    was_built("second", b"two")
    a, b = folder.iterdir()
    a_entry, b_entry = a.read_bytes(), b.read_bytes()
    a.write_bytes(b_entry)
    b.write_bytes(a_entry)
    assert was_built("first", b"one")
    assert was_built("second", b"two")


def test_a_failed_build_leaves_nothing_behind(folder):
    with pytest.raises(ZeroDivisionError):
        _cache.cached(("kernel",), lambda: 1 // 0)
    assert not list(folder.glob("*"))
    assert was_built("kernel")


def test_the_folder_stays_within_its_size(folder, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", "0.25")
    for number in range(100):
        was_built(str(number), bytes(10 * KIB))
        assert size_of(folder) <= 256 * KIB
    assert size_of(folder) > 128 * KIB


def test_the_entries_used_longest_ago_go_first(folder, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", "1")
    code = bytes(280 * KIB)
    for name in ("a", "b", "c"):
        was_built(name, code)
        for path in folder.iterdir():  # An hour passes.
            then = path.stat().st_mtime - 3600
            os.utime(path, (then, then))
    assert not was_built("a", code)
    was_built("d", code)
    assert [was_built(name, code) for name in "acdb"] == [False, False, False, True]


def test_other_peoples_files_are_left_alone(folder, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", "0")
    names = ["notes.txt", "0" * 64, "kernel.kbc.bak", "theirs.kbc", "nested/inner.kbc"]
    (folder / "nested").mkdir(parents=True)
    for name in names:
        (folder / name).write_text(name)
    was_built("kernel")
    left = {
        p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()
    }
    assert left == {name: name for name in names}


def test_memory_serves_when_the_folder_cannot(folder):
    folder.touch()
    assert was_built("kernel")
    assert _cache.cached(("kernel",), lambda: pytest.fail("built twice")) == b"machine code"


def test_an_entry_that_cannot_be_replaced_leaves_no_draft(folder):
    was_built("kernel")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert was_built("kernel")
    assert list(folder.iterdir()) == [path]


def test_racing_writers_leave_whole_entries(folder):
    codes = [bytes([number]) * 100 * KIB for number in range(8)]
    asked = [number for number in range(8) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: _cache.cached((str(n),), lambda: codes[n]), asked)
    assert list(results) == [codes[number] for number in asked]
    assert len(list(folder.iterdir())) == len(codes)
    assert not any(was_built(str(number), code) for number, code in enumerate(codes))


@pytest.mark.parametrize("text", ["plenty", "nan", "inf"])
def test_a_size_that_is_no_number_is_explained(folder, monkeypatch, text):
    monkeypatch.setenv("KERNELBOOK_CACHE_MB", text)
    with pytest.raises(ValueError, match=f"KERNELBOOK_CACHE_MB is '{text}'"):
        was_built("kernel")
