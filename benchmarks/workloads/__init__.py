"""One file a workload: our kernel, its NumPy check and its twins in other tools.

To add one, add a file that defines `WORKLOAD`; the file's name is its name. It appears in the
suites for which it lists comparisons. To hold one of our backends against another, list
`Comparison("vulkan", [Kernelbook(kernel, "cuda")], target=1.5)`.
"""

import importlib
import pkgutil

from benchmarks.workload import Workload


def discover() -> dict[str, Workload]:
    return {
        module.name: importlib.import_module(f"{__name__}.{module.name}").WORKLOAD
        for module in pkgutil.iter_modules(__path__)
    }
