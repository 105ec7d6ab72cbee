"""Our calls into ROCm against hip-python's declarations, which AMD generates from its headers."""

import ctypes
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from kernelbook.backends.cudalike import _api as shared
from kernelbook.backends.hip import _api, _hiprtc
from kernelbook.backends.hip._libraries import Out, path_of
from tests.portability.hip import give_up, load_hiprtc

NUMBERS = {
    "int": ctypes.c_int, "unsigned int": ctypes.c_uint, "size_t": ctypes.c_size_t,
    "float": ctypes.c_float, "unsigned char": ctypes.c_ubyte, "char": ctypes.c_char,
    "hipDeviceAttribute_t": ctypes.c_int, "hipFunction_attribute": ctypes.c_int,
    "hipUUID_t": ctypes.c_char * 16, "hipDeviceArch_t": ctypes.c_uint,
    "hipDeviceProp_t": _api.Properties, "hipStreamCaptureMode": ctypes.c_int,
}  # fmt: skip
HANDLES = {
    "hipStream_t", "hipEvent_t", "hipModule_t", "hipFunction_t", "hiprtcProgram", "hipGraph_t",
    "hipGraphExec_t",
}  # fmt: skip


@pytest.fixture(scope="module")
def hip():
    try:
        return import_module("rocm.bindings.hip")
    except ImportError as error:
        give_up(f"hip-python is missing; it is in the `test` extra ({error})")


@pytest.fixture(scope="module")
def declarations(hip):
    files = (Path(hip.__file__).with_name(name) for name in ("cyhip.pxd", "cyhiprtc.pxd"))
    return "".join(each.read_text(encoding="utf-8") for each in files)


def type_of(declaration):
    """Of `const char * name` and its like."""
    return re.sub(r"\bconst\b|\w+$", "", declaration.strip()).strip()


def is_same(ours, theirs):
    pointee = theirs[:-1].strip() if theirs.endswith("*") else None
    if isinstance(ours, Out):
        return pointee is not None and is_same(ours.type, pointee)
    if ours is ctypes.c_char_p:
        return pointee == "char"
    if ours is ctypes.c_void_p:
        return pointee is not None or theirs in HANDLES
    return NUMBERS.get(theirs) is ours


@pytest.mark.parametrize(("name", "ours"), (_api.SIGNATURES | _hiprtc.SIGNATURES).items())
def test_a_call_has_amds_parameters(declarations, name, ours):
    pattern = rf"^cdef (?:hipError_t|hiprtcResult) {name.removesuffix('R0600')}\((.*?)\)"
    listed = re.search(pattern, declarations, re.M)[1]
    theirs = [type_of(each) for each in listed.split(",") if each]
    assert len(ours) == len(theirs) and all(map(is_same, ours, theirs)), theirs


def test_the_launches_in_llvm_have_the_same():
    text = Path(_api.__file__).with_name("launch.ll").read_text()
    declared = dict(re.findall(r"^declare i32 @\$(\w+)\((.*)\)", text, re.M))
    types = {"ptr": ctypes.c_void_p, "i32": ctypes.c_uint}
    assert len(declared) == 2
    for name, parameters in declared.items():
        assert tuple(types[each] for each in parameters.split(", ")) == _api.SIGNATURES[name]


def test_the_properties_have_amds_layout(declarations):
    body = re.search(
        r'struct hipDeviceProp_t "hipDeviceProp_tR0600":\n(.*?)\n\n', declarations, re.S
    )
    fields = []
    for spelled, name, length in re.findall(r" +(.+) (\w+)(?:\[(\d+)\])?$", body[1], re.M):
        type_ = ctypes.c_void_p if spelled.endswith("*") else NUMBERS[spelled]
        fields.append((name, type_ * int(length) if length else type_))
    theirs = type("Theirs", (ctypes.Structure,), {"_fields_": fields})
    assert ctypes.sizeof(_api.Properties) == ctypes.sizeof(theirs)
    for name in ("name", "gcnArchName"):
        assert getattr(_api.Properties, name).offset == getattr(theirs, name).offset


def test_the_constants_have_amds_values(hip):
    ours = _api.CONSTANTS | {
        "hipErrorNotReady": shared.NOT_READY,
        "hipErrorOutOfMemory": shared._OUT_OF_MEMORY,
        "hipStreamNonBlocking": shared.NON_BLOCKING_STREAM,
        "hipEventBlockingSync": shared.BLOCKING_EVENT,
        "hipEventDisableTiming": shared.UNTIMED_EVENT,
        "hipMemAttachGlobal": shared.ATTACH_GLOBALLY,
        "hipStreamCaptureModeRelaxed": shared.RELAXED_CAPTURE,
    }
    enums = hip.hipDeviceAttribute_t, hip.hipFunction_attribute, hip.hipError_t
    enums += (hip.hipStreamCaptureMode,)
    theirs = vars(hip) | {name: n.value for each in enums for name, n in each.__members__.items()}
    assert ours == {name: theirs[name] for name in ours}
    faults = {each.name for each in hip.hipError_t if each.value in shared._FAULTS}
    names = "IllegalAddress", "LaunchTimeOut", "Assert", "LaunchFailure"
    assert faults == {f"hipError{name}" for name in names}


def test_the_real_runtime_has_every_call_and_says_why_it_has_no_gpu():
    load_hiprtc()
    # It is loaded before NumPy, whose C++ library may be too old for conda's ROCm.
    script = """if True:
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        from kernelbook.runtime._discovery import survey
        print(survey("hip"))"""
    runtime = min(path_of("hiprtc").parent.glob("libamdhip64.so*"))
    said = subprocess.check_output([sys.executable, "-c", script, runtime], text=True)
    assert "no usable GPU (hipErrorNoDevice)" in said or "not yet run on AMD hardware" in said
