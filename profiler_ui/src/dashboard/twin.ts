/** Writes the latest figures into the static twin, which Python cannot reach after a reload. */

import type { Twin } from "./protocol";

/** The little that is needed of JupyterLab's notebook. Other front ends offer none. */
interface Context {
  isDisposed: boolean;
  saveState?: Record<"connect" | "disconnect", (slot: (_: unknown, state: string) => void) => void>;
  model: { cells: Iterable<{ outputs?: Outputs }> };
}

interface Outputs {
  length: number;
  get(index: number): { metadata: { kernelbook?: { still?: string } }; toJSON(): object };
  set(index: number, output: object): void;
}

export class TwinKeeper {
  /** Not yet in the notebook. */
  latest: Twin | undefined;
  private readonly context: Context | undefined;

  constructor(
    widgetManager: unknown,
    private readonly key: string,
  ) {
    const context = (widgetManager as { context?: Context } | undefined)?.context;
    this.context = context?.saveState ? context : undefined;
    this.context?.saveState?.connect(this.onSave);
  }

  close(): void {
    this.context?.saveState?.disconnect(this.onSave);
    this.write();
  }

  private readonly onSave = (_: unknown, state: string): void => {
    if (state === "started") this.write();
  };

  private write(): void {
    const { context, latest } = this;
    if (!latest || !context || context.isDisposed) return;
    this.latest = undefined;
    for (const { outputs } of context.model.cells) {
      for (let index = 0; outputs && index < outputs.length; index++) {
        const output = outputs.get(index);
        if (output.metadata.kernelbook?.still !== this.key) continue;
        outputs.set(index, { ...output.toJSON(), data: latest });
      }
    }
  }
}
