"""The path tracer beside Mitsuba 3, and building a tree beside Embree."""

from benchmarks.render import build, first_frame, paths

MEASUREMENTS = {"paths": paths.measure, "build": build.measure, "first_frame": first_frame.measure}
