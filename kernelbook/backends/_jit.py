"""Compiles LLVM's text for this processor, and loads the result."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from dataclasses import dataclass
from functools import cache

import llvmlite
import llvmlite.binding as llvm

from kernelbook.backends._cache import cached
from kernelbook.codegen.llvm._machine import AVX2, AVX512, NARROW, Machine

_MOST_BRANCHES_FOR_O2 = 200
"""InstCombine's time grows with the cube of a chain of masks; 200 branches take it a second."""
_LINEAR_PASSES = ("sroa", "sccp", "simplify_cfg", "new_gvn", "aggressive_dce")
_MOST_BRANCHES_FOR_MOVING_CODE = 400
"""Sinking carries a chain of arithmetic past every check in turn; 400 branches take it a second."""
_MOVERS_OF_CODE = ("machine-sink", "machine-cse")
_SETTINGS = (
    f"O2 up to {_MOST_BRANCHES_FOR_O2} branches, then {_LINEAR_PASSES}; "
    f"{_MOVERS_OF_CODE} up to {_MOST_BRANCHES_FOR_MOVING_CODE}"
)
_lock = threading.Lock()


@dataclass(frozen=True)
class Processor:
    triple: str
    """The process's, which under emulation is not the machine's."""
    name: str
    features: str
    machine: Machine
    has_half: bool = True
    """It converts f16 itself; LLVM would otherwise call a library that is not there."""


@cache
def processor() -> Processor:
    """KERNELBOOK_SIMD=avx2 or sse holds an x86 processor to an older instruction set."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if sys.platform == "win32":
        # Functions with large frames call it, and no library that LLVM searches exports it.
        probe = getattr(ctypes.windll.ntdll, "__chkstk")
        llvm.add_symbol("__chkstk", ctypes.cast(probe, ctypes.c_void_p).value)
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    most = os.environ.get("KERNELBOOK_SIMD", "avx512")
    if most not in ("avx512", "avx2", "sse"):
        raise ValueError(f"KERNELBOOK_SIMD is {most!r}; set it to avx512, avx2 or sse")
    if triple.startswith(("aarch64", "arm64")):
        return arm_processor(triple, llvm.get_host_cpu_name(), features.flatten())
    if most == "sse" and features.get("f16c"):
        return Processor(triple, "nehalem", "", NARROW, has_half=False)
    if most == "avx2" and features.get("avx512f"):
        return Processor(triple, "skylake", "", AVX2)
    machine = AVX512 if features.get("avx512bw") else AVX2 if features.get("avx2") else NARROW
    return Processor(
        triple, llvm.get_host_cpu_name(), features.flatten(), machine, features.get("f16c", True)
    )


def arm_processor(triple: str, name: str, features: str = "") -> Processor:
    """Held to NEON, which a value's two registers fit, and which no hypervisor can hide."""
    return Processor(triple, name, f"{features},-sve,-sme".lstrip(","), NARROW)


def _target_machine(host: Processor | None = None) -> llvm.TargetMachine:
    host = host or processor()
    target = llvm.Target.from_triple(host.triple)
    return target.create_target_machine(host.name, host.features, opt=2, jit=True)


def _branches(text: str) -> int:
    return text.count("br i1")


def optimised(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    # A context of its own gives back the module's types and constants.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    if _branches(text) <= _MOST_BRANCHES_FOR_O2:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        for name in _LINEAR_PASSES:
            getattr(passes, f"add_{name}_pass")()
    passes.run(module, builder)
    if type(passes)._dispose is llvm.ffi.ObjectRef._dispose:
        # llvmlite's own finaliser does nothing, which would leak 150 kB for each kernel.
        llvm.NewPassManager._dispose(passes)
        passes.detach()
    return module


def _object_code(text: str, host: Processor | None = None) -> bytes:
    left_out = _MOVERS_OF_CODE if _branches(text) > _MOST_BRANCHES_FOR_MOVING_CODE else ()
    with _lock:
        machine = _target_machine(host)
        module = optimised(text, machine)
        try:
            _disable(left_out, True)
            code: bytes = machine.emit_object(module)
        finally:
            _disable(left_out, False)
    return code


def _disable(passes: tuple[str, ...], is_disabled: bool) -> None:
    """This holds for the whole process, and Numba uses the same LLVM."""
    for name in passes:
        llvm.set_option("kernelbook", f"-disable-{name}={is_disabled:d}")


class Library:
    """Machine code, which is unloaded when nothing refers to it."""

    def __init__(self, text: str) -> None:
        host = processor()
        inputs = (llvmlite.__version__, host.triple, host.name, host.features, _SETTINGS)
        code = cached((*inputs, text), lambda: _object_code(text))
        with _lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def lend_function(name: str, library: ctypes.CDLL = ctypes.pythonapi) -> str:
    """Makes a function, CPython's by default, callable from compiled code by the name returned."""
    llvm.add_symbol(f"kb_{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return f"kb_{name}"
