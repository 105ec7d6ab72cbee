"""Keeps the memory that arrays have given up, for the next array of the same size."""

from __future__ import annotations

import weakref
from typing import Any

from kernelbook.backends._contract import Bytes, Memory
from kernelbook.runtime._recording import note_memory, taps

KEPT_BETWEEN_CELLS = 256 << 20
_MOST_KEPT = 256
"""Spare blocks after a trim. However small, each costs the driver and Python some kilobytes, and
thousands at once leave the heap and the driver's tables larger for good."""
_KEPT_OF_TOO_MANY = 16
"""So many sizes seldom come again, and those left of them would pin pages all over the heap."""
_LEAST_CHARGE = 1 << 16
"""What a spare block counts as, so that small ones are limited in number."""
_new = object.__new__


class Shelf(list["Block"]):
    """The spare blocks of one size and kind. Work on a device is in order, so any is safe."""

    def __init__(self, pool: Pool, nbytes: int) -> None:
        self.pool, self.charge = pool, max(nbytes, _LEAST_CHARGE)

    def lease(self, layout: Any) -> Lease:
        """Raises IndexError if it is empty. It needs no lock."""
        block = self.pop()
        self.pool.room += self.charge
        return block.lease(layout)


class Block:
    """An allocation of the driver's, which goes back to it when nothing refers to this."""

    __slots__ = "__weakref__", "layout", "memory", "pool", "shelf", "tenant"

    def __init__(self, pool: Pool, memory: Memory, shelf: Shelf | None) -> None:
        self.pool, self.memory, self.shelf = pool, memory, shelf

    def lease(self, layout: Any) -> Lease:
        lease = _new(Lease)
        lease.handle, lease.block = self.memory.handle, self
        self.tenant: weakref.ref[Lease] = weakref.ref(lease)
        self.layout: Any = layout
        """Of the array that it was taken for; None for a launch's own use."""
        if taps and self.memory.kind != "foreign":
            note_memory(self.pool.device, self.memory.nbytes)
        return lease


class Lease(Memory):
    """The use of a block, for as long as anything refers to this."""

    block: Block | None = None
    fate: str | None = None
    """Why it ended early, as in "has been freed"."""
    imported_bytes = 0
    """Of another library's array, which may have gaps and need not start its block."""

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.block.memory.nbytes if self.block else 0

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.block.memory.kind if self.block else "device"

    @property
    def host(self) -> Bytes | None:  # type: ignore[override]
        return self.block.memory.host if self.block else None

    @property
    def is_shared(self) -> bool:
        """With another library."""
        return self.block is not None and self.block.shelf is None

    def detach(self) -> Memory:
        """The allocation itself, which stays valid while it is held, and is never used again."""
        assert self.block is not None
        self.block.shelf = None
        return self.block.memory

    def end(self, fate: str) -> None:
        if self.block is not None:
            self.fate = fate
            self.detach()
            self.release()

    def release(self) -> None:
        block = self.block
        if block is None:
            return
        self.block = block.layout = None
        del self.handle
        shelf, pool = block.shelf, block.pool
        if shelf is not None and pool.room >= shelf.charge:
            pool.room -= shelf.charge
            shelf.append(block)
        else:
            pool.blocks.discard(block)
        if taps and block.memory.kind != "foreign":
            note_memory(pool.device, -block.memory.nbytes)

    __del__ = release


class Pool:
    def __init__(self, device: Any, most_spare: int) -> None:
        self.device, self._most_spare = device, most_spare
        self.room = most_spare
        self.blocks: set[Block] = set()
        self._crowded_at = _MOST_KEPT
        """With more blocks, it is trimmed. That visits each, so this grows with those in use."""
        self._shelves: weakref.WeakValueDictionary[tuple[int, str], Shelf]
        self._shelves = weakref.WeakValueDictionary()

    @property
    def spare_bytes(self) -> int:
        return sum(block.memory.nbytes for block in self.blocks.copy() if block.tenant() is None)

    def needs_trimming(self, keep: int) -> bool:
        return self.spare_bytes > keep or len(self.blocks) - len(self.leases()) > _MOST_KEPT

    def shelf(self, nbytes: int, kind: str = "device") -> Shelf:
        return self._shelves.setdefault((nbytes, kind), Shelf(self, nbytes))

    def admit(self, memory: Memory, layout: Any, shelf: Shelf | None = None) -> Lease:
        """Without a shelf it is not used again, as suits another library's memory."""
        block = Block(self, memory, shelf)
        lease = block.lease(layout)
        self.blocks.add(block)
        return lease

    def leases(self) -> list[Lease]:
        return [lease for block in self.blocks.copy() if (lease := block.tenant()) is not None]

    def arrays(self) -> list[tuple[Lease, Any]]:
        """The memory and layout of each live array, largest first. Views are not counted."""
        found = [(each, block.layout) for each in self.leases() if (block := each.block)]
        return sorted((each for each in found if each[1]), key=lambda each: -each[0].nbytes)

    def trim(self, keep: int = 0) -> None:
        """Gives back the largest spare blocks down to `keep` bytes, and then the smallest."""
        self._drop_strays()
        shelves = [shelf for each in self._shelves.valuerefs() if (shelf := each())]
        self.room = self._most_spare - sum(len(shelf) * shelf.charge for shelf in shelves)
        shelves.sort(key=lambda shelf: shelf.charge)
        for shelf in reversed(shelves):
            while self._most_spare - self.room > keep and self._drop_one(shelf):
                pass
        count = sum(map(len, shelves))
        most = _KEPT_OF_TOO_MANY if count > _MOST_KEPT else count
        for shelf in shelves:
            while count > most and self._drop_one(shelf):
                count -= 1
        self._crowded_at = 2 * (len(self.blocks) - count) + _MOST_KEPT

    def _drop_one(self, shelf: Shelf) -> bool:
        try:
            self.blocks.discard(shelf.pop())
        except IndexError:
            return False
        self.room += shelf.charge
        return True

    def _drop_strays(self) -> None:
        """Ctrl-C can strand a block between its shelf and a lease. Only `blocks` then holds it."""
        for idle in [weakref.ref(each) for each in self.blocks.copy() if each.tenant() is None]:
            self.blocks.discard(idle())
            self.blocks.update(filter(None, [idle()]))

    def make_way(self) -> None:
        """Before the driver is asked for more: sizes that are no longer wanted must not pile up."""
        if self.room < self._most_spare // 2:
            self.trim(self._most_spare // 4)
        elif len(self.blocks) > self._crowded_at:
            self.trim(self._most_spare)
