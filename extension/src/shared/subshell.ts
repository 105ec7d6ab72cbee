/**
 * A line to the kernel that stays open while a cell runs. Python's end is `_viewer_inbox.py`.
 *
 * It needs JupyterLab's kernel connection and a kernel with subshells, but not our extension.
 */

import type { Kernel, KernelMessage } from "@jupyterlab/services";

import { randomId } from "../viewer/protocol";

const COMM_ID = "kernelbook-viewer";
/** Long enough for the view of a re-run cell to take the subshell over. */
const LINGER_MS = 3000;
/** For the last message to be read, as none is answered. */
const RELEASE_MS = 500;

interface Shared {
  users: number;
  /** Opening and deleting wait for each other through this. It gives the subshell's id. */
  latest: Promise<string | undefined>;
  timer?: number;
}

/** Global, because anywidget evaluates this module anew for each view. */
function sharedBy(kernel: Kernel.IKernelConnection): Shared {
  const scope = globalThis as { kernelbookSubshells?: WeakMap<object, Shared> };
  const all = (scope.kernelbookSubshells ??= new WeakMap<object, Shared>());
  const shared = all.get(kernel) ?? { users: 0, latest: Promise.resolve(undefined) };
  all.set(kernel, shared);
  return shared;
}

export class Subshell {
  private readonly shared: Shared;
  private id: string | undefined;

  constructor(private readonly kernel: Kernel.IKernelConnection) {
    this.shared = sharedBy(kernel);
    this.shared.users += 1;
    clearTimeout(this.shared.timer);
  }

  /** `advertised` is the subshell that another page, or this one before a reload, has made. */
  async open(advertised: string): Promise<void> {
    const { kernel, shared } = this;
    shared.latest = shared.latest
      .then(async (ours) => {
        await kernel.info;
        if (!kernel.supportsSubshells) return undefined;
        const existing = (await kernel.requestListSubshell({}).done).content.subshell_id;
        const known = [ours, advertised].find((id) => id && existing.includes(id));
        return known ?? (await kernel.requestCreateSubshell({}).done).content.subshell_id;
      })
      .catch((error: unknown) => {
        console.warn("kernelbook: no subshell, so views will wait for running cells.", error);
        return undefined;
      });
    this.id = await shared.latest;
  }

  /** Whether it could be sent. */
  send(data: object): boolean {
    return this.id !== undefined && this.post(this.id, data);
  }

  release(): void {
    const { kernel, shared } = this;
    if (--shared.users > 0) return;
    shared.timer = window.setTimeout(() => {
      shared.latest = shared.latest
        .then(async (id) => {
          if (id === undefined || kernel.isDisposed) return undefined;
          // A restart, or another page, may have ended it.
          if (!(await kernel.requestListSubshell({}).done).content.subshell_id.includes(id)) return;
          this.post(id, { release: true });
          await new Promise((resolve) => setTimeout(resolve, RELEASE_MS));
          await kernel.requestDeleteSubshell({ subshell_id: id }).done;
          return undefined;
        })
        .catch(() => undefined); // The kernel has gone, and its subshells with it.
    }, LINGER_MS);
  }

  private post(id: string, data: object): boolean {
    const { kernel } = this;
    if (kernel.isDisposed || kernel.status === "dead") return false;
    const message: KernelMessage.ICommMsgMsg<"shell"> = {
      channel: "shell",
      header: {
        date: new Date().toISOString(),
        msg_id: randomId(),
        msg_type: "comm_msg",
        session: kernel.clientId,
        subshell_id: id,
        username: kernel.username,
        version: "5.4",
      },
      parent_header: {},
      metadata: {},
      content: { comm_id: COMM_ID, data: { ...data } },
    };
    kernel.sendShellMessage(message).dispose(); // No status will come to finish it.
    return true;
  }
}
