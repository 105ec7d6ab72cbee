"""The error for a magic that is used wrongly."""

from __future__ import annotations

import difflib
from collections.abc import Collection

from IPython.core import error

from kernelbook._errors import _Explained


class UsageError(_Explained, error.UsageError):
    """IPython's own class is only printed, which leaves no error in a saved notebook."""


def nearest(word: str, known: Collection[str]) -> str | None:
    """The known word that `word` abbreviates or misspells."""
    bare = {name.lstrip("-"): name for name in known}
    word = word.lstrip("-").lower()
    matches = [name for name in bare if word and name.startswith(word)]
    matches = sorted(matches, key=len) or difflib.get_close_matches(word, bare, n=1, cutoff=0.7)
    return bare[matches[0]] if matches else None


def did_you_mean(word: str, known: Collection[str]) -> str:
    match = nearest(word, known)
    return f"Did you mean `{match}`? " if match else ""
