"""Cells of WGSL and CUDA C++, beside wgpu-py and CuPy on the same text."""

from benchmarks.foreign import cuda_cells, wgsl_cells, wgsl_parsing

MEASUREMENTS = {
    "wgsl": wgsl_cells.measure,
    "wgsl_parsing": wgsl_parsing.measure,
    "cuda_cells": cuda_cells.measure,
}
