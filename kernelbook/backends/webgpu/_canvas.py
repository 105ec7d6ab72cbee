"""The textures that stand in for a target's two buffers, which a device cannot draw into.

Contents move only when the other side needs them, so a frame that is just drawn costs no copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from kernelbook.backends._contract import Shape
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._render_pass import Attachments, Drawing, copying_out
from kernelbook.backends.webgpu._studio import DEPTH_FORMAT, ECHO_FORMAT, Studio

_ROW_ALIGNMENT, _STATEMENTS_A_PIXEL = 256, 16


class Plane:
    """The colours or the depths. At least one of its buffer and its texture is up to date."""

    def __init__(self, studio: Studio, buffer: Any, texture: Any, *, is_depth: bool) -> None:
        """`texture` is the one that its buffer is filled from."""
        self._studio, self._buffer, self._texture = studio, buffer, texture
        self._is_depth, (self._width, self._height, _) = is_depth, texture.size
        self._work = self._height * self._width * _STATEMENTS_A_PIXEL
        self.view = texture.create_view()
        self._stored = buffer
        """With several samples: the buffer as `store` left it, to tell which pixels changed."""
        if studio.samples > 1:
            self._stored = studio.device.create_buffer(size=buffer.size, usage="STORAGE|COPY_DST")
        self.buffer_is_stale, self.texture_is_stale = False, True

    def store(self) -> None:
        queue, buffer = self._studio.queue, self._buffer
        row_bytes = self._width * (4 if self._is_depth else 16)
        is_plain = self._studio.copies_out and self._texture.format != "rgba16float"
        if is_plain and row_bytes % _ROW_ALIGNMENT == 0:
            queue.flush(copying_out(self._texture, buffer, row_bytes, is_depth=self._is_depth))
        else:
            queue.dispatch(self._storing, b"", self._work)
        if self._stored is not buffer:
            queue.flush(_native.copying(buffer, 0, self._stored, buffer.size))
        self.buffer_is_stale = False

    @cached_property
    def _storing(self) -> _native.Dispatch:
        layout, pipeline = self._studio.storer(self._is_depth)
        resources = [self.view, {"buffer": self._buffer}]
        group = _native.bind_group(self._studio.device, layout, resources)
        return pipeline, ((group, 0),), (-(-self._width // 16), -(-self._height // 4), 1)

    def load(self, target: Attachments) -> None:
        self.fill(target, self._studio.loader(self._is_depth)[1])
        # Until it is stored again, `_stored` says nothing of the pixels that changed.
        self.buffer_is_stale, self.texture_is_stale = self._stored is not self._buffer, False

    def fill(self, target: Attachments, pipeline: Any) -> None:
        queue = self._studio.queue
        arguments = self._width.to_bytes(queue.slot_bytes(16), "little")
        queue.dispatch(Drawing(target, pipeline, self._group), arguments, self._work)

    @cached_property
    def _group(self) -> Any:
        ring = {"buffer": self._studio.queue.ring, "offset": 0, "size": 16}
        resources = [ring, {"buffer": self._buffer}, {"buffer": self._stored}]
        layout, _ = self._studio.loader(self._is_depth)
        return _native.bind_group(self._studio.device, layout, resources)


class Canvas:
    def __init__(self, studio: Studio, color: Any, depth: Any, shape: Shape) -> None:
        self._studio = studio

        def texture(format_: str, samples: int, *, is_read: bool = True) -> Any:
            usage = "RENDER_ATTACHMENT" + "|TEXTURE_BINDING" * is_read
            usage += "|COPY_SRC" * studio.copies_out
            return studio.device.create_texture(
                size=(*shape[::-1], 1), format=format_, sample_count=samples, usage=usage
            )

        formats = studio.format, ECHO_FORMAT if studio.resolves else DEPTH_FORMAT
        read = [texture(each, 1 if studio.resolves else studio.samples) for each in formats]
        self.color = Plane(studio, color, read[0], is_depth=False)
        self.depth = Plane(studio, depth, read[1], is_depth=True)
        self._target = Attachments([self.color.view], self.depth.view)
        if studio.resolves:
            drawn = (texture(f, studio.samples, is_read=False) for f in (*formats, DEPTH_FORMAT))
            *colors, depths = (each.create_view() for each in drawn)
            self._target = Attachments(colors, depths)
        self._clear: Sequence[float] | None = None
        """What the next pass starts by clearing to."""

    def clear(self, to: Sequence[float]) -> None:
        # The device can start on the last frame, and a draw that reads this one is not repeated.
        self._studio.queue.flush()
        self._clear = to
        for plane in (self.color, self.depth):
            plane.buffer_is_stale, plane.texture_is_stale = True, False

    def give_up(self, plane: Plane, writes: bool) -> None:
        """Before other work uses that plane's buffer."""
        if plane.buffer_is_stale:
            self._settle()
            if self._studio.resolves:
                resolving = self._target._replace(resolved=(self.color.view, self.depth.view))
                self.depth.fill(resolving, self._studio.resolver()[1])
            plane.store()
        plane.texture_is_stale |= writes

    def _settle(self) -> None:
        if self._clear is not None:
            self._studio.queue.dispatch(Drawing(self._target, clear=self._clear), b"", 0)
            self._clear = None

    def draw(
        self,
        dispatch: Callable[[Drawing, bytes, int], None],
        what: tuple[Any, Any, int, int, Any, Any, Any],
        arguments: bytes,
        work: int,
        depth_use: tuple[bool, bool],
    ) -> None:
        """`what` is a `Drawing` from its pipeline to its band. `depth_use`: tested, and written."""
        color, depth = self.color, self.depth
        if color.texture_is_stale:
            color.load(self._target)
        if depth.texture_is_stale and depth_use[0]:
            depth.load(self._target)
        color.buffer_is_stale = True
        depth.buffer_is_stale |= depth_use[1]
        dispatch(tuple.__new__(Drawing, (self._target, *what, self._clear, [])), arguments, work)
        self._clear = None
