"""How long a user waits: for an import, and for the result of an edited cell."""

from benchmarks.startup import edit, imports

MEASUREMENTS = {"edit": edit.measure, "import": imports.measure}
