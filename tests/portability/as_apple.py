"""Makes an aarch64 Linux process compile as a Mac does, then load and run those Mach-O objects.

The two calling conventions differ only in variadic calls and in arguments on the stack, and
kernels and the pool have neither. `-p tests.portability.as_apple` applies it to a run of pytest.
"""

import llvmlite.binding as llvm

llvm.get_process_triple = lambda: "arm64-apple-darwin"
llvm.get_host_cpu_name = lambda: "apple-m1"
llvm.get_host_cpu_features = llvm.FeatureMap

# Mach-O's names start with an underscore, which only a Mac's LLVM takes off before it looks.
_add_symbol = llvm.add_symbol
llvm.add_symbol = lambda name, address: _add_symbol(f"_{name}", address)
