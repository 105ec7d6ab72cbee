"""One adapter a tool: it uploads a problem, launches a kernel and reads the output back."""

from benchmarks.contenders.cpu import Numba, Taichi, Warp
from benchmarks.contenders.cuda_cpp import CudaCpp
from benchmarks.contenders.ours import Kernelbook, Lavapipe
from benchmarks.contenders.wgsl import Wgsl

__all__ = ["CudaCpp", "Kernelbook", "Lavapipe", "Numba", "Taichi", "Warp", "Wgsl"]
