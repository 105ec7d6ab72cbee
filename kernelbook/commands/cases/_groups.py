"""Threads that work together."""

import numpy as np

import kernelbook as kb
from kernelbook import Array
from kernelbook.commands.cases._case import case, expect, random
from kernelbook.lang import (
    atomic_add,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_xor,
    barrier,
    f32,
    group_index,
    i32,
    i64,
    index,
    local_index,
    shared,
    subgroup_add,
    subgroup_lane,
    subgroup_max,
    subgroup_scan,
    subgroup_shuffle,
    subgroup_size,
)  # fmt: skip


@kb.kernel
def _contend(x: Array[i32], bins: Array[i32], words: Array[i32], tickets: Array[i32], total):
    i = index()
    atomic_add(bins, x[i] % 16, 1)
    atomic_min(words, 0, x[i])
    atomic_max(words, 1, x[i])
    atomic_xor(words, 2, x[i])
    if atomic_cas(words, 3, 0, 1) == 0:
        atomic_add(words, 4, 1)
    tickets[i] = atomic_add(words, 5, 1)
    atomic_add(total, i % 64, f32(x[i] % 4))


@case()
def atomics():
    count = 512 if kb.device().kind == "interpreter" else 1 << 15
    x = random().integers(-(10**6), 10**6, count, i32)
    bins, words, tickets = np.zeros(16, i32), np.zeros(6, i32), np.zeros(count, i32)
    total = np.zeros(64, f32)
    _contend[count](x, bins, words, tickets, total)
    expect("a histogram", bins, np.bincount(x % 16))
    expect("min, max, xor, cas", words, [x.min(), x.max(), np.bitwise_xor.reduce(x), 1, 1, count])
    expect("the old values", np.sort(tickets), np.arange(count))
    expect("sums of floats", total, (x % 4).reshape(-1, 64).sum(0))


@kb.kernel
def _add_long(total: Array[i64]):
    atomic_add(total, 0, i64(index()) << 30)


@case("i64", "atomics64")
def long_atomics():
    total = np.zeros(1, i64)
    _add_long[1000](total)
    expect("a 64-bit sum", total, [sum(range(1000)) << 30])


@kb.kernel(group=128)
def _group_sums(x: Array[i32], sums: Array[i32]):
    tile, t = shared(i32, 128), local_index()
    tile[t] = x[index()]
    step = 64
    while step > 0:
        barrier()
        if t < step:
            tile[t] += tile[t + step]
        step //= 2
    if t == 0:
        sums[group_index()] = tile[0]


@kb.kernel(group=(8, 8))
def _transpose(a: Array[f32, 2], out: Array[f32, 2]):
    tile = shared(f32, (8, 8))
    (i, j), (row, column) = local_index(), group_index()
    tile[i, j] = a[index()]
    barrier()
    out[column * 8 + i, row * 8 + j] = tile[j, i]


@case()
def groups():
    x, sums = random().integers(-999, 999, (5, 128), i32), np.zeros(5, i32)
    _group_sums.groups[5](x.ravel(), sums)
    expect("a tree of sums", sums, x.sum(1))
    a, out = random().random((16, 24), f32), np.zeros((24, 16), f32)
    _transpose[a](a, out)
    expect("a tiled transposition", out, a.T)


@kb.kernel(group=128)
def _across_lanes(x: Array[i32], out: Array[i32, 2]):
    i = index()
    out[0, i] = subgroup_shuffle(i, 0)
    out[1, i] = subgroup_lane()
    out[2, i] = subgroup_size()
    out[3, i] = subgroup_add(x[i])
    out[4, i] = subgroup_max(x[i])
    out[5, i] = subgroup_scan(x[i])


@case("subgroups")
def subgroups():
    x, out = random().integers(-999, 999, 256, i32), np.zeros((6, 256), i32)
    _across_lanes[256](x, out)
    # Which threads share a subgroup is the device's choice.
    for leader in np.unique(out[0]):
        members = np.flatnonzero(out[0] == leader)
        members = members[np.argsort(out[1, members])]
        _, lanes, sizes, sums, greatest, scan = out[:, members]
        expect("subgroup_lane", lanes, np.arange(len(members)))
        expect("subgroup_size holds the lanes", sizes > lanes, np.full(len(members), True))
        expect("subgroup_add", sums, np.full(len(members), x[members].sum()))
        expect("subgroup_max", greatest, np.full(len(members), x[members].max()))
        expect("subgroup_scan", scan, np.cumsum(x[members]))
