"""`kb.preview`. Its widget is in another module, as pythreejs is slow to load."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from kernelbook.notebook._cell_closers import CellClosers
from kernelbook.notebook._cells import Shell

if TYPE_CHECKING:
    from kernelbook.notebook._preview_widget import Preview

_LONGEST_SIDE, _LONGEST_SIDE_IN_A_PAIR = 640, 420
_DEEPEST_LEVEL = 64
_USUAL_LEVEL = 4

_closers: dict[Shell, CellClosers] = {}


def attach(shell: Shell, undo: ExitStack) -> None:
    _closers[shell] = CellClosers(shell, undo)
    undo.callback(_closers.pop, shell)


def preview(
    thing: Any,
    size: tuple[int, int] | None = None,
    *,
    boxes: bool | int = False,
    traced: bool = False,
    **options: Any,
) -> Preview:
    """A `Scene`, `Accel` or `Mesh` as it now is, drawn by the browser through pythreejs.

    `boxes=True`, or a level, adds the boxes of its meshes' trees. `traced=True` puts `kb.live` of
    it alongside, which follows the preview's camera and takes the other `options`.
    """
    from kernelbook.display._view import live
    from kernelbook.render._film import picture_size, whole_number
    from kernelbook.render._optics import optics
    from kernelbook.render._preview_geometry import as_scene

    scene = as_scene(thing)
    if size is None:
        width, height = picture_size(scene.size)
        longest = _LONGEST_SIDE_IN_A_PAIR if traced else _LONGEST_SIDE
        factor = min(longest / max(width, height), 1)
        size = max(round(width * factor), 1), max(round(height * factor), 1)
    size, level = picture_size(size), None
    if boxes is not False:
        level = _USUAL_LEVEL if boxes is True else whole_number(boxes, "boxes", 0, _DEEPEST_LEVEL)
    if options and not traced:
        raise TypeError(
            f"`kb.preview` has no argument `{next(iter(options))}`; it has size, boxes and traced, "
            "and with `traced=True` also those of `kb.live`"
        )
    view = live(scene, size, **options) if traced else None
    try:
        camera = (view and view.camera) or scene.camera
        optics(scene, camera, size)
        from kernelbook.notebook._preview_widget import Preview

        shell = next(reversed(_closers), None)
        made = Preview(scene, camera, size, level, view, shell)
    except BaseException:
        if view is not None:
            view.close()
        raise
    if shell is not None:
        _closers[shell].add(made.close)
    return made
