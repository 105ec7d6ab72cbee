"""Decides when the dashboard's figures are worth sending.

A page asks for one update at a time, and only while it shows them. So a page that is hidden, slow
or gone is sent nothing, and no backlog forms.
"""

from __future__ import annotations

import math

_MOST_OF_THE_TIME = 0.05
"""Preparing an update holds up the notebook's own Python."""
_UNASKED_SECONDS = 1.0
_FIRST_REMINDER_SECONDS = 4.0


class Pacing:
    def __init__(self) -> None:
        self.cell_is_running = True
        self._serial = 0
        self._state: object = None
        self._is_missed = False
        """A page lacks the latest update."""
        self._is_wanted = self._is_heard_while_busy = False
        self._sent_at = self._free_at = -math.inf
        self._reminder_seconds = math.inf

    def ask(self, has: int, *, is_from_subshell: bool) -> None:
        """A page wants the update after the one that it `has`."""
        self._is_wanted, self._is_heard_while_busy = True, is_from_subshell
        self._reminder_seconds = _FIRST_REMINDER_SECONDS
        self._is_missed |= has != self._serial

    def is_due(self, state: object, now: float) -> bool:
        """`state` differs whenever the figures do."""
        if (state == self._state and not self._is_missed) or now < self._free_at:
            return False
        if self._is_wanted:
            return True
        # Without a subshell, a page's request waits behind the running cell.
        is_deaf = self.cell_is_running and not self._is_heard_while_busy
        # A flood of other output makes the server drop messages, so ever more rarely try again.
        return now - self._sent_at >= (_UNASKED_SECONDS if is_deaf else self._reminder_seconds)

    def number(self, state: object) -> int:
        """The serial of the update that is about to be sent. A repeated one keeps its own."""
        self._serial += state != self._state
        self._state = state
        return self._serial

    def note_sent(self, began: float, ended: float) -> None:
        if not self._is_wanted and ended - self._sent_at >= self._reminder_seconds:
            self._reminder_seconds *= 2
        self._is_missed, self._is_wanted, self._sent_at = False, False, ended
        self._free_at = began + min((ended - began) / _MOST_OF_THE_TIME, _UNASKED_SECONDS)
