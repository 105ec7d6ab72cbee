"""Several ranks, beside bare mpi4py and ipyparallel."""

from benchmarks.cluster import collectives, render, start

MEASUREMENTS = {
    "ranks": start.measure,
    "collectives": collectives.measure,
    "shared_render": render.measure,
}
