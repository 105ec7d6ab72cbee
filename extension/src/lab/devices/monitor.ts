/** Follows the active notebook, and asks its kernel only for what is on the screen. */

import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { KernelLink, type Part } from "./link";

export class Monitor {
  readonly changed = new Signal<this, void>(this);
  private readonly links = new WeakMap<NotebookPanel, KernelLink>();
  private readonly watchers = new Map<object, Part[]>();

  constructor(private readonly notebooks: INotebookTracker) {
    notebooks.currentChanged.connect(() => {
      void this.link?.refresh();
      this.changed.emit();
    });
  }

  get link(): KernelLink | undefined {
    const panel = this.notebooks.currentWidget;
    return panel ? (this.links.get(panel) ?? this.connect(panel)) : undefined;
  }

  /** Why there is nothing to show, when there is nothing. */
  get excuse(): string {
    const { link } = this;
    if (!link) return "Open a notebook to see its devices.";
    if (!link.hasKernel) return "This notebook has no kernel.";
    if (link.status === null) return "Run `%load_ext kernelbook` to see this notebook's devices.";
    return "Waiting for the kernel…";
  }

  /** Keeps these parts up to date for a watcher, in place of those that it named before. */
  watch(watcher: object, parts: Part[]): void {
    this.watchers.set(watcher, parts);
    if (parts.length) void this.link?.refresh();
  }

  private connect(panel: NotebookPanel): KernelLink {
    const isActive = () => panel === this.notebooks.currentWidget;
    const wanted = () => (isActive() ? [...new Set([...this.watchers.values()].flat())] : []);
    const link = new KernelLink(panel.sessionContext, wanted);
    link.changed.connect(() => isActive() && this.changed.emit());
    panel.disposed.connect(() => Signal.clearData(link));
    this.links.set(panel, link);
    return link;
  }
}
