"""The time to import, in fresh interpreters, against Warp's."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave

# Naming what a first kernel needs keeps a package from hiding its cost behind lazy attributes.
_IMPORTS = {OURS: ("kernelbook", "Array, f32, kernel"), "Warp": ("warp", "array, float32, kernel")}

_SCRIPT = """
from time import perf_counter
start = perf_counter()
from {module} import {names}
print(perf_counter() - start)
"""


def measure(effort: Effort) -> Iterator[Row]:
    row = Row("startup", "import", target=1)
    samplers = {}
    with row.attempt("measuring"), tempfile.TemporaryDirectory() as bytecode:
        for name, (module, names) in _IMPORTS.items():
            if row.can_run(name, module):
                with row.attempt(name):
                    sample = partial(_time_import, module, names, bytecode)
                    sample()  # Writes the bytecode and fills the file cache.
                    samplers[name] = sample
        row.samples = interleave(samplers, effort.rounds)
    yield row


def _time_import(module: str, names: str, bytecode: str) -> float:
    command = [sys.executable, "-c", _SCRIPT.format(module=module, names=names)]
    # Where bytecode cannot be saved, each import would time Python's compiler instead.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.split()[-1])
