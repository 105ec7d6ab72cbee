"""What the profiler costs, and whether its times are true."""

from benchmarks.profiler import overhead, truth

MEASUREMENTS = {"overhead": overhead.measure, "truth": truth.measure}
