"""Fast math may flush denormals on the processor, but only for its own launch."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32
from kernelbook.lang import index

SMALL = 2.0**-126


def halve(x: Array[f32], shift: int):
    x[index() + shift] *= 0.5


@pytest.mark.parametrize("faults", [False, True])
def test_python_and_other_kernels_keep_theirs(faults):
    x, fast = np.full(100_000, SMALL, np.float32), kb.kernel(fast_math=True)(halve)
    with kb.use("cpu"):
        if faults:
            with pytest.raises(IndexError):
                fast[len(x)](x.copy(), len(x))
        else:
            fast[len(x)](x.copy(), 0)
        in_numpy = x * np.float32(0.5)
        kb.kernel(halve)[len(x)](x, 0)
    assert (x.view(np.uint32) == 1 << 22).all() and (in_numpy.view(np.uint32) == 1 << 22).all()
