"""Profiles made by hand and at random, for the tests of tables and files."""

import itertools
import random

from kernelbook.profiler._data import (
    KINDS,
    OVERHEADS,
    DeviceFacts,
    Event,
    KernelFacts,
    LineCounts,
    MemorySample,
    ProfileData,
    RankFacts,
    Stride,
)

AWKWARD = [
    "=1+1", "+x", "@a", "-2", "'quoted", "''", "<script>", "1-2", "007", "TRUE", "1024,768", "1e5",
    "May 5", "NA", "a,b", "a;=1+1", "a\n=1+1", "a\r\nb", "a\rb", "\t=1", " =1", 'say "hi"', '"', "",
    " ", "größe", "核函数", "🚀", "a\u2028b", "\x00", "\ud800", "\ufeffx", "back\\slash",
    "＝1", "{", "kernelbook_v9_record", "#N/A",
]  # fmt: skip


def event(name, kind="launch", start=0.0, duration=1.0, **fields):
    device = "" if kind == "host" else "cuda"
    return Event(name, kind, device, 0, 0, start, duration, "host", 0, (), "", 0)._replace(**fields)


def facts(name, flops=None, exact=True, device="cuda"):
    return KernelFacts(name, device, "In[1]", 1, 4, (64,), (32,), False, flops, exact)


def version_1():
    """What tests/profiler/files/version_1.* hold. Neither they nor this may ever change."""
    at = {"cell": "In[2]", "thread": "MainThread"}
    on = {"clock": "device", **at}
    return ProfileData(
        duration_us=2_500_000.125,
        events=[
            event("=1+1", "host", 0.5, 2_400_000.0, line=1, **at),
            event("blur", "compile", 10.25, 1234.567, line=2, detail="first call", **at),
            event("image", "upload", 1300.0, 0.1 + 0.2, bytes=3_145_728, detail="a1", line=2, **on),
            event("blur", start=1400.001, duration=1e-05, grid=(1024, 768), kernel=0, line=2, **on),
            event("größe", start=1500.0, duration=12.5, bytes=1234567890123456789, grid=(1048576,),
                  device="vulkan", stream=2, rank=1, kernel=1, line=3, **on),
            event('<script>, "x"\ny', "download", 1234567.891011, 7.0, bytes=1000, line=4, **at),
        ],
        overheads=[event("to_numpy", "wait", 1600.0, 50.0, line=4, **at)],
        kernels=[
            KernelFacts("blur", "cuda", "In[1]", 1, 3, (1024, 768), (16, 16), True, 7077888.0, True,
                        (Stride("image", "In[1]", 3, 3072, 4),)),
            facts("größe", None, False, "vulkan"),
        ],
        lines=[LineCounts(0, "In[1]", 3, 786_432, 6_291_456, 7_077_888, 1_048_576)],
        memory=[MemorySample(1290.0, "cuda", 3_145_728), MemorySample(2e6, "cuda", 0)],
        devices={
            "cuda": DeviceFacts("NVIDIA H100", "discrete", 32, 51_000.5, 3000.25),
            "vulkan": DeviceFacts("llvmpipe", "software", 8),
        },
        sources={"In[1]": "@kb.kernel\ndef blur(image):\n    image[0] = 1.5  # 核\n"},
        dropped=3,
        notes=["vulkan has no clock of its own."],
    )  # fmt: skip


def with_ranks(count=2, steps=1):
    """In each step of 10 ms, rank r computes for r + 1 shares of 8 ms, and waits for the last.

    files/version_1_ranks.* hold the default one, so it may never change.
    """
    at = {"cell": "In[2]", "thread": "MainThread"}
    events = [event("solve", "host", 0.0, steps * 10_000.0, rank=-1, line=1, **at)]
    for step, rank in itertools.product(range(steps), range(count)):
        start, work = step * 10_000.0, 8000.0 * (rank + 1) / count
        events += [
            event("heat", "launch", start, work, rank=rank, kernel=rank, bytes=4_000_000,
                  grid=(64,), line=2, **at),
            event("allreduce", "host", start + work, 9000 - work, rank=rank, device="comm",
                  bytes=8000, line=3, **at),
        ]  # fmt: skip
    return ProfileData(
        duration_us=steps * 10_000.0,
        events=sorted(events, key=lambda each: (each.start_us, -each.duration_us)),
        kernels=[facts("heat", 1e6)] * count,
        memory=[MemorySample(0.0, "cuda", 7)],
        devices={"cuda": DeviceFacts("NVIDIA H100", "discrete", 32, 51_000.0, 3000.0)},
        sources={"In[2]": "with kb.span('solve'):\n    heat[64](u)\n    kb.comm.allreduce(u)\n"},
        ranks=[
            RankFacts(rank, f"node{rank // 2}", steps * 9500.0, 1.5 * (rank // 2), 1,
                      [MemorySample(1.0, "cuda", 1000 * (rank + 1))])
            for rank in range(count)
        ],
    )  # fmt: skip


def named(names):
    return ProfileData(
        100.0, [event(name, "host", float(at), cell=name) for at, name in enumerate(names)]
    )


def random_profile(seed, events=None):
    rng = random.Random(seed)

    def text():
        if rng.random() < 0.7:
            return rng.choice([*AWKWARD, "blur", "In[3]"])
        tops = rng.choices([0x80, 0x800, 0xD800, 0x110000], k=rng.randrange(8))
        return "".join(chr(rng.randrange(top)) for top in tops)

    def time():
        return rng.choice(
            [0.0, rng.randrange(9999) / 8, rng.random() * 10 ** rng.randrange(-6, 11)]
        )

    def whole():
        return rng.randrange(10 ** rng.randrange(1, 19))

    def some(make, most=4):
        return [make() for _ in range(rng.randrange(most))]

    def one(kinds):
        return Event(
            text(), rng.choice(kinds), rng.choice(["", "cpu", "cuda:1"]), rng.randrange(3),
            rng.randrange(2), time(), time(), rng.choice(["host", "device"]), whole(),
            tuple(some(whole)), text(), rng.randrange(2000), text(),
            rng.randrange(-1, len(kernels)), text(),
        )  # fmt: skip

    def kernel():
        strides = tuple(some(lambda: Stride(text(), text(), whole(), whole(), 4)))
        return KernelFacts(
            text(), text(), text(), whole(), whole(), tuple(some(whole)), tuple(some(whole)),
            rng.random() < 0.5, rng.choice([None, time()]), rng.random() < 0.5, strides,
        )  # fmt: skip

    def counts():
        return LineCounts(rng.randrange(len(kernels)), text(), *(whole() for _ in range(5)))

    kernels = some(kernel)
    count = rng.randrange(20) if events is None else events
    return ProfileData(
        duration_us=time(),
        events=sorted((one(KINDS) for _ in range(count)), key=lambda each: each.start_us),
        overheads=some(lambda: one(OVERHEADS)),
        kernels=kernels,
        lines=rng.choice([None, some(counts) if kernels else []]),
        memory=some(lambda: MemorySample(time(), text(), whole())),
        devices=dict(some(lambda: (text(), DeviceFacts(text(), "cpu", 8, time(), None)))),
        sources=dict(some(lambda: (text(), text()))),
        dropped=whole(),
        notes=some(text),
    )
