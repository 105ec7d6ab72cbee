"""Whether memory stays flat while an edited `%%gpu --live` cell runs 100 times in Jupyter."""

import ast
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.live.census import Census, judge
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort

_SIZE = 640, 360
_WARMING_RUNS = 40
"""The compiler keeps the syntax trees of the latest 32 cells."""
_PICTURES_A_RUN = 3
_PATIENCE = 60
_FIRST_CELL = """
%load_ext kernelbook
from benchmarks.live.census import take_census
"""
_LIVE_CELL = """%%gpu --live {0}x{1}
@kb.kernel
def waves(image: Image, frame: i32, level: f32 = kb.slider(0.5, 0, 1), tint=kb.color("#ff8800")):
    i, j = index()
    image[i, j] = vec4(tint * (level + 0.5 * sin(frame + (i + j) / {wavelength})), 1)
"""


def measure(effort: Effort) -> Iterator[Row]:
    runs = 5 if effort == QUICK else 100
    row = Row("live", "rerun", f"{runs} runs")
    if all(row.can_run(OURS, name) for name in ("ipykernel", "anywidget", "simplejpeg")):
        with row.attempt(OURS), _new_page() as page:
            page.run(_FIRST_CELL, "first")
            row.notes.append(page.evaluate("repr(kb.device())"))
            censuses, wavelength = [], 10
            for count in (min(runs, _WARMING_RUNS), runs):
                for _ in range(count):
                    wavelength += 1  # A new kernel each time, which no cache holds.
                    page.watch(_LIVE_CELL.format(*_SIZE, wavelength=wavelength))
                censuses.append(page.census())
            judge(row, *censuses, _SIZE)
    yield row


class _Page:
    """Speaks to a Jupyter kernel as JupyterLab and the viewer do."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def run(self, code: str, cell: str) -> list[dict[str, Any]]:
        """Gives the contents of the messages that the cell sent."""
        request = self._send("execute_request", {"code": code, "silent": False}, cellId=cell)
        contents = []
        while True:
            message = self._client.get_iopub_msg(timeout=_PATIENCE)
            content = message["content"]
            if message["msg_type"] == "error":
                raise RuntimeError(f"{content['ename']}: {content['evalue']}")
            if message["parent_header"].get("msg_id") == request:
                if content.get("execution_state") == "idle":
                    return contents
                contents.append(content)

    def evaluate(self, expression: str) -> Any:
        contents = self.run(f"print(repr({expression}))", "probe")
        return ast.literal_eval("".join(content.get("text", "") for content in contents))

    def census(self) -> Census:
        return self.evaluate("take_census(kb.device())")

    def watch(self, code: str) -> None:
        """Runs the live cell, and takes a few pictures. The view is left waiting to send more."""
        (canvas,) = (
            content["comm_id"]
            for content in self.run(code, "live")
            if "target_name" in content and "_esm" in content["data"].get("state", ())
        )
        self._tell(canvas, type="hello", keepsStill=True)
        self._tell(canvas, type="present", keepsStill=True, visible=True)
        pictures = 0
        while pictures < _PICTURES_A_RUN:
            content = self._client.get_iopub_msg(timeout=_PATIENCE)["content"]
            news = content["data"].get("content", {}) if content.get("comm_id") == canvas else {}
            if news.get("type") == "notice":
                raise RuntimeError(news["text"])
            if news.get("type") == "picture":
                self._tell(canvas, type="painted", number=news["number"])
                pictures += 1

    def _tell(self, canvas: str, **event: Any) -> None:
        data = {"method": "custom", "content": {"page": "benchmark", "events": [event]}}
        self._send("comm_msg", {"comm_id": canvas, "data": data})

    def _send(self, kind: str, content: dict[str, Any], **metadata: Any) -> str:
        message = self._client.session.msg(kind, content, metadata=metadata)
        self._client.shell_channel.send(message)
        return message["header"]["msg_id"]


@contextmanager
def _new_page() -> Iterator[_Page]:
    from jupyter_client.manager import run_kernel

    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"IPYTHONDIR": folder, "KERNELBOOK_CACHE_DIR": folder}
        with run_kernel(
            cwd=Path(__file__).parents[2], env=environment, stdout=sys.stderr
        ) as client:
            yield _Page(client)
