"""The calls in which NVIDIA's driver and AMD's runtime differ only by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelbook.backends._contract import DeviceLost

Call = Callable[..., Any]
"""Takes the inputs of the C function, and gives its status and then its outputs."""

# Both vendors have these values.
NOT_READY = 600
NON_BLOCKING_STREAM = 1
BLOCKING_EVENT, UNTIMED_EVENT = 1, 2
ATTACH_GLOBALLY = 1
RELAXED_CAPTURE = 2
_FAULTS = {
    700: "it used an address outside its arrays",
    702: "it ran for longer than the system allows a GPU with a display",
    710: "an assertion failed",
    714: "it overflowed its stack",
    715: "it met an illegal instruction",
    716: "it used a misaligned address",
    717: "it used an address in the wrong memory space",
    718: "it jumped to an invalid address",
    719: "it trapped, or used an invalid address",
}
"""After one of these, every call on the device fails."""
_OUT_OF_MEMORY = 2


def error_for(status: int, name: str, reporter: str) -> Exception:
    if status == _OUT_OF_MEMORY:
        return MemoryError("the GPU is out of memory")
    if status in _FAULTS:
        return DeviceLost(
            f"{_FAULTS[status]} ({name})",
            "Every array on this GPU is lost, other libraries' too, and so is what the pending "
            "launches printed. Host data and the other backends are unharmed.\n"
            "To use the GPU again, restart Python: a reset cannot bring it back.",
        )
    return RuntimeError(f"{reporter} reported {name}")


@dataclass(frozen=True)
class Api:
    raise_for: Callable[[int], None]
    create_stream: Call
    query_stream: Call
    synchronize_stream: Call
    synchronize_device: Call
    wait_for_event: Call
    create_event: Call
    record_event: Call
    query_event: Call
    synchronize_event: Call
    time_between: Call
    destroy_event: Call
    allocate: Call
    allocate_pinned: Call
    allocate_unified: Call
    free: Call
    free_pinned: Call
    memory_info: Call
    fill: Call
    upload: Call
    download: Call
    copy: Call
    load_module: Call
    unload_module: Call
    get_function: Call
    get_global: Call
    occupancy: Call
    begin_capture: Call
    end_capture: Call
    instantiate: Call
    destroy_graph: Call
    launch_graph: Call
    destroy_executable: Call
    # These three are bare ctypes functions, as each launch pays for them.
    bare_launch: Any
    """Takes what `cuLaunchKernelEx` does."""
    bare_record_event: Any
    bare_time_between: Any

    def call(self, function: Call, *args: Any) -> Any:
        status, *results = function(*args)
        self.raise_for(int(status))
        return results[0] if len(results) == 1 else results
