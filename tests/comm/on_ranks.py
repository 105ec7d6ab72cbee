"""Runs every `check_…` of some modules on this rank: `on_ranks.py MODULE[:PLACE,…] …`.

A place is `numpy` or a backend, and says where the checks that take one put their arrays.
"""

import importlib
import inspect
import sys
import warnings
from contextlib import nullcontext

import kernelbook as kb


def checks_of(module):
    return [check for name, check in vars(module).items() if name.startswith("check_")]


def takes_place(check):
    return bool(inspect.signature(check).parameters)


def run(check, place):
    with nullcontext() if place == "numpy" else kb.use(place):
        check(*[place] * takes_place(check))


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    for word in sys.argv[1:]:
        name, _, places = word.partition(":")
        for check in checks_of(importlib.import_module(f"tests.comm.checks.{name}")):
            for place in places.split(",") if takes_place(check) else ["cpu"]:
                try:
                    run(check, place)
                except BaseException as error:
                    error.add_note(f"in {check.__name__} with {place}, on rank {kb.comm.rank}")
                    raise
    sys.stdout.write("all checks passed\n")
