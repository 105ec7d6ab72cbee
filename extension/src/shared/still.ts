/** The output that `_static_twin.py` puts under a widget, to stand in for it in a saved notebook. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";

export function stillSelector(key: string): string {
  return `.kb-still-${CSS.escape(key)}`;
}

/** The style sheet that hides it. */
export function stillHidden(key: string): string {
  const still = stillSelector(key);
  return `${still}, .jp-OutputArea-child:has(> * > ${still}) {display: none}`;
}

export type Bundle = Record<string, string | string[]>;

/**
 * Brings it up to date when JupyterLab saves, and at the end.
 *
 * Python's updates of that output cost traffic, and no longer arrive after a reload.
 */
export class StillKeeper<Content> {
  private readonly context: NotebookPanel["context"] | undefined;
  private written: Content | undefined;

  constructor(
    widgetManager: unknown,
    private readonly key: string,
    private readonly latest: () => Content | undefined,
    private readonly bundle: (content: Content, old: Bundle) => Bundle,
  ) {
    const context = (widgetManager as { context?: NotebookPanel["context"] } | undefined)?.context;
    this.context = context?.saveState ? context : undefined;
    this.context?.saveState.connect(this.onSave);
  }

  /** Front ends other than JupyterLab and Notebook give no access to the outputs. */
  get isAble(): boolean {
    return this.context !== undefined;
  }

  close(): void {
    this.context?.saveState.disconnect(this.onSave);
    this.write();
  }

  private readonly onSave = (_: unknown, state: string): void => {
    if (state === "started") this.write();
  };

  private write(): void {
    const content = this.latest();
    if (!content || content === this.written || !this.context || this.context.isDisposed) return;
    this.written = content;
    for (const cell of this.context.model.cells) {
      if (cell.type !== "code") continue;
      const { outputs } = cell as ICodeCellModel;
      for (let index = 0; index < outputs.length; index++) {
        const output = outputs.get(index);
        const mark = output.metadata.kernelbook as { still?: string } | undefined;
        if (mark?.still !== this.key) continue;
        const data = this.bundle(content, output.data as Bundle);
        outputs.set(index, { ...output.toJSON(), data });
      }
    }
  }
}
