"""The headers that CUDA C++ can include: NVIDIA's, and stand-ins for the host's."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from kernelbook.backends.cudalike._host_headers import HOST_HEADERS

_FROM_LIBCUDACXX = ("array", "complex", "limits", "tuple", "type_traits", "utility")
_HALVES = "cuda_fp16.h cuda_bf16.h"
_DEVICE_PARTS = {
    "cublas_v2.h": _HALVES,
    "cublasLt.h": _HALVES,
    "cub/cub.cuh": """
        cub/block/block_load.cuh cub/block/block_radix_sort.cuh cub/block/block_reduce.cuh
        cub/block/block_scan.cuh cub/block/block_store.cuh cub/warp/warp_reduce.cuh
        cub/warp/warp_scan.cuh""",
}
STAND_INS = {
    **HOST_HEADERS,
    **{
        name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
        for name in _FROM_LIBCUDACXX
    },
    **{
        name: "".join(f"#include <{part}>\n" for part in parts.split())
        for name, parts in _DEVICE_PARTS.items()
    },
}


@cache
def folders() -> list[Path]:
    """The wheels' first, and then a toolkit's."""
    wheels = find_spec("nvidia")
    roots = [Path(each, "cu13") for each in (wheels and wheels.submodule_search_locations) or ()]
    roots += [Path(root) for name in ("CUDA_HOME", "CUDA_PATH") if (root := os.environ.get(name))]
    if nvcc := shutil.which("nvcc"):
        roots += Path(nvcc).resolve().parent.parent.glob("targets/*")
    roots.append(Path("/usr/local/cuda"))
    candidates = (root / part for root in roots for part in ("include", "include/cccl"))
    return [folder for folder in dict.fromkeys(candidates) if folder.is_dir()]


def edition(includes: Iterable[str]) -> str | None:
    """Changes when these headers do. None if one is the user's own, which may include others."""
    names = [name for name in includes if name not in STAND_INS]
    if not all(any(os.path.isfile(folder / name) for folder in folders()) for name in names):
        return None
    return None if any(map(os.path.exists, names)) else _installation()


@cache
def _installation() -> str:
    return " ".join(str(folder.stat().st_mtime_ns) for folder in folders())
