"""Advice: from recorded programs for what it notices, from made-up times for what it weighs."""

import dataclasses
import html
import re

import pytest

import kernelbook as kb
from kernelbook.profiler._advice import findings
from kernelbook.profiler._data import (
    DeviceFacts,
    Event,
    KernelFacts,
    LineCounts,
    ProfileData,
    Stride,
)
from kernelbook.profiler._evidence import Evidence

KERNELS = """
    N = 1 << 16
    host, x, y = np.ones(N), kb.ones(N), kb.ones(N)
    square = kb.ones((512, 512))

    @kb.kernel
    def add(a: Array[f32], b: Array[f32], amount: f32):
        b[index()] += amount * a[index()]
"""


@pytest.fixture
def noticed(backend, run_source):
    """Runs a program, whose line that ends in `# here` must be blamed, and gives its findings."""
    run_source(KERNELS)

    def run(text, lines=False):
        with kb.profile(lines=lines) as profile:
            run_source(text)
        data = profile._data
        # Whether a launch is tiny, and whether a finding matters, depend on the machine.
        found = [f for f in findings(Evidence(data)) if f.kind not in ("software", "launches")]
        for each in found:
            assert data.sources[each.cell].split("\n")[each.line - 1].endswith("# here"), each
        return {each.kind: each.finding for each in found}

    return run


@pytest.mark.large
class TestRecorded:
    def test_the_same_array_again_and_again(self, noticed):
        found = noticed("""
            for _ in range(12):
                add[N](x, host, 1)  # here
        """)
        assert list(found) == ["upload"]  # It explains the waits too.
        assert "262 kB was uploaded 12 times for `b`, and downloaded 12 times" in found["upload"]

    def test_fresh_batches_are_not_the_same_array(self, noticed):
        assert "upload" not in noticed("""
            for n in range(12):
                add[N](np.full(N, n, float), y, 1)  # here
        """)

    def test_a_wait_in_a_loop(self, noticed):
        found = noticed("""
            for _ in range(12):
                add[N](x, y, 1)
                y.numpy()  # here
        """)
        assert list(found) == ["wait"] and "11 times" in found["wait"]

    @pytest.mark.parametrize("lines", [False, True])
    def test_a_good_pipeline(self, noticed, lines):
        program = """
            outputs = [kb.array(host.copy()) for _ in range(12)]
            for n, out in enumerate(outputs):
                add[N](x, out, n)
            results = [out.numpy() for out in outputs]
        """
        assert not noticed(program, lines)

    def test_a_global_that_changes(self, noticed):
        found = noticed("""
            @kb.kernel
            def scale(a):
                a[index()] *= factor

            for factor in (1.5, 2.5, 3.5, 4.5):
                scale[N](y)  # here
        """)
        assert list(found) == ["compile"] and "`scale` was compiled 4 times" in found["compile"]

    @pytest.mark.parametrize(("group", "kinds"), [(2, ["group"]), (128, [])])
    def test_groups(self, noticed, group, kinds):
        found = noticed(f"""
            @kb.kernel(group={group})  # here
            def number(a):  # here
                tile = shared(f32, {group})
                tile[local_index()] = index()
                barrier()
                a[index()] = tile[0]

            number[N](y)
        """)
        assert list(found) == kinds

    @pytest.mark.parametrize(("busy", "kinds"), [("% 32 == 0", ["divergence"]), ("< N // 32", [])])
    def test_branches(self, backend, noticed, busy, kinds):
        if "subgroups" not in backend.features:
            pytest.skip("only subgroups tell which lanes are active")
        program = f"""
            @kb.kernel
            def some(a):
                if index() {busy}:
                    for _ in range(50):  # here
                        a[index()] = a[index()] * 0.5 + 1  # here

            some[N](y)
        """
        assert list(noticed(program, lines=True)) == kinds

    @pytest.mark.parametrize(("order", "kinds"), [("j, i", ["stride"]), ("i, j", [])])
    def test_strides(self, noticed, order, kinds):
        found = noticed(f"""
            @kb.kernel
            def double(a):
                {order} = index()
                a[i, j] *= 2  # here

            double[512, 512](square)
        """)
        assert list(found) == kinds
        assert all("`a` 2.05 kB apart, for 4 B each" in text for text in found.values())

    def test_software(self, backend, run_source):
        run_source(KERNELS)
        with kb.profile() as profile:
            run_source("add[N](x, y, 1)")
        kinds = [each.kind for each in findings(Evidence(profile._data))]
        assert kinds == ["software"] * (backend.kind == "software")

    @pytest.mark.parametrize(("count", "kinds"), [(150, ["launches"]), (20, [])])
    def test_many_launches(self, backend, run_source, count, kinds):
        run_source(KERNELS)
        with kb.profile() as profile:
            run_source(f"for _ in range({count}): add[32](x, y, 1)")
        launches = [each for each in profile._data.events if each.kind == "launch"]
        events = [e._replace(start_us=20 * n, duration_us=3) for n, e in enumerate(launches)]
        found = advice(dataclasses.replace(profile._data, events=events, overheads=[]))
        assert [each.kind for each in found] == kinds


