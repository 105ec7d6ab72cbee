"""In Chromium: a live view in JupyterLab against jupyter_rfb, and a profile's timeline."""

from benchmarks.browser import timeline, viewer

MEASUREMENTS = {"viewer": viewer.measure, "timeline": timeline.measure}
