"""What the kernel tells the JupyterLab extension. tests/browser/ has the page's side."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import comm
import pytest

import kernelbook as kb
from kernelbook.notebook._lab import COMM, answer


def usage_of(backend, variables):
    report = json.loads(json.dumps(answer({"report": ["memory"]}, variables)))
    (usage,) = (each for each in report["memory"] if each["device"]["backend"] == backend)
    return usage


@pytest.fixture
def debug():
    device = kb.device("debug")
    device.reset()
    yield device
    device.reset()


@pytest.fixture
def page(shell, bare_cell, monkeypatch):
    """The comm's other end."""
    heard = []
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    monkeypatch.setattr(comm, "create_comm", comm.DummyComm)
    monkeypatch.setattr(
        comm.DummyComm, "publish_msg", lambda _, kind, data, **__: heard.append((kind, data))
    )
    bare_cell("%load_ext kernelbook")
    channel = comm.get_comm_manager().comms[COMM]
    return SimpleNamespace(heard=heard, ask=lambda r: channel.handle_msg({"content": {"data": r}}))


def test_the_kernel_is_silent_until_a_page_asks_and_then_tells_each_change(page, bare_cell):
    bare_cell("%gpu use debug")
    assert not page.heard
    page.ask({"report": ["default"]})
    for text in ("1", "kb.use('cpu')", "with kb.use('debug'): pass", "%%gpu -b debug\npass"):
        bare_cell(text)
    assert [data["default"]["label"] for _, data in page.heard] == ["debug", "cpu"]

    bare_cell("%unload_ext kernelbook")
    assert page.heard[-1][0] == "comm_close"
    assert COMM not in comm.get_comm_manager().comms


def test_a_page_chooses_the_default(page):
    page.ask({"report": [], "use": {"backend": "debug", "number": 0}})
    assert kb.device().backend == "debug"


@pytest.mark.parametrize(
    ("request_", "explanation"),
    [
        (None, "same version"),
        ({"report": "memory"}, "same version"),
        ({"report": [], "use": {"backend": 3}}, "same version"),
        ({"report": [{}], "use": {"backend": "vulcan", "number": 0}}, "Did you mean `vulkan`"),
        ({"report": [], "use": {"backend": "debug", "number": 7}}, "no device matches 7"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(page, request_, explanation):
    page.ask(request_)
    assert explanation in page.heard[-1][1]["error"]
    assert kb.device().backend == "cpu"


def test_a_wrong_variable_is_explained(shell, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_BACKEND", "vulcan")
    assert "KERNELBOOK_BACKEND is 'vulcan'" in answer({"report": []}, {})["default"]["problem"]


def test_each_backend_is_present_or_has_a_reason():
    devices = answer({"report": ["devices"]}, {})["devices"]
    present = [(each["backend"], each["number"]) for each in devices["present"]]
    missing = {each["backend"]: each["why"] for each in devices["missing"]}
    assert [kb.device(*each) for each in present] == kb.devices()
    assert len(missing) + len(dict(present)) == 8
    assert "vulkan" in missing["hip"]


def test_memory_names_the_largest_arrays(debug):
    small = [kb.zeros(256, "f4", device=debug) for _ in range(24)]
    big = kb.zeros((32, 64), "i4", device=debug)
    usage = usage_of("debug", {"big": big, "alias": big, "small": small})
    assert (usage["arrays"], usage["size"], len(usage["largest"])) == (25, "32.0 KiB", 20)
    first = {"names": ["big", "alias"], "shape": "(32, 64)", "dtype": "int32", "size": "8.0 KiB"}
    assert usage["largest"][0] == first


def test_memory_does_not_wait_for_a_device_that_a_launch_holds(debug, monkeypatch):
    array = kb.zeros(256, "f4", device=debug)
    monkeypatch.setattr(debug._driver, "capacity", lambda: (1 << 30, 4 << 30))
    assert usage_of("debug", {})["capacity"] == {
        "free": "1.0 GiB",
        "total": "4.0 GiB",
        "used": 0.75,
    }
    answers = []
    asker = threading.Thread(target=lambda: answers.append(usage_of("debug", {"a": array})))
    with debug._lock:
        asker.start()
        asker.join(60)
        assert [(each["size"], each["capacity"]) for each in answers] == [("1.0 KiB", None)]


def test_the_picker_loads_no_driver_and_the_panel_opens_no_device(monkeypatch):
    monkeypatch.delenv("KERNELBOOK_BACKEND", raising=False)
    script = """if True:
        import sys, kernelbook as kb
        from kernelbook.notebook._lab import answer
        from kernelbook.runtime._device import opened

        assert answer({"report": ["default"]}, {})["default"] == {"label": "auto"}
        assert not sys.modules.keys() & {"llvmlite", "wgpu", "cuda"}
        report = answer({"report": ["devices", "memory"]}, {})
        assert report["default"]["label"] == kb.device().backend
        assert not opened and not report["memory"]
    """
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
