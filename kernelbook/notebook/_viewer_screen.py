"""Joins a view's player to the pages that show it."""

from __future__ import annotations

import time
import uuid
from dataclasses import asdict, dataclass
from typing import Any

from IPython import display

from kernelbook.display._player import Player
from kernelbook.display._screen import ControlValue, Description, Picture, Status
from kernelbook.notebook._static_twin import show_widget
from kernelbook.notebook._viewer_inbox import Inbox
from kernelbook.notebook._viewer_messages import Event, MalformedError, parse
from kernelbook.notebook._viewer_still import displayed_width, publish_still
from kernelbook.notebook._viewer_throttle import Throttle
from kernelbook.notebook._viewer_widgets import Widgets, from_page

_STILL_SECONDS = 5


def display_player(player: Player, text: str, inbox: Inbox) -> None:
    publish: Any = display.display
    if player.is_closed:
        publish({"text/plain": text}, raw=True)
        return
    screen = screen_of(player, text, inbox)
    screen.display_in(screen.widgets.root)


def screen_of(player: Player, text: str, inbox: Inbox) -> WidgetScreen:
    screens = (each for each in list(inbox.screens.values()) if isinstance(each, WidgetScreen))
    known = (screen for screen in screens if screen.player is player)
    return next(known, None) or WidgetScreen(player, text, inbox)


@dataclass(frozen=True)
class _Page:
    keeps_still: bool
    """It writes its latest picture into the notebook when that is saved."""
    is_visible: bool
    has_subshell: bool


class WidgetScreen:
    """A `Screen`. Every page gets all that it sends."""

    def __init__(self, player: Player, text: str, inbox: Inbox) -> None:
        self.player, self.id = player, uuid.uuid4().hex
        self._text, self._inbox = text, inbox
        self._pages: dict[str, _Page] = {}
        self._is_watched = False
        self._still_at = time.monotonic()
        self._describing, self._updating = Throttle(self._describe), Throttle(self._update)
        self.widgets = Widgets(self.id, inbox.subshell, self._set_control)
        self.widgets.canvas.on_msg(lambda _widget, message, _buffers: self.receive(message))
        inbox.add(self)
        try:
            player.attach(self)
        except BaseException:
            self._dismantle()
            raise

    def display_in(self, widget: Any) -> None:
        """Displays a widget that is or holds this one's, and the still."""
        player, status = self.player, self.player.status
        if status.accumulated and not status.error and self._inbox.is_unattended:
            player.refined()  # No page will come to do it.
        show_widget(widget)
        publish_still(player.still().png, "image/png", player.description.size, self._text, self.id)

    def describe(self, description: Description, values: dict[str, ControlValue]) -> None:
        self._describing.request()

    def _describe(self, *, is_for_new_page: bool = False) -> None:
        description = self.player.description
        self.widgets.mirror(description.controls, self.player.values, resend=is_for_new_page)
        self._send(
            type="description",
            title=description.title,
            device=description.device,
            size=description.size,
            width=displayed_width(description.size),
            takesMouse=description.takes_mouse,
            takesCamera=description.takes_camera,
            controls=self.widgets.control_models,
        )

    def show(self, picture: Picture, status: Status) -> None:
        self._send(
            picture.data,
            type="picture",
            number=picture.number,
            mime=picture.mime,
            wasRequested=picture.was_requested,
            status=asdict(status),
        )
        is_due = picture.mime == "image/png" or time.monotonic() > self._still_at + _STILL_SECONDS
        if is_due and not self._page_keeps_still:
            self._update_still(picture.data, picture.mime)

    def update(self, status: Status) -> None:
        self._updating.request()

    def _update(self) -> None:
        self._send(type="status", status=asdict(self.player.status))

    def close(self) -> None:
        try:
            if not self._page_keeps_still:
                self._update_still(self.player.still().png, "image/png")
        finally:
            self._dismantle()

    def advertise(self, subshell: str) -> None:
        self.widgets.canvas.subshell = subshell

    def reject(self, reason: str) -> None:
        self._send(type="notice", text=f"kernelbook ignored a message from the page: {reason}")

    def receive(self, message: Any, *, is_from_subshell: bool = False) -> None:
        try:
            page, events = parse(message)
        except MalformedError as error:
            self.reject(f"{error}. If this repeats, reload the page.")
            return
        for event in events:
            if not self.player.is_closed:
                self._handle(page, event, is_from_subshell)

    def _handle(self, page: str, event: Event, is_from_subshell: bool) -> None:
        player = self.player
        match event.kind, event.arguments:
            case "hello", (keeps_still,):
                # A page may have gone without a goodbye, so the others must speak up again.
                self._pages = {page: _Page(keeps_still, False, is_from_subshell)}
                self._count_watchers()
                self._describe(is_for_new_page=True)
                self._update()
                self._send(type="roll")
            case "present", (keeps_still, is_visible):
                self._pages = self._pages | {page: _Page(keeps_still, is_visible, is_from_subshell)}
                self._count_watchers(has_newcomer=is_visible)
            case "goodbye", ():
                self._pages = {name: each for name, each in self._pages.items() if name != page}
                self._count_watchers()
            case "ping", ():
                self._send(type="pong", page=page)
            case "control", (name, value):
                if self._set_control(name, value) and len(self._pages) > 1:
                    self._send(type="control", page=page, name=name, value=value)
            case "leave", ():
                player.hover(None, None)
            case kind, arguments:
                actions: dict[str, Any] = {
                    "painted": player.painted, "mouse": player.move_mouse, "hover": player.hover,
                    "orbit": player.orbit, "pan": player.pan, "zoom": player.zoom,
                    "play": player.play, "pause": player.pause, "step": player.step,
                    "restart": player.restart, "resetCamera": player.reset_camera,
                    "save": player.request_lossless,
                }  # fmt: skip
                actions[kind](*arguments)

    def _count_watchers(self, *, has_newcomer: bool = False) -> None:
        watchers = [page for page in self._pages.values() if page.is_visible]
        self.player.acknowledges_while_busy = any(page.has_subshell for page in watchers)
        if has_newcomer or bool(watchers) != self._is_watched:
            self._is_watched = bool(watchers)
            self.player.watch(self._is_watched)

    def _set_control(self, name: str, value: Any) -> bool:
        controls = self.player.description.controls
        control = next((each for each in controls if each.name == name), None)
        try:
            if control is not None:
                value = from_page(control, self.player.values.get(name, control.default), value)
            self.player.set_control(name, value)
        except (ValueError, TypeError) as error:
            self.reject(str(error))
            return False
        if (now := self.player.values.get(name)) is not None:
            self.widgets.note(name, now)
        return True

    @property
    def _page_keeps_still(self) -> bool:
        return any(page.keeps_still for page in self._pages.values())

    def _update_still(self, data: bytes, mime: str) -> None:
        self._still_at = time.monotonic()
        publish_still(data, mime, self.player.description.size, self._text, self.id, is_update=True)

    def _send(self, *buffers: bytes, **content: Any) -> None:
        if self._pages or content["type"] == "notice":
            self.widgets.canvas.send(content, list(buffers))

    def _dismantle(self) -> None:
        self._pages = {}
        self._describing.cancel()
        self._updating.cancel()
        self._inbox.remove(self)
        self.widgets.close()
