"""`kernelbook selftest`: runs the cases on each backend, and reports."""

from __future__ import annotations

import time
from collections import Counter

from kernelbook.backends import _registry as registry
from kernelbook.commands._child import Answer, Child
from kernelbook.commands._doctor import remedy
from kernelbook.commands._report import anonymous, show_device, show_row, show_system, show_text

_MOST_HANGS = 2
"""A device that hangs once may hang on everything, at the price of a timeout each."""


def _show_outcome(name: str, answer: Answer, seconds: float) -> None:
    if answer.status == "lacks":
        print(f"  {'lacks':<9} {name:<16} the device has no {answer.value}")
        return
    status = answer.status.upper() if answer.is_failure else answer.status
    print(f"  {status:<9} {name:<16} {seconds:.1f} s")
    if answer.status != "ok":
        show_text(answer.value, 12)


def _run_cases(child: Child, backend: str, which: str | None, cases: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    hangs = 0
    for number, name in enumerate(cases):
        if hangs == _MOST_HANGS:
            print(f"  After {hangs} hangs, these were not run: {', '.join(cases[number:])}")
            counts["not run"] = len(cases) - number
            break
        began = time.perf_counter()
        answer = child.ask("case", backend, which, name)
        _show_outcome(name, answer, time.perf_counter() - began)
        counts[{"ok": "passed", "lacks": "unsupported"}.get(answer.status, "failed")] += 1
        hangs += answer.status == "hung"
    began = time.perf_counter()
    if (ending := child.finish()).is_failure:
        _show_outcome("Python's exit", ending, time.perf_counter() - began)
        counts["failed"] += 1
    return counts


def _test(backend: str, which: str | None, cases: list[str], timeout: float) -> Counter[str] | None:
    """None if there is no such device."""
    with Child(timeout) as child:
        found = child.ask("devices", backend)
        if found.status == "ok":
            found = child.ask("describe", backend, which)
        if found.status == "missing":
            print(f"\n{backend}: missing")
            show_text(found.value, 2)
            return None
        if found.is_failure:
            print(f"\n{backend}: BROKEN\n  opening it {found.status}:")
            show_text(found.value, 4)
            show_row("remedy", remedy(backend), 2)
            return Counter({"failed": 1, "not run": len(cases)})
        facts = found.value
        print(f"\n{facts['backend']}: {anonymous(facts['name'])} ({facts['kind']})")
        show_device(facts, 2)
        return _run_cases(child, backend, which, cases)


def selftest(named: list[str] | None, which: str | None, cases: list[str], timeout: float) -> int:
    show_system("selftest")
    results = {name: _test(name, which, cases, timeout) for name in named or registry.NAMES}
    print()
    for backend, counts in results.items():
        if counts is not None:
            kinds = ("passed", "failed", "unsupported", "not run")
            print(f"{backend}: " + ", ".join(f"{counts[k]} {k}" for k in kinds if counts[k]))
    if any(counts and counts["failed"] for counts in results.values()):
        print("FAILED. To report it, paste all of the above into a bug.")
        return 1
    missing = [backend for backend, counts in results.items() if counts is None]
    if missing and (named or len(missing) == len(results)):
        print(f"NOT RUN on {', '.join(missing)}. `kernelbook doctor` lists what works here.")
        return 2
    print("PASSED")
    return 0
