"""`kernelbook doctor`: what each backend has here, and what would mend one that has nothing."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kernelbook.backends import _registry as registry
from kernelbook.commands._child import Answer, Child
from kernelbook.commands._report import anonymous, show_device, show_row, show_system, show_text

_REMEDIES = {
    "auto": "Run `kernelbook doctor`, which tries each backend on its own.",
    "cuda": "Check that `nvidia-smi` works. If not, reinstall NVIDIA's driver and restart the "
    "machine; if so, reinstall the `cuda` extra.",
    "hip": "Check that `rocminfo` lists the GPU, and that this ROCm supports it. `vulkan` runs on "
    "AMD's GPUs without ROCm.",
    "metal": "Update macOS, and run `pip install --force-reinstall wgpu==VERSION` with the "
    "version above.",
    "vulkan": "Update the GPU's driver; `vulkaninfo --summary` tries it without kernelbook. One "
    "broken driver can take the others down: set VK_ICD_FILENAMES to a good one's JSON file.",
    "dx12": "Update the GPU's driver; `dxdiag` tries it without kernelbook.",
    "gl": "Update the GPU's driver; on Linux, `eglinfo` tries it without kernelbook.",
    "cpu": "Run `pip install --force-reinstall llvmlite`. The system has to allow compiling at run "
    "time, which SELinux can forbid.",
}


class _Device(NamedTuple):
    name: str
    description: Answer
    launch: Answer


class _Findings(NamedTuple):
    listing: Answer
    devices: list[_Device]
    ending: Answer

    @property
    def is_broken(self) -> bool:
        answers = [self.listing, self.ending, *(device.launch for device in self.devices)]
        return any(answer.is_failure for answer in answers)


def remedy(backend: str) -> str:
    return _REMEDIES.get(backend, "Reinstall kernelbook.")


def _examine(backend: str, child: Child) -> _Findings:
    listing, devices = child.ask("devices", backend), []
    for number, name in enumerate(listing.value if listing.status == "ok" else []):
        launch = description = child.ask("describe", backend, number)
        if description.status == "ok":
            launch = child.ask("case", backend, number, "launch")
        devices.append(_Device(name, description, launch))
    return _Findings(listing, devices, child.finish())


def _show(backend: str, findings: _Findings) -> None:
    listing, devices, ending = findings
    print(f"\n{backend}: {'BROKEN' if findings.is_broken else listing.status}")
    if listing.status == "missing":
        show_row("why", listing.value, 2)
    elif listing.is_failure:
        print(f"  the search for devices {listing.status}:")
        show_text(listing.value, 4)
    for number, (name, description, launch) in enumerate(devices):
        is_open = description.status == "ok"
        kind = f" ({description.value['kind']})" if is_open else ""
        print(f"  {number}: {anonymous(name)}{kind}")
        if is_open:
            show_device(description.value, 5)
        if launch.status != "ok":
            print(f"     {'a launch' if is_open else 'opening it'} {launch.status}:")
            show_text(launch.value, 7)
    if ending.is_failure:
        print(f"  the exit from Python {ending.status}:")
        show_text(ending.value, 4)
    if findings.is_broken:
        show_row("remedy", remedy(backend), 2)


def _automatic_choice(found: dict[str, _Findings]) -> str:
    for backend, findings in found.items():
        opened = [d.description.value for d in findings.devices if d.description.status == "ok"]
        if findings.is_broken:
            return f"`auto` may trip over {backend}: set KERNELBOOK_BACKEND to one that works."
        if any(facts["kind"] != "software" for facts in opened):
            return f"`auto` chooses {backend}."
    return "`auto` has nothing to choose."


def doctor(named: list[str] | None, timeout: float) -> int:
    show_system("doctor")
    children = {backend: Child(timeout) for backend in named or registry.NAMES}
    found = {}
    # All at once, as a GPU that hangs would cost each of its backends a timeout.
    with ThreadPoolExecutor(len(children)) as threads:
        try:
            examined = threads.map(_examine, children, children.values())
            for backend, findings in zip(children, examined, strict=True):
                _show(backend, findings)
                found[backend] = findings
        finally:
            for child in children.values():
                child.abandon()
    broken = [backend for backend, findings in found.items() if findings.is_broken]
    missing = [backend for backend in found if found[backend].listing.status == "missing"]
    working = [backend for backend in found if backend not in broken + missing]
    groups = {"Working": working, "Broken": broken, "Missing": missing}
    print("\n" + " ".join(f"{k}: {', '.join(names)}." for k, names in groups.items() if names))
    if not named:
        print(_automatic_choice(found))
    return 1 if broken else 2 if named and missing else 0
