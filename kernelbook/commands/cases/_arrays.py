"""Operators, views, the algorithms and graphs."""

import numpy as np

import kernelbook as kb
from kernelbook.commands.cases._case import case, expect, random


@case()
def operators_and_views():
    host = random().integers(-99, 99, (6, 7), np.int32)
    a = kb.array(host)
    for each in (a, host):
        each[1:, ::2] += each[:-1, ::-2] // 3
    expect("a slice updated from another", a.numpy(), host)
    expect(
        "a map", kb.map(lambda x, y: max(x, y) / 4, a, a[0]).numpy(), np.maximum(host, host[0]) / 4
    )


@case()
def sum_scan_and_sort():
    size = 300 if kb.device().kind == "interpreter" else 50_001
    host = random().integers(-999, 999, size, np.int32)
    a = kb.array(host)
    expect("a sum", np.array(a.sum()), host.sum())
    expect("a scan", kb.scan(a).numpy(), host.cumsum())
    expect("a stable order", kb.argsort(a).numpy(), host.argsort(kind="stable"))


@case()
def graph():
    a = kb.arange(5)
    with kb.graph() as recorded:
        a *= 2
    recorded.replay()
    recorded.replay()
    expect("two replays", a.numpy(), 4 * np.arange(5))
