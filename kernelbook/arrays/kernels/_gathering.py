"""Indexing by an array of integers. Its checks stay, so it is not trusted."""

from kernelbook.lang import Const, index
from kernelbook.runtime._python_kernel import kernel


def _place(array, wanted, is_signed):
    if is_signed:
        return wanted + len(array) if -len(array) <= wanted < 0 else wanted
    return wanted


@kernel
def take(out, array, indices, is_signed: Const[bool]):
    if out.ndim == 1:
        out[index()] = array[_place(array, indices[index()], is_signed)]
    else:
        i, j = index()
        out[i, j] = array[_place(array, indices[i], is_signed), j]


@kernel
def put(values, array, indices, is_signed: Const[bool]):
    if values.ndim == 1:
        array[_place(array, indices[index()], is_signed)] = values[index()]
    else:
        i, j = index()
        array[_place(array, indices[i], is_signed), j] = values[i, j]
