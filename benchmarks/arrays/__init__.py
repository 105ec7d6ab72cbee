"""Device arrays beside NumPy on the processor, and beside CuPy and PyTorch on a GPU."""

from benchmarks.arrays import elementwise, flow, fold, interop, sort

MEASUREMENTS = {
    "map": elementwise.measure,
    "streaming": elementwise.measure_streaming,
    "fold": fold.measure,
    "sort": sort.measure,
    "interop": interop.measure,
    "graphs": flow.measure_graphs,
    "streams": flow.measure_streams,
}
