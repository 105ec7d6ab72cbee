"""Device arrays beside NumPy on the processor, and beside CuPy and PyTorch on a GPU."""

from benchmarks.arrays import elementwise, interop

MEASUREMENTS = {
    "map": elementwise.measure,
    "streaming": elementwise.measure_streaming,
    "interop": interop.measure,
}
