"""The other process of `_understudy.py`: a line for its device, then one for each kernel."""

import ctypes
import json
import sys
from contextlib import suppress

import wgpu

from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._backend import adapters_for
from kernelbook.backends.webgpu._instances import open_device
from kernelbook.backends.webgpu._understudy import ANSWER

_NO_DIALOGS = 0x3


def main() -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_DIALOGS)
    backend, name, features = json.loads(sys.stdin.readline())
    adapter = next(each for each in adapters_for(backend) if each.info["device"] == name)
    device = open_device(adapter, features)
    print(ANSWER, flush=True)
    for line in sys.stdin:
        source, clamp_indices, arrays = json.loads(line)
        with suppress(wgpu.GPUError):
            module = _native.shader_module(device, source, clamp_indices=clamp_indices)
            if arrays is None:
                device.create_compute_pipeline(layout="auto", compute={"module": module})
            else:
                device.create_render_pipeline(
                    layout="auto",
                    vertex={"module": module, "buffers": arrays},
                    fragment={"module": module, "targets": [{"format": "rgba16float"}]},
                )
        print(ANSWER, flush=True)


if __name__ == "__main__":
    main()
