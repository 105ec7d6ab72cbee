"""`%%gpu`: runs a cell with the device and the options that its flags ask for."""

from __future__ import annotations

from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from kernelbook._errors import BackendUnavailable
from kernelbook.notebook._body import Body
from kernelbook.notebook._cells import Cells, CellText, Shell
from kernelbook.notebook._comparison import Comparison
from kernelbook.notebook._flags import Flags, parse
from kernelbook.notebook._foreign_body import CudaBody, WgslBody
from kernelbook.notebook._languages import LANGUAGES, language_of
from kernelbook.notebook._output import show_object
from kernelbook.notebook._python_body import PythonBody, awaits
from kernelbook.notebook._reports import Listings, Report, Timings
from kernelbook.notebook._usage import UsageError
from kernelbook.profiler._profile import profile
from kernelbook.runtime._device import Device, interrupt_launches, wait_for_launches
from kernelbook.runtime._discovery import find_device
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import scoped


def run_cell(shell: Shell, cells: Cells, line: str, text: str) -> Any:
    flags = parse(line)
    language = flags.lang or language_of(text)
    if language != "cuda" and (flags.block or flags.shared or flags.options):
        raise UsageError(
            "`--block`, `--shared` and `--options` are for CUDA C++, but this cell is "
            + LANGUAGES[language]
        )
    if flags.emit == "ptx":
        if language != "cuda":
            raise UsageError(
                f"`--emit ptx` is for CUDA C++, but this cell is {LANGUAGES[language]}\n"
                "`--emit cuda` shows the CUDA C++ that it becomes."
            )
        flags = replace(flags, emit="cuda")
    registered = cells.register_body(f"%%gpu {line}", text, is_python=language == "python")
    if flags.ranks is not None:
        from kernelbook.notebook._ranks import cluster_for, run_on_ranks

        cluster = cluster_for(shell, flags, language, text)
        with _profiled(flags):
            return run_on_ranks(cluster, shell, flags, language, registered, text)
    if language == "python" and awaits(shell, text):
        return _run(flags, PythonBody(shell, registered))
    return run_body(shell, flags, language, registered, text)


def run_body(shell: Shell, flags: Flags, language: str, registered: CellText, text: str) -> Any:
    if language == "python":
        return _finish(_run(flags, PythonBody(shell, registered)))
    kind = WgslBody if language == "wgsl" else CudaBody
    return _finish(_run(flags, kind(shell, registered, text, flags)))


def _finish(running: Coroutine[Any, Any, Any]) -> Any:
    try:
        running.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a cell without `await` was suspended")


async def _run(flags: Flags, body: Body) -> Any:
    device = _named_device(flags)
    listings = None if flags.emit is None else Listings(flags.emit)
    comparison = Comparison(list(map(find_device, flags.compare[1:]))) if flags.compare else None
    reports: list[Report] = [
        report for report in (listings, Timings() if flags.timeit else None, comparison) if report
    ]
    with scoped(**_choices(flags, device, reports)), _profiled(flags):
        try:
            value = await body.run()
            for flag, expression in (("--grid", flags.grid), ("--groups", flags.groups)):
                if expression is not None and body.launches:
                    body.launch_last_kernel(flag, expression)
            wait_for_launches()
            if flags.live is not None and body.launches:
                value = _after(value, body.view_last_kernel(flags.live))
            if listings is not None:
                body.list_code(listings)
        except KeyboardInterrupt:
            interrupt_launches()
            raise
        except Exception:
            if listings is not None:
                listings.show()  # The code may be what explains the error.
            raise
    for report in reports:
        report.show()
    if comparison is not None and comparison.failure is not None:
        raise comparison.failure
    return value


@contextmanager
def _profiled(flags: Flags) -> Iterator[None]:
    if not flags.profile:
        yield
        return
    recording = profile(lines=flags.profile_lines)
    try:
        with recording:
            yield
    finally:
        show_object(recording)


def _after(value: Any, view: Any) -> Any:
    """The view becomes the cell's value, and what would have been is displayed above it."""
    if value is not None:
        show_object(value)
    return view


def _named_device(flags: Flags) -> Device | None:
    backend = flags.compare[0] if flags.compare else flags.backend
    if backend is None:
        return None if flags.device is None else _device_of_any_backend(flags.device)
    try:
        return find_device(backend, flags.device)
    except BackendUnavailable as error:
        if flags.emit is None or "is not available" not in str(error):
            raise
        target = flags.emit or backend.split(",")[0]
        hint = f"To see the code alone, leave the backend out and write `--emit {target}`."
        raise BackendUnavailable(f"{error}\n{hint}") from None


def _device_of_any_backend(which: str) -> Device:
    try:
        return current_device(None, which)
    except BackendUnavailable:
        if which.isdecimal():
            raise
    return find_device("auto", which)


def _choices(flags: Flags, device: Device | None, reports: Sequence[Report]) -> dict[str, Any]:
    """Only what the flags set, so that the rest stays as it is around the cell."""

    def observe(launch: Launch) -> None:
        for report in reports:
            report.observe(launch)

    choices = {
        "device": device,
        "cell_device": device,
        "fast_math": flags.fast_math,
        "unchecked": flags.unchecked,
        "threads": flags.threads,
        "observer": observe if reports else None,
    }
    return {name: value for name, value in choices.items() if value}
