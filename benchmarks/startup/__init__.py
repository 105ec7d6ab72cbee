"""How long a user waits: for an import, for the result of an edited cell, for a large kernel."""

from benchmarks.startup import edit, growth, imports

MEASUREMENTS = {"edit": edit.measure, "import": imports.measure, "growth": growth.measure}
