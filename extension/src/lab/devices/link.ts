/**
 * Talks to kernelbook/notebook/_lab.py in one notebook's kernel, and runs no code there.
 *
 * A kernel that has loaded kernelbook lists a comm, on which every page may send. The messages are
 * made here because JupyterLab gives each of its own comm objects a subshell, which a reload leaks.
 */

import type { ISessionContext } from "@jupyterlab/apputils";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

const COMM = "kernelbook.lab";

export interface DeviceId {
  backend: string;
  number: number;
}

export interface Device extends DeviceId {
  name: string;
  kind: string;
}

export interface LiveArray {
  names: string[];
  shape: string;
  dtype: string;
  size: string;
}

export interface Memory {
  device: Device;
  arrays: number;
  size: string;
  capacity: { free: string; total: string; used: number } | null;
  largest: LiveArray[];
}

export interface Status {
  /** It has no device until the kernel has had to look for one, or if there is a problem. */
  default: { label: string; device?: Device; problem?: string };
  devices?: { present: Device[]; missing: { backend: string; why: string }[] };
  memory?: Memory[];
  /** Why the last request was refused. */
  error?: string | null;
}

export type Part = "default" | "devices" | "memory";

export function isSame(one: DeviceId, other: DeviceId | undefined): boolean {
  return one.backend === other?.backend && one.number === other.number;
}

export class KernelLink {
  readonly changed = new Signal<this, void>(this);
  /** Null if the kernel has not loaded kernelbook, and undefined until it has said. */
  status: Status | null | undefined;
  /** A choice that waits for its turn behind running cells. */
  pending: DeviceId | undefined;
  /** Stands for the one request under way; `again` notes that another is due after it. */
  private asking: { again: boolean } | null = null;

  constructor(
    private readonly session: ISessionContext,
    private readonly wanted: () => Part[],
  ) {
    session.iopubMessage.connect((_, message) => this.receive(message), this);
    session.kernelChanged.connect(() => {
      this.forget();
      void this.refresh();
    }, this);
    session.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.forget();
    }, this);
    session.connectionStatusChanged.connect((_, status) => {
      if (status !== "connected") return;
      this.asking = null; // Its answer may have been lost with the connection.
      void this.refresh();
    }, this);
  }

  get hasKernel(): boolean {
    return this.kernel !== undefined;
  }

  private get kernel(): Kernel.IKernelConnection | undefined {
    const kernel = this.session.session?.kernel;
    return kernel && kernel.status !== "dead" ? kernel : undefined;
  }

  async refresh(): Promise<void> {
    const { kernel } = this;
    if (kernel?.connectionStatus !== "connected" || !this.wanted().length) return;
    if (this.asking) {
      this.asking.again = true;
      return;
    }
    const asking = (this.asking = { again: false });
    try {
      const isLoaded = Boolean(this.status) || (await listsComm(kernel));
      if (this.asking !== asking) return;
      if (isLoaded) await send(kernel, { report: this.wanted() });
      else this.update(null);
    } catch {
      // The kernel restarted or ended, which has its own signal.
    }
    if (this.asking !== asking) return;
    this.asking = null;
    if (asking.again) await this.refresh();
  }

  async use({ backend, number }: DeviceId): Promise<void> {
    if (!this.kernel || !this.status) return;
    const choice = (this.pending = { backend, number });
    this.changed.emit();
    await send(this.kernel, { use: choice, report: ["default"] }).catch(() => undefined);
    if (this.pending !== choice) return;
    this.pending = undefined;
    this.changed.emit();
  }

  private receive(message: KernelMessage.IMessage): void {
    if (KernelMessage.isCommMsgMsg(message) && message.content.comm_id === COMM) {
      this.update({ ...this.status, ...(message.content.data as unknown as Status) });
    } else if (KernelMessage.isCommCloseMsg(message) && message.content.comm_id === COMM) {
      this.update(null);
    } else if (KernelMessage.isStatusMsg(message) && message.content.execution_state === "idle") {
      const { msg_type } = message.parent_header as Partial<KernelMessage.IHeader>;
      if (msg_type === "execute_request") void this.refresh();
    }
  }

  private forget(): void {
    this.asking = null;
    this.pending = undefined;
    this.update(undefined);
  }

  private update(status: Status | null | undefined): void {
    this.status = status;
    this.changed.emit();
  }
}

async function listsComm(kernel: Kernel.IKernelConnection): Promise<boolean> {
  const { content } = await kernel.requestCommInfo({ target_name: COMM });
  return content.status === "ok" && COMM in content.comms;
}

async function send(
  kernel: Kernel.IKernelConnection,
  data: { report: Part[]; use?: { backend: string; number: number } },
): Promise<void> {
  const message = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
    msgType: "comm_msg",
    channel: "shell",
    session: kernel.clientId,
    username: kernel.username,
    content: { comm_id: COMM, data },
  });
  await kernel.sendShellMessage(message, false).done;
}