def advice(data):
    return kb.Profile._of(data).advice()


def step(kind, duration, line=1, **fields):
    event = Event("k", kind, "cuda", 0, 0, 0, duration, "host", 1 << 20, (1 << 20,), "In[1]", line)
    return event._replace(**fields)


def program(*steps, kind="discrete", **fields):
    """The steps follow one another. A number is a pause."""
    data, now = ProfileData(devices={"cuda": DeviceFacts("A card", kind, 32)}, **fields), 0
    for each in steps:
        if isinstance(each, Event):
            kept = data.overheads if each.kind in ("wait", "counting") else data.events
            kept.append(each._replace(start_us=now))
        now += getattr(each, "duration_us", each)
    return data


def costs(*steps, **fields):
    return [(each.kind, round(each.cost_us)) for each in advice(program(*steps, **fields))]


def kernel(**fields):
    facts = KernelFacts("k", "cuda", "In[1]", 2, 9, (1 << 20,), (256,), False, 1e6, True)
    return [dataclasses.replace(facts, **fields)]


UPLOAD = step("upload", 500, detail="array 1")
LAUNCH = step("launch", 1000, kernel=0)


def test_the_costliest_comes_first_and_the_first_time_is_free():
    steps = [step("compile", 40_000, detail="`RATE` changed"), UPLOAD, LAUNCH] * 5
    assert costs(*steps) == [("compile", 160_000), ("upload", 2000)]
    assert "(`RATE` changed)" in advice(program(*steps))[0].finding


def test_trivial_costs_are_left_out():
    assert not costs(*[step("upload", 20, detail="array 1"), step("launch", 20)] * 10)
    assert not costs(*[UPLOAD, step("launch", 100_000)] * 10)
    assert not costs(*[UPLOAD, LAUNCH] * 10, step("host", 1e6))


def test_compiling_and_counting_hide_nothing():
    slow = step("compile", 1e6), step("counting", 1e6)
    assert costs(*slow, *[UPLOAD, LAUNCH] * 10) == [("upload", 4500)]


def test_a_wait_costs_the_time_for_which_the_device_is_idle():
    assert costs(*[LAUNCH, step("wait", 0), 300] * 11) == [("wait", 3000)]
    assert not costs(*[step("launch", 50_000), step("wait", 0), 300] * 11)


def test_a_message_is_no_launch_with_a_host_array():
    call = step("host", 0, device="comm"), step("download", 500), step("upload", 500)
    (found,) = advice(program(*[LAUNCH, *call] * 11))
    assert found.fix.startswith("A call of `kb.comm` waits")


def test_a_full_queue_is_not_the_users_wait():
    assert not costs(*[LAUNCH, step("wait", 0, name="full queue"), 300] * 11)


def test_counting_is_no_idle_time():
    assert not costs(*[LAUNCH, step("wait", 0), 1, step("counting", 5000), 1] * 11)


def test_a_live_view_may_wait_for_each_frame():
    assert not costs(*[LAUNCH, step("download", 500, thread="view of k"), 16_000] * 30)


