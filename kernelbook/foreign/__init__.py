"""Kernels written in WGSL or CUDA C++: their modules, and the arguments that they take."""
