"""Several ranks, beside bare mpi4py and ipyparallel."""

from benchmarks.cluster import collectives

MEASUREMENTS = {"collectives": collectives.measure}
