"""`kernel.tune`, with a clock that the test controls."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32
from kernelbook.lang import index, local_index
from kernelbook.runtime import _tuning
from kernelbook.runtime._rehearsal import Timing
from kernelbook.runtime._scope import scoped


def bump(a: Array[f32, 2]):
    a[index()] += 1
    if index()[0] + index()[1] == 0:
        print("bumped")


@pytest.fixture
def favours(monkeypatch):
    def favour(is_best):
        def timing(launch):
            return Timing(1 if is_best(launch) else 2, 1, 1, "host")

        monkeypatch.setattr(_tuning, "time_launch", timing)

    return favour


def test_the_best_is_kept_for_launches_like_it(backend, favours):
    if backend.backend == "debug":
        pytest.skip("it has nothing to tune")
    kernel, a, seen = kb.kernel(bump), kb.zeros((37, 50)), []
    for _ in range(2):
        kernel[a](a)

    def is_best(launch):
        return launch.threads == 1 or launch.specialisation.program.group == (8, 8)

    favours(is_best)
    assert kernel.tune[a](a).best == ("threads=1" if backend.kind == "cpu" else "group=(8, 8)")
    with kb.profile() as p:
        kernel[a](a)
    assert backend.kind == "cpu" or p._data.kernels[0].group == (8, 8)
    with scoped(observer=lambda launch: seen.append(is_best(launch))):
        kernel[36, 49](a)
        kernel[2, 2](a)
    assert seen == [True, False]
    expected = np.full((37, 50), 3)
    expected[:36, :49] += 1
    expected[:2, :2] += 1
    assert (a.numpy() == expected).all()


def test_a_cold_start_does_not_pass_for_a_gain(backend, monkeypatch):
    seconds = iter([3])
    monkeypatch.setattr(_tuning, "time_launch", lambda _: Timing(next(seconds, 1), 1, 1, "host"))
    a = kb.zeros((4, 4))
    assert kb.kernel(bump).tune[a](a).best == "untuned"


def test_it_leaves_the_arguments_and_prints_nothing(backend, capsys, monkeypatch):
    for name in ("_WARM_UP_SECONDS", "_SAMPLING_SECONDS"):
        monkeypatch.setattr(f"kernelbook.runtime._rehearsal.{name}", 0)
    monkeypatch.setattr(_tuning, "_TILES", [(8, 8)])
    host, device, kernel = np.zeros((4, 4)), kb.zeros((4, 4)), kb.kernel(bump)
    for a in (host, device):
        tuning = kernel.tune[a](a)
        assert tuning.best in tuning.seconds and "kept" in repr(tuning)
    assert not host.any() and not device.numpy().any() and not capsys.readouterr().out


def test_a_kernel_that_works_in_groups_keeps_them(backend, favours):
    @kb.kernel(group=4)
    def number(a: Array[f32]):
        a[index()] = local_index()

    favours(lambda launch: launch.specialisation.program.group != (4,))
    a = kb.zeros(8)
    assert "group=" not in number.tune[8](a).best
    number[8](a)
    assert a.numpy().tolist() == [0, 1, 2, 3] * 2
