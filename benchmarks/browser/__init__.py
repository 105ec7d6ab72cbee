"""A live view in JupyterLab and Chromium, against jupyter_rfb."""

from benchmarks.browser import viewer

MEASUREMENTS = {"viewer": viewer.measure}
