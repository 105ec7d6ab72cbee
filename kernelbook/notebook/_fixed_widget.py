"""Widgets whose state never changes, because a saved notebook may hold it."""

from __future__ import annotations

import uuid
from importlib import resources
from typing import Any

import anywidget
from traitlets import Unicode


def bundled(name: str) -> Any:
    """A trait, not a path: anywidget's watcher of a path keeps every widget alive."""
    file = resources.files(__package__) / "static" / name
    return Unicode(file.read_text(encoding="utf-8")).tag(sync=True)


class MessagingWidget(anywidget.AnyWidget):
    def set_state(self, sync_data: Any) -> None:
        """A page speaks only in messages, which are checked."""


class FixedWidget(MessagingWidget):
    """One that stands alone, above a still."""

    still = Unicode().tag(sync=True)
    """The key of that output, and the id by which the page finds this widget's model."""

    def __init__(self, still: str = "", **traits: Any) -> None:
        still = still or uuid.uuid4().hex
        super().__init__(still=still, model_id=still, **traits)

    def close(self) -> None:
        if self.comm is not None:
            super().close()  # type: ignore[no-untyped-call, unused-ignore]
            self.layout.close()
