"""What holds for every format."""

import errno
import random
import re
from pathlib import Path

import pytest

from kernelbook.profiler import _files
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._files import load, save
from tests.profiler.samples import AWKWARD, event, named, random_profile, version_1

FILES = Path(__file__).parent / "files"


@pytest.fixture(params=["csv", "json"])
def path(request, tmp_path):
    return tmp_path / f"profile.{request.param}"


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_files_of_format_version_1_load(suffix):
    assert load(FILES / f"version_1.{suffix}") == version_1()
    assert load(FILES / f"version_1_empty.{suffix}") == ProfileData(12.5)


def test_profiles_load_back_whole(path):
    samples = [ProfileData(), ProfileData(lines=[]), named(AWKWARD), named(["🚀" * 40_000])]
    for data in samples + [random_profile(seed) for seed in range(60)]:
        assert save(data, str(path)) == path
        # Unlike ==, this tells 1 from 1.0 and from True.
        assert repr(load(path)) == repr(data)


@pytest.mark.parametrize("data", [ProfileData(), named(["a\nb", "é", "c"])], ids=["empty", "some"])
def test_a_file_cut_at_any_byte_is_refused(path, data):
    content = save(data, path).read_bytes()
    for length in range(len(content.rstrip())):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=re.escape(str(path)) + r", line \d+: "):
            load(path)


def test_a_damaged_file_is_refused_or_still_usable(path):
    rng = random.Random(0)
    content = save(version_1(), path).read_bytes()
    refused = 0
    for _ in range(400):
        at = rng.randrange(len(content))
        junk = rng.choice([b"", b'"', b"\n", b",", b"9", b"[", b"null", b"1e999", rng.randbytes(2)])
        path.write_bytes(content[:at] + junk + content[at + rng.randrange(4) :])
        try:
            data = load(path)
        except ValueError as error:
            assert str(error).startswith(f"Cannot load {path}")
            refused += 1
        else:
            # A trace's record is plain text, so some changes make another valid profile.
            assert data == version_1() or (path.suffix == ".json" and len(data.events) == 6)
    assert refused > 200


def test_a_newer_version_is_refused(path):
    text = save(version_1(), path).read_text("utf-8")
    path.write_text(text.replace("_v1_", "_v2_").replace('"version":1', '"version":2'), "utf-8")
    with pytest.raises(ValueError, match=r"line \d+: it has format version 2.*Upgrade"):
        load(path)


FOREIGN = {
    "empty": (b"", "it is empty"),
    "csv": (b"a,b\n1,2\n", "not a profile"),
    "events": (
        b"name,kind,device,stream,rank,start_us,duration_us,clock,bytes,grid,cell,line\n",
        "not its record",
    ),
    "trace": (b'{"traceEvents": [{"ph": "X", "ts": 1, "dur": 2}]}', "not a kernelbook profile"),
    "list": (b'[{"ph": "B"}]', "not a profile"),
    "binary": (random.Random(0).randbytes(5000), "not a profile"),
    "workbook": (b"PK\x03\x04rest", "workbook"),
    "page": (b"<!doctype html>", "only for viewing"),
    "nested": (b'{"a":' + b"[" * 500_000, "nested|cut off"),
    "digits": (b'{"a":' + b"9" * 10_000 + b"}", "a number"),
    "large": (b'{"traceEvents":[' + b"{},\n" * 2**20 + b"{}]}", "not a kernelbook profile"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_refused(path, kind):
    content, message = FOREIGN[kind]
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*({message})"):
        load(path)


def test_bad_paths_are_explained(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(ValueError, match=r"\.csv.*\.json.*\.html"):
        save(ProfileData(), tmp_path / "profile.xlsx")
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        save(ProfileData(), tmp_path / "missing" / "profile.csv")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        save(ProfileData(), tmp_path / "folder.csv")
    with pytest.raises(ValueError, match="it is a folder"):
        load(tmp_path / "folder.csv")
    with pytest.raises(FileNotFoundError, match=r"missing\.csv"):
        load(tmp_path / "missing.csv")
    with pytest.raises(TypeError, match="by its path"):
        load(3)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(data, file):
        file.write("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    save(version_1(), path)
    monkeypatch.setitem(_files._WRITERS, path.suffix, fill_the_disk)
    with pytest.raises(OSError, match=f"{path.name}.*No space left"):
        save(ProfileData(), path)
    assert list(path.parent.iterdir()) == [path]
    assert load(path) == version_1()


def test_a_page_is_saved(tmp_path):
    data = ProfileData(9.0, [event("</script><b>größe", "host")])
    page = save(data, tmp_path / "profile.HTML").read_text("utf-8")
    assert page.lower().startswith("<!doctype html")
    assert "</script><b>" not in page
