"""`kb.comm.nccl` with the one rank that a GPU allows, and its calls against `nccl.h`.

With more GPUs: `mpiexec -n 2 python -m tests.comm.on_ranks nccl`.
"""

import ctypes
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.cluster.comm import _nccl_library as nccl
from kernelbook.cluster.comm._nccl import shared_gpus
from tests.comm.checks import nccl as checks
from tests.comm.launching import lack, on_mpich
from tests.comm.on_ranks import checks_of


@pytest.fixture
def library():
    try:
        return nccl.load()
    except kb.Unsupported:
        lack("the `nccl` extra")


@pytest.fixture
def header(library):
    if (package := find_spec("nvidia") and find_spec("nvidia.nccl")) is None:
        pytest.skip("NCCL is not from its wheel")
    text = Path(package.submodule_search_locations[0], "include", "nccl.h").read_text()
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


@pytest.fixture
def gpu(library):
    try:
        return kb.device("cuda")
    except kb.BackendUnavailable as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("check", checks_of(checks))
def test_with_one_rank(gpu, check):
    check()


def test_two_ranks_on_one_gpu(gpu):
    script = "import kernelbook as kb; kb.comm.nccl.allreduce(kb.ones(2, device='cuda'))"
    result = on_mpich("-c", script, ranks=2)
    assert "NCCL needs a GPU for each rank, but\n  ranks 0-1 share the GPU" in result.stdout


def test_only_the_ranks_that_share_a_gpu_are_named():
    assert shared_gpus(["a", "b"]) is None
    assert str(shared_gpus(["a", "b", "a"])).splitlines()[1:-1] == ["  ranks 0, 2 share the GPU a"]


def test_what_it_lacks():
    for name in "scan", "exscan", "window":
        with pytest.raises(kb.Unsupported, match=f"NCCL has no `{name}`"):
            getattr(kb.comm.nccl, name)(np.ones(2))
    with pytest.raises(kb.Unsupported, match="host arrays or numbers"):
        kb.comm.nccl.allreduce(1.0)
    with pytest.raises(kb.Unsupported, match="arrays on cpu"):
        kb.comm.nccl.allgather(kb.ones(2, device="cpu"))


_C_TYPES = {
    "int": ctypes.c_int,
    "unsignedint": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "constchar*": ctypes.c_char_p,
    "int*": ctypes.POINTER(ctypes.c_int),
    "ncclResult_t*": ctypes.POINTER(ctypes.c_int),
    "ncclComm_t*": ctypes.POINTER(ctypes.c_void_p),
    "ncclUniqueId": nccl.UniqueId,
    "ncclUniqueId*": ctypes.POINTER(nccl.UniqueId),
    "ncclConfig_t*": ctypes.POINTER(nccl.Config),
    **dict.fromkeys(["ncclResult_t", "ncclDataType_t", "ncclRedOp_t"], ctypes.c_int),
    **dict.fromkeys(["void*", "constvoid*", "ncclComm_t", "cudaStream_t"], ctypes.c_void_p),
}


def _declared(text):
    """The name and the type of each of the declarations."""
    found = re.findall(r"([\w\s]+?[\s*]+)(\w+)\s*(?:[,;]|$)", text)
    return [(name, _C_TYPES["".join(kind.split())]) for kind, name in found]


def test_signatures_are_the_headers(header):
    for name, parameters in nccl.SIGNATURES.items():
        (declarations,) = re.findall(rf"\s{name}\(([^)]*)\);", header)
        assert tuple(kind for _, kind in _declared(declarations)) == parameters, name
    fields = re.search(r"struct ncclConfig_v\d+ {(.*?netName;)", header, re.DOTALL)[1]
    assert _declared(fields) == list(nccl.Config._fields_)
    assert f"#define NCCL_UNIQUE_ID_BYTES {ctypes.sizeof(nccl.UniqueId)}\n" in header


def test_numbers_are_the_headers(header):
    theirs = {name.lower(): int(n) for name, n in re.findall(r"\bnccl(\w+) *= *(\d+)\b", header)}
    ours = nccl.OPS | nccl.TYPES | {"success": nccl.SUCCESS, "inprogress": nccl.IN_PROGRESS}
    assert ours == {name: theirs[name] for name in ours}


def test_the_librarys_errors_are_told(library):
    with pytest.raises(RuntimeError, match=r"GetAsyncError failed: invalid argument.*comm.* NULL"):
        library.is_ready(ctypes.c_void_p())
