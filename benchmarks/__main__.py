"""The command line."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import kernelbook as kb
from benchmarks import (
    arrays,
    browser,
    cluster,
    devices,
    foreign,
    live,
    machine,
    profiler,
    raster,
    render,
    report,
    soak,
    startup,
    workloads,
)
from benchmarks.compare import compare
from benchmarks.row import Row
from benchmarks.timing import BRIEF, FULL, QUICK

BACKENDS = ("cpu", "cuda", "vulkan")
OTHER_SUITES = {
    "arrays": arrays.MEASUREMENTS,
    "startup": startup.MEASUREMENTS,
    "live": live.MEASUREMENTS,
    "profiler": profiler.MEASUREMENTS,
    "render": render.MEASUREMENTS,
    "raster": raster.MEASUREMENTS,
    "foreign": foreign.MEASUREMENTS,
    "cluster": cluster.MEASUREMENTS,
    "browser": browser.MEASUREMENTS,
    "soak": soak.MEASUREMENTS,
}
SUITES = (*BACKENDS, *OTHER_SUITES)


def main() -> int:
    options = _parse_arguments()
    facts = machine.describe()
    devices.left_out.update(options.without)
    rows: list[Row] = []
    # Peers print banners, and standard output is for the table alone.
    with contextlib.redirect_stdout(sys.stderr):
        for suite in options.suites or [each for each in SUITES if each != "soak"]:
            for row in _run_suite(suite, options, facts):
                rows.append(row)
                # Row by row, so that a driver that aborts the process loses nothing measured.
                print(report.progress(row), flush=True)
                if options.json:
                    options.json.write_text(report.as_json(facts, rows), encoding="utf-8")
    print(report.as_markdown(facts, rows))
    return 1 if any(row.errors for row in rows) else 0


def _parse_arguments() -> argparse.Namespace:
    names = [*workloads.discover(), *(name for each in OTHER_SUITES.values() for name in each)]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time kernelbook against other tools and print a Markdown table.",
        epilog="The exit status is 1 after an error or a wrong result; a missed target is neither.",
    )
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"{', '.join(SUITES)} (default: all that this machine can run, but soak)",
    )
    parser.add_argument(
        "--only", type=lambda text: text.split(","), metavar="NAME,...", help=", ".join(names)
    )
    parser.add_argument(
        "--quick", action="store_true", help="small sizes and few rounds: a check, not a timing"
    )
    parser.add_argument("--brief", action="store_true", help="full sizes, but shorter runs")
    parser.add_argument(
        "--without", action="append", default=[], choices=BACKENDS, help="skip a backend's rows"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every round's time")
    options = parser.parse_args()
    options.only = options.only or names
    for kind, given, known in (("suite", options.suites, SUITES), ("name", options.only, names)):
        for word in given:
            if word not in known:
                parser.error(f"unknown {kind} {word!r}; choose from {', '.join(known)}")
    return options


def _run_suite(suite: str, options: argparse.Namespace, facts: dict[str, str]) -> Iterator[Row]:
    effort = QUICK if options.quick else BRIEF if options.brief else FULL
    if suite in OTHER_SUITES:
        for name, measure in OTHER_SUITES[suite].items():
            if name in options.only:
                yield from measure(effort)
        return
    if suite in devices.left_out:
        return

    try:
        device = kb.device(suite)
    except Exception as error:
        row = Row(suite, "all")
        if isinstance(error, kb.BackendUnavailable) and not options.suites:
            row.notes.append(str(error).partition("\n")[0])
        else:
            row.fail("kernelbook", error)
        yield row
        return

    facts[f"{suite} device"] = device.name
    for name, workload in workloads.discover().items():
        if name not in options.only:
            continue
        if options.quick or (suite != "cpu" and machine.is_emulated(device.name)):
            size = workload.sizes.small
        else:
            size = workload.sizes.cpu if suite == "cpu" else workload.sizes.gpu
        for comparison in workload.comparisons:
            if comparison.backend == suite:
                yield compare(name, workload, comparison, size, effort)


if __name__ == "__main__":
    sys.exit(main())
