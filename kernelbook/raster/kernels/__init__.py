"""The parts of the rasteriser that are written in the kernel language."""
