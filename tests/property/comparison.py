"""Holds the current backend against plain Python on one program."""

import itertools
import linecache
from collections import Counter

import numpy as np

import kernelbook as kb
from tests.property import plain

_numbers = itertools.count()


def compiled(program):
    name = f"<program {next(_numbers)}>"
    linecache.cache[name] = (len(program.source), None, program.source.splitlines(True), name)
    namespace = {word: getattr(kb, word) for word in ("Array", "ivec3", *plain.TYPES)}
    exec(compile(program.source, name, "exec"), namespace)
    return kb.kernel(namespace["kernel"], group=program.group)


def disagreement(program, tally=None):
    """What went wrong, with its kind before a colon, or None. `tally` counts the launches."""
    tally = Counter() if tally is None else tally
    kernel = compiled(program)
    for number, launch in enumerate(program.launches):
        try:
            expected = plain.run(program.source, launch.grid, program.group, launch.arguments)
            problem = _compare(kernel, program, launch, expected)
        except (plain.TooLongError, kb.Unsupported) as reason:
            tally[type(reason).__name__] += 1
            continue
        tally["faulted" if expected.faults else "finished"] += 1
        if problem:
            shown = {
                name: value.shape if isinstance(value, np.ndarray) else int(value)
                for name, value in launch.arguments.items()
            }
            return f"{problem}\nlaunch {number}, grid {launch.grid}, group {program.group}, {shown}"
    return None


def _compare(kernel, program, launch, expected):
    arguments = {name: value.copy() for name, value in launch.arguments.items()}
    try:
        kernel[launch.grid](**arguments)
    except kb.CompileError as error:
        return f"refused: {error}"
    except kb.KernelError as error:
        if not expected.faults:
            return f"false fault: {error}"
        # After a fault, the rest of a group may read anything, and so fault in any way.
        kinds = {kind is IndexError for kind in expected.faults}
        if not program.group and isinstance(error, IndexError) not in kinds:
            return f"wrong fault: Python has {expected.faults}, not {error}"
        return None
    if expected.faults:
        return f"missed fault: Python has {expected.faults}"
    for name, wanted in expected.arrays.items():
        if len(wrong := np.argwhere(arguments[name] != wanted)):
            at = tuple(wrong[0].tolist())
            return (
                f"wrong result: {name}{list(at)} is {arguments[name][at]}, not {wanted[at]}; "
                f"{len(wrong)} of {wanted.size} differ"
            )
    return None
