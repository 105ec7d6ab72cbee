"""Lets tests share a Jupyter kernel, which takes seconds to start and to fill with imports."""

import gc
import sys

START_OVER = "__import__('importlib').import_module('tests.notebook.reuse').start_over()"
"""To run silently in the kernel. Only its modules, and so its compiled code, are kept."""


def start_over():
    from IPython import get_ipython

    shell = get_ipython()
    if kb := sys.modules.get("kernelbook"):
        from kernelbook.runtime import _device, _scope

        kb.unload_ipython_extension(shell)
        shell.extension_manager.loaded.discard("kernelbook")
        _scope._defaults.clear()
        for device in list(_device.opened):
            device.reset()
    if widgets := sys.modules.get("ipywidgets"):
        widgets.Widget.close_all()
    shell.reset()
    shell.history_manager.input_hist_raw[:] = [""]
    shell.execution_count = 1
    gc.collect()
