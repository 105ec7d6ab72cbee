/** Mouse, touchpad, fingers and keys. An ordinary scroll is always left to the page. */

import { AXIS } from "./layout";
import type { Range } from "./range";

const DRAG_PIXELS = 4;
export const ZOOM_STEP = 2;
const PAN_STEP = 0.2;

export interface Actions {
  hover(event: MouseEvent | undefined): void;
  pick(event: MouseEvent | undefined): void;
  /** Moves the selection by spans along its row, and by rows. */
  step(spans: number, rows: number): void;
  /** Around the span at the pointer, or without an event around the selected one. */
  zoom(factor: number, event?: MouseEvent): void;
  zoomToSelection(): void;
  band(shares: [number, number] | undefined): void;
}

export function listenToPointer(
  canvas: HTMLCanvasElement,
  range: Range,
  actions: Actions,
  signal: AbortSignal,
): void {
  const on = <Name extends keyof HTMLElementEventMap>(
    name: Name,
    handle: (event: HTMLElementEventMap[Name]) => void,
  ) => canvas.addEventListener(name, handle, { signal, passive: false });
  const shareOf = ({ clientX }: MouseEvent) => {
    const { left, width } = canvas.getBoundingClientRect();
    return (clientX - left) / width;
  };
  let drag: { id: number; from: number; last: number; marks: boolean; moved: boolean } | undefined;
  const endDrag = () => {
    drag = undefined;
    canvas.classList.remove("kb-dragging");
    actions.band(undefined);
  };

  on("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const [from, marks] = [shareOf(event), event.shiftKey || event.offsetY < AXIS];
    drag = { id: event.pointerId, from, last: from, marks, moved: false };
    canvas.setPointerCapture(event.pointerId);
    // With Shift down, JupyterLab would select cells, and the browser text.
    if (event.shiftKey) event.preventDefault();
    canvas.focus({ preventScroll: true });
  });
  on("pointermove", (event) => {
    if (drag?.id !== event.pointerId) return actions.hover(event);
    const share = shareOf(event);
    drag.moved ||= Math.abs(share - drag.from) * canvas.clientWidth > DRAG_PIXELS;
    if (!drag.moved) return;
    actions.hover(undefined);
    canvas.classList.add("kb-dragging");
    if (drag.marks) actions.band([drag.from, share]);
    else range.pan(drag.last - share);
    drag.last = share;
  });
  on("pointerup", (event) => {
    if (drag?.id !== event.pointerId) return;
    const [one, other] = [drag.from, Math.min(Math.max(drag.last, 0), 1)];
    if (!drag.moved) actions.pick(event);
    else if (drag.marks) {
      range.show(range.timeAt(Math.min(one, other)), range.timeAt(Math.max(one, other)));
    }
    endDrag();
  });
  on("pointercancel", endDrag);
  on("pointerleave", () => actions.hover(undefined));
  on("dblclick", () => actions.zoomToSelection());
  on("wheel", (event) => {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [x, y] = [event.deltaX * pixels, event.deltaY * pixels];
    actions.hover(undefined);
    // A touchpad's pinch arrives as many small turns with Ctrl, a mouse's notch as one large one.
    if (event.ctrlKey || event.metaKey) {
      actions.zoom(Math.exp(-Math.min(Math.max(y, -40), 40) / 80), event);
    } else if (event.shiftKey || Math.abs(x) > Math.abs(y)) {
      range.pan((x || y) / canvas.clientWidth);
    } else return;
    event.preventDefault();
  });
}

export function listenToKeys(
  scope: HTMLElement,
  range: Range,
  actions: Actions,
  signal: AbortSignal,
): void {
  const keys: Record<string, () => void> = {
    "+": () => actions.zoom(ZOOM_STEP),
    "=": () => actions.zoom(ZOOM_STEP),
    w: () => actions.zoom(ZOOM_STEP),
    "-": () => actions.zoom(1 / ZOOM_STEP),
    s: () => actions.zoom(1 / ZOOM_STEP),
    a: () => range.pan(-PAN_STEP),
    d: () => range.pan(PAN_STEP),
    0: () => range.showAll(),
    arrowleft: () => actions.step(-1, 0),
    arrowright: () => actions.step(1, 0),
    arrowup: () => actions.step(0, -1),
    arrowdown: () => actions.step(0, 1),
    f: () => actions.zoomToSelection(),
    escape: () => actions.pick(undefined),
  };
  const handle = (event: KeyboardEvent) => {
    const action = keys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    // Elsewhere, arrows scroll and choose.
    if (event.key.startsWith("Arrow") && !(event.target instanceof HTMLCanvasElement)) return;
    event.preventDefault();
    event.stopPropagation(); // To JupyterLab, D twice deletes the cell.
    actions.hover(undefined);
    action();
  };
  scope.addEventListener("keydown", handle, { signal });
}
