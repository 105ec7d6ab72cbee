"""What a program can reach changes only by intent, as programs must keep working."""

import importlib
import inspect
import pickle
import pkgutil
from pathlib import Path

import pytest

import kernelbook as kb


def test_the_public_names_and_signatures_are_the_pinned_ones():
    for needed in "IPython", "ipywidgets", "pandas":
        pytest.importorskip(needed)
    from tests.interface.listing import PINNED, listing

    pinned, found = set(PINNED.read_text(encoding="utf-8").splitlines()), set(listing())
    assert sorted(pinned - found) == [], "these are released, and must stay"
    assert sorted(found - pinned) == [], (
        "give these an underscore, or describe them in docs/ and run "
        "`python -m tests.interface.listing`"
    )


def test_no_other_module_offers_a_name():
    root = Path(kb.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        assert any(part.startswith("_") for part in parts), path
    for each in pkgutil.iter_modules(kb.__path__):
        if each.ispkg and each.name != "lang":
            offered = vars(importlib.import_module(f"kernelbook.{each.name}")).items()
            assert [k for k, v in offered if k[0] != "_" and not inspect.ismodule(v)] == []


@pytest.mark.parametrize("name", [name for name in kb.__all__ if name.endswith(("Error", "able"))])
def test_an_error_can_come_back_from_another_process(name):
    error = pickle.loads(pickle.dumps(getattr(kb, name)("the cause")))
    assert (type(error), str(error)) == (getattr(kb, name), "the cause")


def test_calling_the_type_of_arrays_says_how_to_make_one():
    with pytest.raises(TypeError, match=r"kb\.array\(data\)"):
        kb.Array([1, 2, 3])
