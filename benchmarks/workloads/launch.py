"""The cost of one launch from Python, with device arrays: saxpy on next to nothing."""

from benchmarks.contenders import CudaCpp, Warp, Wgsl
from benchmarks.workload import Comparison, Sizes, Workload
from benchmarks.workloads import saxpy

SIZE = 256

# Exactly one block, so that it needs no length and takes three arguments, as ours does.
CUDA = """
extern "C" __global__ void twin(float a, const float* __restrict__ x, float* __restrict__ y)
{
    int i = threadIdx.x;
    y[i] = a * x[i] + y[i];
}
"""

raw_kernel = CudaCpp(CUDA, block=(SIZE,), takes_extents=False, name="CuPy RawKernel")
wgpu_py = Wgsl(saxpy.WGSL, group=(256,), submit_each=True, name="wgpu-py, one submit each")

WORKLOAD = Workload(
    saxpy.saxpy,
    saxpy.problem,
    Sizes(small=SIZE, cpu=SIZE, gpu=SIZE),
    [
        Comparison("cpu", [Warp(saxpy.warp_twin)], target=1 / 2),
        Comparison("cuda", [raw_kernel], target=1),
        Comparison("vulkan", [wgpu_py], target=1 / 3),
    ],
)
