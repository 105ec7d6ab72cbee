"""Live views with no browser: how fast they make frames, and whether their memory stays flat."""

from benchmarks.live import frames, rerun, stream

MEASUREMENTS = {"frames": frames.measure, "stream": stream.measure, "rerun": rerun.measure}
