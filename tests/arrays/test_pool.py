"""The reuse of memory, its kinds, and its shortage."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import u8
from kernelbook.arrays import _elementwise
from kernelbook.runtime import _finalisers, _pool


def test_memory_is_used_again_and_cleared(backend, monkeypatch):
    kb.full(1234, 7.0).numpy()
    before = backend.memory()[:2]
    monkeypatch.setattr(backend._driver, "allocate", None)
    assert not kb.zeros(1234).numpy().any()
    assert backend.memory()[:2] == before
    backend.trim()
    assert backend._connection.pool.spare_bytes == 0


def test_trimming_finds_what_an_interrupt_left_behind(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    device = kb.device("cpu")
    device.reset()
    pool = device._connection.pool
    room = pool.room
    kb.empty(1234, u8, device)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_pool.Block, "lease", interrupted)
        kb.empty(1234, u8, device)
    assert pool.spare_bytes == 1234
    device.trim()
    assert (pool.spare_bytes, pool.room) == (0, room)


def test_sizes_that_are_not_wanted_again_do_not_pile_up():
    device = kb.device("cpu")
    device.reset()
    pool = device._connection.pool
    most = pool.room
    for size in range(40):
        kb.empty(most // 10 + size, u8, device)
    assert 0 < pool.spare_bytes <= most


def test_few_of_many_small_blocks_are_kept_between_cells():
    device = kb.device("cpu")
    device.reset()
    arrays = [kb.empty(size, u8, device) for size in (1 << 20, *range(1, 600))]
    arrays.clear()
    device._connection.trim(_pool.KEPT_BETWEEN_CELLS)
    sizes = [block.memory.nbytes for block in device._connection.pool.blocks]
    assert len(sizes) == 16 and 1 << 20 in sizes


def test_ever_new_sizes_do_not_pile_up_within_a_cell():
    device = kb.device("cpu")
    device.reset()
    for size in range(1, 1000):
        kb.empty(size, u8, device)
        assert len(device._connection.pool.blocks) < 300


def test_a_loop_that_holds_many_arrays_at_once_finds_them_all_again():
    device = kb.device("cpu")
    device.reset()
    turns = []
    for turn in range(1, 4):
        kb.empty(turn, u8, device)
        turns.append({a._memory.block for a in [kb.empty(99, u8, device) for _ in range(1000)]})
    assert turns[0] == turns[1] == turns[2]


def test_a_moderate_number_of_blocks_all_stay_between_cells():
    device = kb.device("cpu")
    device.reset()
    for size in range(1, 201):
        kb.empty(size, u8, device)
    device._connection.pool.trim(_pool.KEPT_BETWEEN_CELLS)
    assert len(device._connection.pool.blocks) == 200


def test_a_shortage_frees_the_pool_and_then_names_the_arrays(monkeypatch):
    device = kb.device("cpu")
    device.reset()
    pool, allocate = device._connection.pool, device._driver.allocate

    def scarce(nbytes, **options):
        if nbytes + sum(block.memory.nbytes for block in pool.blocks) > 1000:
            raise MemoryError
        return allocate(nbytes, **options)

    device.synchronize()
    monkeypatch.setattr(device._driver, "allocate", scarce)
    kb.empty(900, u8, device)
    cycle = [kb.empty(50, u8, device)]
    cycle.append(cycle)
    del cycle
    monkeypatch.setattr("__main__.hoard", kb.empty((4, 240), u8, device), raising=False)
    with pytest.raises(MemoryError, match=r"(?s)100 bytes.*960 bytes: `hoard`, .*\(4, 240\)"):
        kb.empty(100, u8, device)


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_other_kinds_of_memory(backend, memory):
    if memory not in backend.features:
        with pytest.raises(kb.Unsupported, match=f"no {memory} memory"):
            kb.zeros(3, memory=memory)
        return
    a, b = kb.arange(5, memory=memory), kb.zeros(5, int, memory=memory)
    b[...] = a * 2
    a += b
    assert a.tolist() == [0, 3, 6, 9, 12]


def test_axes_too_long_for_an_index_are_done_in_parts(backend, monkeypatch):
    monkeypatch.setattr(_elementwise, "MOST_EXTENT", 10)
    x = np.arange(37, dtype=np.int16)
    assert (kb.array(x)[::-1] ^ kb.array(x)).tolist() == (x[::-1] ^ x).tolist()


def test_a_buffer_that_an_interrupt_left_half_made_goes_quietly(monkeypatch):
    from wgpu import GPUBuffer

    class Other:
        def __del__(self):
            return self.missing

    reported = []
    monkeypatch.setattr("sys.unraisablehook", lambda each: reported.append(each.object))
    _finalisers.resend_ignored_interrupts.__wrapped__()
    monkeypatch.setattr(GPUBuffer, "_release", Other.__del__)
    object.__new__(GPUBuffer)
    Other()
    assert reported == [Other.__del__]
