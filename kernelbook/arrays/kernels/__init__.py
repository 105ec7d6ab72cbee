"""The parts of arrays that are written in the kernel language."""
