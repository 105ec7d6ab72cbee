"""Reads the command line."""

from __future__ import annotations

import argparse
import difflib
import io
import math
import os
import sys
from collections.abc import Sequence

from kernelbook import __version__
from kernelbook._errors import BackendUnavailable
from kernelbook.commands._doctor import doctor
from kernelbook.commands._selftest import selftest
from kernelbook.commands.cases._all import CASES
from kernelbook.runtime._discovery import backend_names

_LONGEST_TIMEOUT = 86_400


def _backends(text: str) -> list[str]:
    try:
        return list(dict.fromkeys(backend_names(text)))
    except BackendUnavailable as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _cases(text: str) -> list[str]:
    names = list(dict.fromkeys(part.strip().lower() for part in text.split(",")))
    for name in names:
        if name not in CASES:
            close = difflib.get_close_matches(name, CASES, n=1)
            hint = f"Did you mean `{close[0]}`? " if close else ""
            raise argparse.ArgumentTypeError(
                f"there is no case {name!r}\n{hint}They are {', '.join(CASES)}."
            )
    return names


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 1 <= seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"give seconds from 1 to {_LONGEST_TIMEOUT}, such as 120, not {text!r}"
        )
    return seconds


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernelbook", description="Checks that kernelbook works here.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"kernelbook {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, purpose: str, seconds: int) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.add_argument(
            "-b", "--backend", type=_backends, metavar="A[,B...]",
            help="only these backends, each of which has to exist",
        )  # fmt: skip
        command.add_argument(
            "--timeout", type=_seconds, default=seconds, metavar="SECONDS",
            help=f"when one step counts as hung (default: {seconds})",
        )  # fmt: skip
        return command

    add("doctor", "list versions, devices and drivers, with a remedy for what is missing", 30)
    test = add("selftest", "run a sample of the conformance suite, and print a report", 60)
    test.add_argument(
        "-d", "--device", metavar="N|TEXT",
        help="a device of the backend, by number or part of its name (default: the first)",
    )  # fmt: skip
    test.add_argument("--only", type=_cases, metavar="CASE[,CASE...]", help=", ".join(CASES))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected stream on Windows cannot encode every message.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    parser = _parser()
    given = parser.parse_args(arguments)
    try:
        if given.command == "doctor":
            return doctor(given.backend, given.timeout)
        if given.device is not None and not given.backend:
            parser.error("--device needs --backend, as in `--backend vulkan --device 1`")
        return selftest(given.backend, given.device, given.only or list(CASES), given.timeout)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does, and Python would fail again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
