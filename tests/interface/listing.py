"""Lists all that a program can reach without an underscore, one fact a line.

`python -m tests.interface.listing` rewrites `public.txt`. Lines may be added to it, and optional
parameters to their ends; any other change breaks programs that were written against a release.
"""

import inspect
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import kernelbook as kb
from kernelbook import Array, Image, f32, lang
from kernelbook.commands._main import _parser
from kernelbook.foreign._cuda import CudaKernel
from kernelbook.lang import index, vec4
from kernelbook.notebook import _flags, _line_magic
from kernelbook.profiler._finding import Advice

PINNED = Path(__file__).with_name("public.txt")
_OF_RANKS = Path(__file__).parents[1] / "profiler" / "files" / "version_1_ranks.json"
_GIVEN_NOT_MADE = kb.Array, kb.Const, kb.Device, kb.Kernel, kb.Profile, kb.RankError, kb.View
_NOT_OURS = dict, float, list, tuple, np.ndarray, np.generic, BaseException
_PROTOCOLS = (
    "__array__", "__array_function__", "__array_ufunc__", "__call__", "__contains__",
    "__cuda_array_interface__", "__dlpack__", "__dlpack_device__", "__enter__", "__getitem__",
    "__iter__", "__len__", "__setitem__",
)  # fmt: skip


def _signature(function):
    """Annotations are left out, as no call depends on them."""
    try:
        found = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature([each for each in bare if each.name != "self"]))


def _members(name, thing):
    kind = thing if inspect.isclass(thing) else type(thing)
    inherited = {each for base in _NOT_OURS if issubclass(kind, base) for each in dir(base)}
    fields = getattr(getattr(kind, "dtype", None), "names", None) or ()
    fields = [each for each in fields if not each.startswith("_")]
    if fields:
        yield f"{name} has, in order: {', '.join(fields)}"
    for member in set(dir(thing)) - inherited - set(fields):
        if member in _PROTOCOLS and getattr(kind, member, None):
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            found = inspect.getattr_static(kind, member, None)
            is_method = inspect.isfunction(found) or isinstance(found, classmethod | staticmethod)
            yield f"{name}.{member}{_signature(getattr(kind, member)) if is_method else ''}"


def _exports(prefix, module, names):
    for name in names:
        thing = getattr(module, name)
        if module is lang and getattr(kb, name, None) is thing:
            yield f"{prefix}.{name} is kb.{name}"
            continue
        name = f"{prefix}.{name}"
        is_ours = getattr(thing, "__module__", "").startswith("kernelbook")
        is_made = is_ours and callable(thing) and not any(thing is k for k in _GIVEN_NOT_MADE)
        yield name + (_signature(thing) if is_made else "")
        if is_ours and not inspect.isfunction(thing):
            yield from _members(name, thing)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            bases = (each.__name__ for each in thing.__mro__[1:-3] if each.__name__[0] != "_")
            yield f"{name} is {', '.join([*bases, 'Exception'])}"


@kb.kernel
def _fill(a: Array[f32]):
    a[index()] = 1


@kb.kernel
def _paint(image: Image):
    image[index()] = vec4(1)


_SHADER = "@compute @workgroup_size(1) fn entry() {}"


def _objects(stack, profile):
    """One of each thing that users are given, as `__init__` adds to what its class shows."""
    view = kb.live(_paint, size=(4, 4))
    stack.callback(view.close)
    a = kb.zeros(4)
    return {
        "kb.Accel": kb.Accel(),
        "kb.Array": a,
        "kb.Device": kb.device(),
        "kb.Device.memory()": kb.device().memory(),
        "kb.DistantLight": kb.DistantLight((0, 1, 0)),
        "kb.Environment": kb.Environment(),
        "kb.Framebuffer": kb.Framebuffer((4, 4)),
        "kb.Kernel": _fill,
        "kb.Kernel.tune[]()": _fill.tune[a](a),
        "kb.Mesh": kb.Mesh.box(),
        "kb.PointLight": kb.PointLight((0, 1, 0)),
        "kb.Profile": profile,
        "kb.Profile.advice()[]": Advice("", "", "", "", 0, 0.0),
        "kb.RankError": kb.RankError(""),
        "kb.Rasterizer": kb.Rasterizer(lambda p: p, lambda: vec4(1)),
        "kb.Scene": kb.Scene(),
        "kb.Texture": kb.Texture(np.ones((2, 2, 3))),
        "kb.View": view,
        "kb.View.stats": view.stats,
        "kb.comm.nccl": kb.comm.nccl,
        "kb.comm.shmem": kb.comm.shmem,
        "kb.comm.window()": stack.enter_context(kb.comm.window(np.zeros(1))),
        "kb.cuda().entry": CudaKernel,
        "kb.color()": kb.color("red"),
        "kb.slider()": kb.slider(0.5, 0, 1),
        "kb.event()": kb.event(),
        "kb.graph()": kb.graph(),
        "kb.stream()": kb.stream(),
        "kb.use": stack.enter_context(_held(kb.use("cpu"))),
        "kb.wgsl()": kb.wgsl(_SHADER),
        "kb.wgsl().entry": kb.wgsl(_SHADER).entry,
    }


@contextmanager
def _held(scope):
    with scope:
        yield scope


def _keys(profile):
    hits = kb.Accel().trace([[0, 0, 0]], [[0, 0, 1]])
    tables = {
        "kb.Accel.trace()": hits.dtype.names,
        "kb.Device.limits": kb.device().limits,
        "kb.Profile.compare()": profile.compare(profile),
        "kb.Profile.events": profile.events,
        "kb.Profile.lines()": profile.lines(),
        "kb.Profile.ranks()": kb.Profile.load(_OF_RANKS).ranks(),
        "kb.Profile.summary()": profile.summary(),
    }
    return (f"{name}[{key!r}]" for name, table in tables.items() for key in table)


def _words():
    """Of the magics, the command and the environment."""
    yield from (f"%%gpu {flag}" for flag in (*_flags.KNOWN, *_flags._SHORT))
    yield from (f"%gpu {command}" for command in _line_magic.COMMANDS)
    yield from (f"kernelbook {option}" for option in _parser()._option_string_actions)
    (commands,) = _parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        yield from (f"kernelbook {name} {option}" for option in parser._option_string_actions)
    for path in Path(kb.__file__).parent.rglob("*.py"):
        yield from re.findall(r'(?<=")KERNELBOOK_[A-Z_]+(?=")', path.read_text(encoding="utf-8"))


def listing():
    bound = [k for k, v in vars(kb).items() if k[0] != "_" and not inspect.ismodule(v)]
    lines = {
        *_exports("kb", kb, {"__version__", "map", *kb.__all__, *bound}),
        *_exports("kb.lang", lang, lang.__all__),
    }
    with kb.use("cpu"), ExitStack() as stack:
        with kb.profile(lines=True) as profile:
            _fill[4](kb.zeros(4))
        lines.update(_keys(profile), _words())
        for name, thing in _objects(stack, profile).items():
            lines.update(_members(name, thing))
    return sorted(lines)


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in listing()), encoding="utf-8")
