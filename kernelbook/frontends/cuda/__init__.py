"""CUDA C++: the kernels that a text declares. NVRTC reads the rest."""
