"""Joins a recorder to the pages that show the dashboard, from a thread of its own."""

from __future__ import annotations

import reprlib
import threading
import time
import uuid
from dataclasses import asdict
from typing import Any

from traitlets import Unicode

from kernelbook.notebook._dashboard_activity import Activity
from kernelbook.notebook._dashboard_figures import Figures, figures_of, open_views
from kernelbook.notebook._dashboard_pacing import Pacing
from kernelbook.notebook._dashboard_twin import twin_of
from kernelbook.notebook._fixed_widget import FixedWidget, bundled
from kernelbook.notebook._output import show_object
from kernelbook.notebook._static_twin import show_widget
from kernelbook.notebook._viewer_inbox import Inbox
from kernelbook.profiler._recorder import Recorder
from kernelbook.profiler._spans import lay_out

_TICK_SECONDS = 0.25
_MOST_EVENTS_A_TICK = 25_000


class DashboardWidget(FixedWidget):
    _esm = bundled("dashboard.js")
    _css = bundled("dashboard.css")
    subshell = Unicode().tag(sync=True)


class Dashboard:
    """An `Addressee`. It is used once: `start`, and in the end `stop`."""

    def __init__(self, inbox: Inbox) -> None:
        self.id = uuid.uuid4().hex
        self._inbox = inbox
        self._recorder = Recorder(limit=_MOST_EVENTS_A_TICK, views=True)
        self._activity, self._pacing = Activity(), Pacing()
        self._clears = 0
        self._twin_version = self._activity.version
        self._lock = threading.RLock()
        """For all of the above, which cells, pages and the thread each use."""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kernelbook dashboard", daemon=True)
        self.widget = DashboardWidget(still=self.id, subshell=inbox.subshell)
        self.widget.on_msg(lambda _widget, message, _buffers: self.receive(message))

    def start(self) -> None:
        try:
            self._inbox.add(self)
            self._recorder.start()
            show_widget(self.widget)
            self._display_twin(self._twin(self._figures()), is_update=False)
            self._thread.start()
        except BaseException:
            self._stopped.set()
            self._recorder.stop()
            self._dismantle()
            raise

    def stop(self, problem: str = "") -> bool:
        """Whether it was running."""
        with self._lock:
            was_running = not self._stopped.is_set()
            if was_running:
                self._stopped.set()
                try:
                    self._recorder.stop()
                    if not problem:
                        self._collect()
                    self._update_twin(problem)
                finally:
                    self._dismantle()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        return was_running

    def cell_began(self) -> None:
        self._pacing.cell_is_running = True

    def cell_ended(self) -> None:
        """The only moment at which nbclient takes an update, and one when a notebook changes."""
        self._pacing.cell_is_running = False
        with self._lock:
            if not self._stopped.is_set():
                self._collect()
                if self._twin_version != self._activity.version:
                    self._update_twin()

    def advertise(self, subshell: str) -> None:
        self.widget.subshell = subshell

    def reject(self, reason: str) -> None:
        text = f"kernelbook ignored a message from the page: {reason}. If this repeats, reload it."
        self.widget.send({"type": "notice", "text": text})

    def receive(self, message: Any, *, is_from_subshell: bool = False) -> None:
        match message:
            case {"type": "next", "has": int(serial)}:
                with self._lock:
                    self._pacing.ask(serial, is_from_subshell=is_from_subshell)
            case {"type": "clear"}:
                self._clear()
            case {"type": "stop"}:
                self.stop()
            case _:
                self.reject(f"{reprlib.repr(message)} is no known request")

    def _clear(self) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self._collect()
                self._activity.clear()
                self._clears += 1
                self._send_update(force=True)

    def _run(self) -> None:
        try:
            while not self._stopped.wait(_TICK_SECONDS):
                with self._lock:
                    if not self._stopped.is_set():
                        self._collect()
                        self._send_update()
        except Exception as error:  # Otherwise it would look like a notebook at rest.
            self.stop(f"An error stopped it: {type(error).__name__}: {error}")

    def _collect(self) -> None:
        self._activity.add(self._recorder.take())

    def _figures(self) -> Figures:
        return figures_of(self._activity, open_views())

    def _send_update(self, *, force: bool = False) -> None:
        began, views = time.monotonic(), open_views()
        state = self._activity.version, views
        if not (force or self._pacing.is_due(state, began)):
            return
        figures = figures_of(self._activity, views)
        spans, columns = lay_out(*self._activity.timeline()).pack()
        update = {
            "type": "update",
            "serial": self._pacing.number(state),
            "clears": self._clears,
            "figures": asdict(figures),
            "spans": spans,
            "twin": self._twin(figures),
        }
        self.widget.send(update, [columns] if columns else [])
        self._pacing.note_sent(began, time.monotonic())

    def _twin(self, figures: Figures, problem: str = "") -> dict[str, str]:
        return twin_of(figures, self.id, is_stopped=self._stopped.is_set(), problem=problem)

    def _update_twin(self, problem: str = "") -> None:
        self._twin_version, twin = self._activity.version, self._twin(self._figures(), problem)
        self._display_twin(twin, is_update=True)
        self.widget.send({"type": "twin", "twin": twin})  # A reloaded page ignores the other.

    def _display_twin(self, twin: dict[str, str], *, is_update: bool) -> None:
        metadata = {"kernelbook": {"still": self.id}}
        show_object(twin, raw=True, metadata=metadata, display_id=self.id, update=is_update)

    def _dismantle(self) -> None:
        self._inbox.remove(self)
        self.widget.close()
        self._activity = Activity()
