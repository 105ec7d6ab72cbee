"""Reference arithmetic and message checks for the conformance tests."""

import itertools
import re
from pathlib import Path

import numpy as np

I32_MIN, I32_MAX, U32_MAX = -(2**31), 2**31 - 1, 2**32 - 1

# What a launch may raise for an argument of the wrong kind, shape or size.
REJECTED = (TypeError, ValueError, OverflowError)


def ints(*shape):
    return np.zeros(shape, np.int32)


def floats(*shape):
    return np.zeros(shape, np.float32)


def ramp(*shape, dtype=np.float32):
    """An array of that shape holding 0, 1, 2 and so on."""
    return np.arange(np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


def uniform(low, high, *shape, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def pairs(left, right, dtype=np.int32):
    """Two arrays that together hold every pairing of the two lists."""
    return np.array(list(itertools.product(left, right)), dtype).T.copy()


def wrapped(values, dtype=np.int32):
    """Nested lists of Python integers, reduced to 32 bits."""
    return (np.array(values, object) % 2**32).astype(np.uint32).view(dtype)


def tolerance(device):
    """`assert_allclose` keywords for transcendental functions, which on wgpu are the driver's."""
    if device.backend in ("metal", "vulkan", "dx12", "gl"):
        return {"rtol": 1e-3, "atol": 1e-3}
    return {"rtol": 1e-5, "atol": 2e-6}


def line_of(path, comment):
    """The number of the one line in a file that ends with that comment."""
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return number


def assert_mentions(error, *facts):
    """Check that the message has each fact as a whole word or number."""
    message = str(error)
    for fact in facts:
        pattern = rf"(?<!\w){re.escape(str(fact))}(?!\w)"
        assert re.search(pattern, message), f"{fact!r} is missing from:\n{message}"
