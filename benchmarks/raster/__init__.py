"""The rasteriser beside pipelines written by hand in wgpu-py."""

from benchmarks.raster import pipeline, tiled

MEASUREMENTS = {"tiles": tiled.measure, "pipelines": pipeline.measure}
