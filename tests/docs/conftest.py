"""The examples run in the shell of the notebook's tests, and only where those do."""

from tests.notebook.conftest import *  # noqa: F403
