"""Several ranks, beside bare mpi4py and ipyparallel."""

from benchmarks.cluster import collectives, render

MEASUREMENTS = {"collectives": collectives.measure, "shared_render": render.measure}
