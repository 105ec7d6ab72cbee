"""Gravity between all pairs of bodies, which each group reads through shared memory."""

from benchmarks.contenders import CudaCpp, Lavapipe
from benchmarks.targets import against_lavapipe, on_cuda
from benchmarks.workload import Sizes, Workload
from benchmarks.workloads import nbody
from kernelbook import Array, f32, vec3, vec4
from kernelbook.lang import barrier, dot, index, local_index, rsqrt, shared

TILE = 256
OPTIONS = {"group": TILE}


def tiled_nbody(softening: f32, bodies: Array[vec4], acceleration: Array[vec3]):
    i = index()
    t = local_index()
    tile = shared(vec4, TILE)
    here = bodies[i].xyz
    total = vec3(0.0, 0.0, 0.0)
    for start in range(0, len(bodies), TILE):
        tile[t] = bodies[start + t]
        barrier()
        for j in range(TILE):
            other = tile[j]  # w is its mass
            d = other.xyz - here
            inverse = rsqrt(dot(d, d) + softening)
            total += d * (other.w * inverse * inverse * inverse)
        barrier()
    acceleration[i] = total


CUDA = f"""
constexpr int TILE = {TILE};

// The tile divides n.
extern "C" __global__ void twin(
    float softening, const float4* __restrict__ bodies, float3* __restrict__ acceleration, int n)
{{
    __shared__ float4 tile[TILE];
    int t = threadIdx.x, i = blockIdx.x * TILE + t;
    float4 here = bodies[i];
    float3 total = {{0.0f, 0.0f, 0.0f}};
    for (int start = 0; start < n; start += TILE) {{
        tile[t] = bodies[start + t];
        __syncthreads();
        for (int j = 0; j < TILE; j++) {{
            float4 other = tile[j];
            float dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
            float pull = other.w * inverse * inverse * inverse;
            total.x += dx * pull;
            total.y += dy * pull;
            total.z += dz * pull;
        }}
        __syncthreads();
    }}
    acceleration[i] = total;
}}
"""

WORKLOAD = Workload(
    tiled_nbody,
    nbody.problem,
    Sizes(small=1024, cpu=4096, gpu=131_072),
    [against_lavapipe(Lavapipe(tiled_nbody, OPTIONS)), on_cuda(CudaCpp(CUDA, block=(TILE,)))],
    OPTIONS,
)
