/** A widget's line to its kernel: by a subshell if there is one, else by the widget's own comm. */

import type { AnyModel } from "@anywidget/types";
import type { Kernel } from "@jupyterlab/services";

import { reviveIfDeaf } from "./revival";
import { Subshell } from "./subshell";

const ENDINGS: Kernel.Status[] = ["restarting", "autorestarting", "terminating", "dead"];
/** A kernel is also busy for a moment with each message. */
const LONG_BUSY_MS = 500;

export class Line {
  private readonly kernel: Kernel.IKernelConnection | undefined;
  private readonly subshell: Subshell | undefined;
  private isClosed = false;
  private isBySubshell = false;
  private statusSince = performance.now();

  /** `onOpen` is also called after a lost connection, and `onEnd` when the kernel has gone. */
  constructor(
    private readonly model: Pick<AnyModel<{ subshell: string }>, "get" | "send" | "widget_manager">,
    id: string,
    private readonly onOpen: () => void,
    private readonly onEnd: () => void,
  ) {
    const manager = model.widget_manager as { kernel?: Kernel.IKernelConnection | null } | undefined;
    this.kernel = manager?.kernel?.connectionStatusChanged ? manager.kernel : undefined;
    this.subshell = this.kernel && new Subshell(this.kernel);
    this.kernel?.connectionStatusChanged.connect(this.onConnection);
    this.kernel?.statusChanged.connect(this.onStatus);
    this.kernel?.disposed.connect(onEnd);
    void this.open();
    void reviveIfDeaf(model, id, () => void this.open());
  }

  /** Whether messages are waiting for a running cell. */
  get isHeldUp(): boolean {
    const isLong = performance.now() - this.statusSince > LONG_BUSY_MS;
    return !this.isBySubshell && this.kernel?.status === "busy" && isLong;
  }

  async open(): Promise<void> {
    await this.subshell?.open(this.model.get("subshell"));
    if (!this.isClosed) this.onOpen();
  }

  send(message: object): void {
    this.isBySubshell = this.subshell?.send(message) ?? false;
    if (!this.isBySubshell && !this.kernel?.isDisposed) this.model.send(message);
  }

  /** A `farewell` goes only by the subshell, as the widget's comm may have closed. */
  close(farewell?: object): void {
    this.isClosed = true;
    this.kernel?.connectionStatusChanged.disconnect(this.onConnection);
    this.kernel?.statusChanged.disconnect(this.onStatus);
    this.kernel?.disposed.disconnect(this.onEnd);
    if (farewell) this.subshell?.send(farewell);
    this.subshell?.release();
  }

  private readonly onConnection = (_: unknown, status: Kernel.ConnectionStatus): void => {
    if (status === "connected") void this.open();
  };

  private readonly onStatus = (_: unknown, status: Kernel.Status): void => {
    this.statusSince = performance.now();
    if (ENDINGS.includes(status)) this.onEnd();
  };
}
