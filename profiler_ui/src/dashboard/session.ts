/** The dashboard as this page knows it. It asks for one update at a time, while one is in sight. */

import { kernelOf, Subshell } from "../../../extension/src/viewer/subshell";
import type { FromKernel, Model, ToKernel, Update } from "./protocol";
import { TwinKeeper } from "./twin";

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
  private readonly kernel: ReturnType<typeof kernelOf>;
  private readonly subshell: Subshell | undefined;
  private readonly twin: TwinKeeper;
  private shown: [Update, DataView | undefined] | undefined;
  private isOpen = false;
  private isPaused = false;

  constructor(private readonly model: Model) {
    this.id = model.get("still");
    this.kernel = kernelOf(model);
    this.subshell = this.kernel && new Subshell(this.kernel);
    this.twin = new TwinKeeper(model.widget_manager, this.id);

    const { signal } = this.ended;
    model.on("msg:custom", (message: FromKernel, buffers: DataView[]) => {
      if (!signal.aborted) this.receive(message, buffers);
    });
    document.addEventListener("visibilitychange", () => this.ask(), { signal });
    this.kernel?.connectionStatusChanged.connect(this.onConnection);
    this.kernel?.statusChanged.connect(this.onKernelStatus);
    this.kernel?.disposed.connect(this.close);
    void this.open();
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
    if (!this.isOpen) return;
    const message = { viewer: this.id, ...request };
    if (!this.subshell?.send(message) && !this.kernel?.isDisposed) this.model.send(message);
  }

  readonly close = (): void => {
    if (this.ended.signal.aborted) return;
    this.ended.abort();
    this.isOpen = false;
    this.shown = undefined;
    this.kernel?.connectionStatusChanged.disconnect(this.onConnection);
    this.kernel?.statusChanged.disconnect(this.onKernelStatus);
    this.kernel?.disposed.disconnect(this.close);
    this.subshell?.release();
    this.twin.close();
    for (const display of this.displays) display.retire();
  };

  private get isWatched(): boolean {
    return !this.isPaused && !document.hidden && [...this.displays].some((each) => each.isVisible);
  }

  private async open(): Promise<void> {
    await this.subshell?.open(this.model.get("subshell"));
    this.isOpen = !this.ended.signal.aborted;
    this.ask();
  }

  private readonly onConnection = (_: unknown, status: string): void => {
    if (status === "connected") void this.open();
  };

  private readonly onKernelStatus = (_: unknown, status: string): void => {
    if (["restarting", "autorestarting", "terminating", "dead"].includes(status)) this.close();
  };

  private receive(message: FromKernel, [columns]: DataView[]): void {
    if (message.type === "notice") {
      for (const display of this.displays) display.notify(message.text);
      return;
    }
    this.twin.latest = message.twin;
    if (message.type !== "update") return;
    if (!this.isWatched && message.clears === this.shown?.[0].clears) return;
    this.shown = [message, columns];
    for (const display of this.displays) display.show(...this.shown);
    this.ask();
  }
}
