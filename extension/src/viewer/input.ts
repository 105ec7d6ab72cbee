/** Turns pointers, the wheel and the arrow keys into the view's mouse and camera. */

import type { Description, Send } from "./protocol";

interface Point {
  x: number;
  y: number;
}

/** In picture heights. */
const KEY_STRIDE = 0.04;
const KEY_ZOOM: Record<string, number | undefined> = { "+": 1 / 1.15, "=": 1 / 1.15, "-": 1.15 };
const ARROWS: Record<string, Point | undefined> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export class Input {
  description: Description | undefined;
  /** The pressed pointers, in the view's pixels. */
  private readonly pressed = new Map<number, Point>();
  private cursor: Point | undefined;
  private isEnterDown = false;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly send: Send,
  ) {
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", (event) => this.release(event));
    canvas.addEventListener("pointerleave", () => send({ type: "leave" }));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.key(event));
    canvas.addEventListener("keyup", (event) => {
      if (event.key === "Enter") this.holdEnter(false);
    });
    canvas.addEventListener("blur", () => {
      this.holdEnter(false);
      if (!canvas.matches(":hover")) send({ type: "leave" });
    });
    canvas.addEventListener("mousedown", (event) => {
      // The notebook would take the focus, and select cells on a drag with Shift.
      event.preventDefault();
      event.stopPropagation();
    });
    canvas.addEventListener("contextmenu", (event) => {
      if (!this.description?.takesCamera) return;
      event.preventDefault();
      event.stopPropagation();
    });
  }

  private get size(): [number, number] {
    return this.description?.size ?? [1, 1];
  }

  private locate(event: MouseEvent): Point {
    const box = this.canvas.getBoundingClientRect();
    const [width, height] = this.size;
    // In full screen the picture is centred in a larger element.
    const scale = Math.min(box.width / width, box.height / height) || 1;
    return {
      x: (event.clientX - box.left - box.width / 2) / scale + width / 2,
      y: (event.clientY - box.top - box.height / 2) / scale + height / 2,
    };
  }

  private press(event: PointerEvent): void {
    this.canvas.focus({ preventScroll: true });
    if (event.button !== 0 && !this.description?.takesCamera) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pressed.set(event.pointerId, this.locate(event));
    if (event.isPrimary) this.point(this.locate(event), event.button === 0);
  }

  private release(event: PointerEvent): void {
    const last = this.pressed.get(event.pointerId);
    this.pressed.delete(event.pointerId);
    if (last && event.isPrimary) this.point(last, false);
  }

  private move(event: PointerEvent): void {
    const [from, to] = [this.pressed.get(event.pointerId), this.locate(event)];
    if (event.isPrimary) this.point(to, from !== undefined && (event.buttons & 1) === 1);
    if (!from) return;
    this.pressed.set(event.pointerId, to);
    if (!this.description?.takesCamera) return;
    const [dx, dy] = [(to.x - from.x) / this.size[1], (to.y - from.y) / this.size[1]];
    const other = [...this.pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (other) {
      const gap = ({ x, y }: Point) => Math.max(Math.hypot(x - other.x, y - other.y), 1);
      this.send({ type: "pan", dx: dx / 2, dy: dy / 2 });
      this.send({ type: "zoom", factor: gap(from) / gap(to) });
    } else if (dx !== 0 || dy !== 0) {
      this.send({ type: event.shiftKey || event.buttons !== 1 ? "pan" : "orbit", dx, dy });
    }
  }

  private point({ x, y }: Point, down: boolean): void {
    const [width, height] = this.size;
    const isInside = x >= 0 && y >= 0 && x < width && y < height;
    this.cursor = { x, y };
    if (this.description?.takesMouse) this.send({ type: "mouse", x, y, down });
    this.send(isInside ? { type: "hover", x: Math.floor(x), y: Math.floor(y) } : { type: "leave" });
  }

  private wheel(event: WheelEvent): void {
    // Until the picture is clicked, the wheel scrolls the page.
    if (!this.description?.takesCamera || !this.canvas.matches(":focus")) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    this.send({ type: "zoom", factor: Math.exp(Math.min(Math.max(pixels / 800, -1), 1)) });
  }

  private key(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [arrow, factor] = [ARROWS[event.key], KEY_ZOOM[event.key]];
    const takesCamera = this.description?.takesCamera;
    if (arrow && takesCamera) {
      const [dx, dy] = [arrow.x * KEY_STRIDE, arrow.y * KEY_STRIDE];
      this.send({ type: event.shiftKey ? "pan" : "orbit", dx, dy });
    } else if (arrow) {
      this.nudge(arrow, event.shiftKey ? 10 : 1);
    } else if (factor && takesCamera) {
      this.send({ type: "zoom", factor });
    } else if (event.key === "Enter" && !event.shiftKey) {
      this.holdEnter(true);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Without a camera the arrows move the pointer, and Enter is its button. */
  private nudge(arrow: Point, pixels: number): void {
    const [width, height] = this.size;
    const { x, y } = this.cursor ?? { x: width / 2, y: height / 2 };
    const within = (value: number, side: number) =>
      Math.min(Math.max(Math.floor(value), 0), side - 1) + 0.5;
    const to = { x: within(x + arrow.x * pixels, width), y: within(y + arrow.y * pixels, height) };
    this.point(to, this.isEnterDown);
  }

  private holdEnter(isDown: boolean): void {
    if (isDown === this.isEnterDown) return;
    this.isEnterDown = isDown;
    this.nudge({ x: 0, y: 0 }, 0);
  }
}
