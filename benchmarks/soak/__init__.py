"""A long day in one Jupyter kernel: edits, launches, errors and interrupts beside two views."""

from benchmarks.soak import day

MEASUREMENTS = {"day": day.measure}
