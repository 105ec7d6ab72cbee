/** The dashboard as this page knows it. It asks for one update at a time, while one is in sight. */

import { Line } from "../../../extension/src/shared/line";
import { StillKeeper } from "../../../extension/src/shared/still";
import type { FromKernel, Model, ToKernel, Twin, Update } from "./protocol";

export interface Display {
  readonly isVisible: boolean;
  show(update: Update, columns?: DataView): void;
  showPaused(isPaused: boolean): void;
  notify(text: string): void;
  /** The kernel has gone, so the twin takes over. */
  retire(): void;
}

export class Session {
  readonly id: string;
  private readonly displays = new Set<Display>();
  private readonly ended = new AbortController();
  private readonly line: Line;
  private readonly still: StillKeeper<Twin>;
  private twin: Twin | undefined;
  private shown: [Update, DataView | undefined] | undefined;
  private isOpen = false;
  private isPaused = false;

  constructor(model: Model) {
    this.id = model.get("still");
    this.line = new Line(model, this.id, this.begin, this.close);
    this.still = new StillKeeper(model.widget_manager, this.id, () => this.twin, (twin) => twin);

    const { signal } = this.ended;
    model.on("msg:custom", (message: FromKernel, buffers: DataView[]) => {
      if (!signal.aborted) this.receive(message, buffers);
    });
    document.addEventListener("visibilitychange", () => this.ask(), { signal });
  }

  add(display: Display): void {
    this.displays.add(display);
    if (this.shown) display.show(...this.shown);
    display.showPaused(this.isPaused);
  }

  remove(display: Display): void {
    this.displays.delete(display);
  }

  /** Only this page's picture stands still. The kernel goes on counting. */
  togglePause(): void {
    this.isPaused = !this.isPaused;
    for (const display of this.displays) display.showPaused(this.isPaused);
    this.ask();
  }

  /** A dashboard takes no room before its first update, so that one is always asked for. */
  ask(): void {
    if (this.shown && !this.isWatched) return;
    this.send({ type: "next", has: this.shown?.[0].serial ?? -1 });
  }

  send(request: ToKernel): void {
    if (this.isOpen) this.line.send({ viewer: this.id, ...request });
  }

  readonly close = (): void => {
    if (this.ended.signal.aborted) return;
    this.ended.abort();
    this.isOpen = false;
    this.shown = undefined;
    this.line.close();
    this.still.close();
    for (const display of this.displays) display.retire();
  };

  private get isWatched(): boolean {
    return !this.isPaused && !document.hidden && [...this.displays].some((each) => each.isVisible);
  }

  private readonly begin = (): void => {
    this.isOpen = true;
    this.ask();
  };

  private receive(message: FromKernel, [columns]: DataView[]): void {
    if (message.type === "notice") {
      for (const display of this.displays) display.notify(message.text);
      return;
    }
    this.twin = message.twin;
    if (message.type !== "update") return;
    if (!this.isWatched && message.clears === this.shown?.[0].clears) return;
    this.shown = [message, columns];
    for (const display of this.displays) display.show(...this.shown);
    this.ask();
  }
}