def test_launches_that_keep_the_device_busy_are_not_tiny():
    assert not costs(*[step("launch", 8), 1] * 1000)
    assert not costs(*[step("launch", 500, grid=(64,)), 1] * 1000)
    assert costs(*[step("launch", 2), 6] * 1000) == [("launches", 2000 + 999 * 6)]


def test_cells_that_were_run_again_are_no_loop():
    assert not costs(*(step("compile", 40_000, cell=f"In[{n}]") for n in range(10)))


def test_a_group_that_wastes_lanes():
    (found,) = advice(program(LAUNCH, kernels=kernel(group=(8,), declares_group=True)))
    assert (found.kind, found.line, found.cost_us) == ("group", 2, 750)
    assert "25%" in found.finding and "k.tune[grid]" in found.fix
    assert costs(LAUNCH, kernels=kernel(grid=(4096, 8), group=(8, 32))) == [("group", 750)]
    assert not costs(LAUNCH, kernels=kernel(group=(250,), declares_group=True))
    assert not costs(LAUNCH, kernels=kernel(grid=(3,)))


def test_advice_speaks_the_kernels_language():
    facts = kernel(group=(8,), declares_group=True, language="wgsl")
    (found,) = advice(program(LAUNCH, kernels=facts))
    assert found.fix == "Give `@workgroup_size` a multiple of 32 threads."


def test_a_small_group_is_not_also_divergence():
    lines = [LineCounts(0, "In[1]", line, 100, 0, 0, 400) for line in (3, 4)]
    facts = kernel(group=(8,), declares_group=True)
    assert costs(LAUNCH, kernels=facts, lines=lines) == [("group", 750)]


def test_divergence_is_weighed_over_the_whole_kernel():
    def lines(rare):
        return [
            LineCounts(0, "In[1]", 3, 3200, 0, 0, 3200),
            LineCounts(0, "In[1]", 4, rare, 0, 0, 32 * rare),
        ]

    assert not costs(LAUNCH, kernels=kernel(), lines=lines(10))
    (found,) = advice(program(LAUNCH, kernels=kernel(), lines=lines(400)))
    assert (found.kind, found.line, found.cost_us) == ("divergence", 4, 775)


def test_a_stride_is_weighed_by_its_lines_traffic():
    facts = kernel(strides=(Stride("a", "In[1]", 4, 4096, 4),))
    lines = [LineCounts(0, "In[1]", 3, 1, 990, 0, 0), LineCounts(0, "In[1]", 4, 1, 10, 0, 0)]
    assert costs(LAUNCH, kernels=facts) == [("stride", 938)]
    assert not costs(LAUNCH, kernels=facts, lines=lines)
    assert costs(LAUNCH, kernels=facts, lines=lines[1:]) == [("stride", 938)]
    assert not costs(LAUNCH, kernels=facts, lines=[LineCounts(0, "In[1]", 4, 1, 10, 10_000, 0)])
    assert not costs(LAUNCH, kernels=kernel(strides=(Stride("a", "In[1]", 4, 12, 4),)))


def test_a_software_adapter():
    assert costs(LAUNCH, LAUNCH, kind="software") == [("software", 2000)]
    assert not costs(LAUNCH, LAUNCH, kind="integrated")


def test_how_it_is_shown():
    name = "<script>`</code><img src=x>"
    found = advice(program(*[UPLOAD._replace(name=name, cell="<b>.py"), LAUNCH] * 5))
    assert str(found[0]).startswith("Could save up to 2 ms at <b>.py, line 1: The same")
    assert repr(found).split() == ["1.", *str(found[0]).split()]
    page = found._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) == {"div", "ol", "li", "b", "br", "i", "code"}
    assert html.escape("<b>.py") in page and html.escape("<img src=x>") in page
    with pytest.raises(dataclasses.FrozenInstanceError):
        found[0].line = 2


def test_no_advice():
    found = advice(ProfileData())
    assert found == [] and "Nothing" in repr(found) and "Nothing" in found._repr_html_()
