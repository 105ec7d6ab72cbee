"""Speaks to a real Jupyter kernel as JupyterLab and the viewer do, with no browser."""

import ast
import os
import queue
import re
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

from benchmarks.row import OURS, Row

_PATIENCE = 120
_PAINTING_SECONDS = 0.1
"""From a picture to its acknowledgement. With two in flight, that allows 20 a second."""
_INBOX = "kernelbook-viewer"


@dataclass
class Canvas:
    """What the page knows of a live view."""

    viewer: str
    pictures: int = 0
    latest: bytes = b""
    error: str | None = None


@dataclass
class Reply:
    """What a cell has sent so far."""

    stdout: str = ""
    stderr: str = ""
    error: str = ""
    """Its name, and then its traceback."""
    canvases: list[Canvas] = field(default_factory=list)
    is_over: bool = False


class Page:
    def __init__(self, manager: Any, client: Any) -> None:
        self._manager, self._client = manager, client
        self._request, self._reply = "", Reply()
        self._canvases: dict[str, Canvas] = {}
        self._unpainted: deque[tuple[float, str, int]] = deque()
        self._subshell = self._new_subshell()

    def _new_subshell(self) -> str | None:
        """Without one, acknowledgements wait behind a running cell."""
        info = self._client.kernel_info(reply=True, timeout=_PATIENCE)["content"]
        if "kernel subshells" not in info.get("supported_features", ()):
            return None
        self._client.control_channel.send(self._client.session.msg("create_subshell_request", {}))
        return self._client.get_control_msg(timeout=_PATIENCE)["content"]["subshell_id"]

    def start(self, code: str, cell: str) -> Reply:
        content = {"code": code, "silent": False, "stop_on_error": False, "allow_stdin": True}
        self._request, self._reply = self._send("execute_request", content, cellId=cell), Reply()
        return self._reply

    def run(self, code: str, cell: str, *, may_fail: bool = False) -> Reply:
        reply = self.start(code, cell)
        self.expect(lambda: reply.is_over, f"the end of this cell:\n{code}")
        if reply.error and not may_fail:
            raise RuntimeError(f"{reply.error}\nin this cell:\n{code}")
        return reply

    def evaluate(self, expression: str) -> Any:
        return ast.literal_eval(self.run(f"print(repr({expression}))", "probe").stdout)

    def show(self, code: str, cell: str) -> Canvas:
        """Runs a cell that displays one view, which is then in sight until it closes."""
        (canvas,) = self.run(code, cell).canvases
        comm = next(comm for comm, each in self._canvases.items() if each is canvas)
        self._tell(comm, type="hello", keepsStill=True)
        self._tell(comm, type="present", keepsStill=True, visible=True)
        return canvas

    def interrupt(self) -> None:
        self._manager.interrupt_kernel()

    def expect(self, is_so: Callable[[], object], what: str) -> None:
        if not self.wait(_PATIENCE, is_so):
            raise TimeoutError(f"waited {_PATIENCE} seconds for {what}")

    def wait(self, seconds: float, is_so: Callable[[], object] = bool) -> bool:
        """Takes messages and paints pictures until it is so, and says whether that came in time."""
        deadline = monotonic() + seconds
        while not is_so():
            if (now := monotonic()) > deadline:
                return False
            while self._unpainted and self._unpainted[0][0] < now:
                _, comm, number = self._unpainted.popleft()
                self._tell(comm, type="painted", number=number)
            try:
                self._take(self._client.get_iopub_msg(timeout=min(deadline - now, 0.02)))
            except queue.Empty:
                if not self._manager.is_alive():
                    raise RuntimeError("the Jupyter kernel died") from None
        with suppress(queue.Empty):
            while True:  # Replies say nothing more, but would pile up in the kernel.
                self._client.get_shell_msg(timeout=0)
        return True

    def _take(self, message: dict[str, Any]) -> None:
        kind, content, reply = message["msg_type"], message["content"], self._reply
        if kind == "comm_open" and (viewer := content["data"].get("state", {}).get("viewer")):
            canvas = self._canvases[content["comm_id"]] = Canvas(viewer)
            reply.canvases.append(canvas)
        elif kind == "comm_close":
            self._canvases.pop(content["comm_id"], None)
        elif kind == "comm_msg" and content["comm_id"] in self._canvases:
            self._paint(content["comm_id"], content["data"].get("content", {}), message["buffers"])
        elif kind == "stream":
            setattr(reply, content["name"], getattr(reply, content["name"]) + content["text"])
        elif kind == "error":
            lines = "\n".join([content["ename"], *content["traceback"]])
            reply.error += re.sub(r"\x1b\[[\d;]*m", "", lines)
        elif message["parent_header"].get("msg_id") == self._request:
            reply.is_over |= content.get("execution_state") == "idle"

    def _paint(self, comm: str, news: dict[str, Any], buffers: list[memoryview]) -> None:
        canvas = self._canvases[comm]
        if news.get("type") == "notice":
            raise RuntimeError(news["text"])
        if "status" in news:
            canvas.error = news["status"]["error"]
        if news.get("type") == "picture":
            canvas.pictures, canvas.latest = canvas.pictures + 1, bytes(buffers[0])
            self._unpainted.append((monotonic() + _PAINTING_SECONDS, comm, news["number"]))

    def _tell(self, comm: str, **event: Any) -> None:
        if (canvas := self._canvases.get(comm)) is None:
            return
        said = {"page": "benchmark", "events": [event]}
        if self._subshell is None:
            self._send("comm_msg", {"comm_id": comm, "data": {"method": "custom", "content": said}})
        else:
            data = said | {"viewer": canvas.viewer}
            self._send("comm_msg", {"comm_id": _INBOX, "data": data}, self._subshell)

    def _send(
        self, kind: str, content: dict[str, Any], subshell: str | None = None, **metadata: Any
    ) -> str:
        message = self._client.session.msg(kind, content, metadata=metadata)
        if subshell is not None:
            message["header"]["subshell_id"] = subshell
        self._client.shell_channel.send(message)
        return message["header"]["msg_id"]


def can_open_page(row: Row) -> bool:
    return all(row.can_run(OURS, name) for name in ("ipykernel", "anywidget", "simplejpeg"))


@contextmanager
def new_page() -> Iterator[Page]:
    """Its kernel listens on the loopback interface, and starts with empty compile caches.

    Mesa's is one: with the last run's shaders in it, its compiler would first be paged in whenever
    one happened to be missing, which looks like growth.
    """
    from jupyter_client.manager import KernelManager

    with tempfile.TemporaryDirectory() as folder:
        places = "IPYTHONDIR", "KERNELBOOK_CACHE_DIR", "MESA_SHADER_CACHE_DIR"
        environment = os.environ | dict.fromkeys(places, folder)
        manager = KernelManager(ip="127.0.0.1")
        manager.start_kernel(cwd=Path(__file__).parents[2], env=environment, stdout=sys.stderr)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(_PATIENCE)
            yield Page(manager, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
