"""The charts of a profile, and the ceilings of its roofline."""

import html
from dataclasses import replace

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.profiler import _ceilings
from kernelbook.profiler._ceiling_kernels import FLOPS_IN_A_ROUND, multiply_and_add
from kernelbook.profiler._data import DeviceFacts, Event, KernelFacts, MemorySample, ProfileData

KINDS = ("kernels", "distribution", "transfers", "memory", "roofline")
CARD = DeviceFacts("A card", "discrete", 32, peak_gflops=1000, peak_gb_per_s=100)


def figure(data, kind=None):
    return kb.Profile._of(data).figure(kind)


def notes(chart):
    return html.unescape(" ".join(each.text for each in chart.layout.annotations)).replace(
        "<br>", " "
    )


def event(name, kind, duration, nbytes=0, kernel=-1, device="cuda"):
    return Event(name, kind, device, 0, 0, 0, duration, "device", nbytes, (), "", 0, "", kernel)


def facts(name, flops, exact=True):
    return KernelFacts(name, "cuda", "", 1, 2, (1000,), (256,), False, flops, exact)


def example(name="blur"):
    return ProfileData(
        duration_us=20_000,
        events=[
            *(event(name, "launch", 1000 * n, 3_000_000, kernel=0) for n in (1, 2, 3, 4, 5)),
            event("2024", "launch", 500, 1000, kernel=1),
            event(name, "upload", 2000, 4_000_000),
            event(name, "upload", 2000, 4_000_000),
            event("numpy", "download", 250, 1000),
        ],
        kernels=[facts(name, 6e6), facts("2024", 1e8, exact=False)],
        memory=[MemorySample(0, "cuda", 10), MemorySample(5000, "cuda", 70)],
        devices={"cuda": CARD},
    )


def test_time_by_kernel():
    chart = figure(example(), "kernels")
    assert chart.layout.yaxis.ticktext == ("blur", "2024")
    assert (chart.data[0].x, chart.data[0].text) == ((15, 0.5), ("5 × 3 ms", "1 × 500 µs"))


def test_distribution():
    box = figure(example(), "distribution").data[0]
    figures = box.lowerfence + box.q1 + box.median + box.q3 + box.upperfence
    assert figures == (1000, 2000, 3000, 4000, 5000)


def test_transfers():
    chart = figure(example(), "transfers")
    assert chart.layout.yaxis.ticktext == ("upload blur", "download numpy")
    assert chart.data[0].x == (4, 0.25)
    assert chart.data[0].hovertext[0] == "8 MB in 4 ms<br>2 GB/s"


def test_memory_goes_on_to_the_end():
    (line,) = figure(example(), "memory").data
    assert (line.x, line.y) == ((0, 5, 20), (10, 70, 70))


def test_roofline():
    roof, blur, other = figure(example(), "roofline").data
    assert (roof.x[1], roof.y[1:]) == (10, (1000, 1000))
    assert roof.y[0] == pytest.approx(100 * roof.x[0])
    assert (blur.x, blur.y) == ((2,), (2,)) and "1% of what memory allows" in blur.hovertext
    assert "20% of what arithmetic allows" in other.hovertext
    assert "open" in other.marker.symbol and "open" not in blur.marker.symbol


def test_the_roofline_names_the_kernels_that_it_cannot_place():
    data = example()
    data.kernels = [facts("blur", None), facts("2024", 0)]
    chart = figure(data, "roofline")
    assert not chart.data
    assert "by blur: count it with --profile-lines" in notes(chart)
    assert "No floating-point work on arrays was timed in 2024" in notes(chart)


def test_the_overview_has_every_chart_on_axes_of_its_own():
    whole, parts = figure(example()), [figure(example(), kind) for kind in KINDS]
    assert [each.x for each in whole.data] == [each.x for part in parts for each in part.data]
    domains = [whole.layout[f"yaxis{n}"].domain for n in (5, 4, 3, 2, "")]
    assert (np.diff(np.ravel(domains)) > 0).all()


@pytest.mark.parametrize("kind", [*KINDS, None])
def test_an_empty_chart_is_a_note(kind):
    chart = figure(ProfileData(), kind)
    assert not chart.data and not chart.layout.xaxis.visible
    assert "in this profile" in notes(chart)


def test_events_that_took_no_time():
    data = example()
    data.events = [each._replace(duration_us=0) for each in data.events]
    assert "nan" not in figure(data).to_json().lower().replace("xanchor", "").replace("yanchor", "")


def test_dropped_events_are_owned_up_to():
    assert "1,234 events" in notes(figure(replace(example(), dropped=1234), "kernels"))


@pytest.mark.parametrize("kind", ["roof", 3, ["kernels"]])
def test_an_unknown_kind(kind):
    with pytest.raises(ValueError, match="choose from 'kernels', 'distribution'"):
        figure(example(), kind)


def test_names_stay_text():
    name = '<a href="x">$y$</a>&lt;'
    data = example(name)
    data.kernels[1], data.events[5] = facts(name, None), data.events[5]._replace(name=name + "!")
    chart = figure(data)
    assert "<a " not in str(chart.to_dict()) and "$" not in str(chart.to_dict())
    assert html.unescape(chart.layout.yaxis.ticktext[0]) == name and name in notes(chart)


def test_a_huge_profile_makes_a_small_figure_that_keeps_its_peak():
    names = [f"kernel_{n}_" * 50 for n in range(500)]
    launches = [event(name, "launch", 1 + n, 1000, n) for n, name in enumerate(names)]
    uploads = [event(name, "upload", 1, 1000) for name in names]
    memory = [MemorySample(n / 3, "cuda", 10**9 + n % 97) for n in range(100_000)]
    memory[54_321] = memory[54_321]._replace(bytes=10**10)
    kernels = [facts(name, 1e6) for name in names]
    data = ProfileData(1e6, (launches + uploads) * 250, [], kernels, None, memory, {"cuda": CARD})
    chart = figure(data)
    assert len(chart.to_json()) < 50_000
    assert max(next(each.y for each in chart.data if each.name == "memory of cuda")) == 10**10
    assert "488 more kernels" in notes(chart)


def test_another_machines_device_is_not_measured_here():
    data = example()
    data.events = [each._replace(device="cpu") for each in data.events]
    data.devices = {"cpu": DeviceFacts("An abacus", "cpu", 1)}
    chart = figure(data, "roofline")
    assert "An abacus is not here" in notes(chart)
    assert [each.mode for each in chart.data] == ["markers", "markers"]
    assert data.devices["cpu"].peak_gflops is None


def test_a_device_without_room_gets_a_note(monkeypatch):
    def measure(device):
        raise MemoryError("no room")

    monkeypatch.setattr(_ceilings, "measure", measure)
    data = example()
    data.events = [each._replace(device="cpu") for each in data.events]
    data.devices = {"cpu": DeviceFacts(kb.device("cpu").name, "cpu", 8)}
    assert "measuring failed: no room" in notes(figure(data, "roofline"))


def test_the_axis_of_launch_times_spans_a_decade_however_alike_they_are():
    data = ProfileData(100, [event("k", "launch", 50), event("k", "launch", 60)])
    low, high = figure(data, "distribution").layout.xaxis.range
    assert 10**low < 50 and 10**high > 60 and high - low > 1


def test_the_arithmetic_kernel_does_all_the_work_that_it_is_credited_with(backend):
    out = np.zeros(8, np.float32)
    multiply_and_add[8](out, kb.vec4(0, 1, 2, 3), 1.0, 1.0, 5)  # Each multiply-add now adds one.
    added = out - (12 * np.arange(8) + sum(range(12)))
    assert (2 * added == 5 * 4 * FLOPS_IN_A_ROUND).all()


def test_ceilings_are_measured_unrecorded_and_saved(backend, tmp_path):
    @kb.kernel
    def double(x):
        x[index()] *= 2  # noqa: F821

    with kb.profile() as profile:
        double[4096](np.ones(4096, np.float32))
    _ceilings.measure.cache_clear()
    with kb.profile() as outer:
        before = backend.memory().bytes
        chart = profile.figure("roofline")
    assert not outer._data.events and not outer._data.overheads
    assert backend.memory().bytes <= before
    assert all(
        each.bytes <= before for each in outer._data.memory if each.device == backend.backend
    )
    device = kb.Profile.load(profile.save(tmp_path / "profile.json"))._data.devices[backend.backend]
    if backend.backend == "debug":
        assert "it is an interpreter" in notes(chart) and device.peak_gflops is None
    else:
        assert 0.01 < device.peak_gb_per_s < 1e5 and 0.01 < device.peak_gflops < 1e6
        assert chart.data[0].y[-1] == device.peak_gflops
        profile.figure("roofline")
        assert _ceilings.measure.cache_info().misses == 1
