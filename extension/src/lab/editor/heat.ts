/** Keeps each cell's gutter in step with the profiles among a notebook's outputs. */

import { type Cell, CodeCell } from "@jupyterlab/cells";
import type { INotebookTracker, Notebook } from "@jupyterlab/notebook";

import { findCell, textOfLine, viewOf, viewWith } from "./cells";
import { type CellCounts, countsIn } from "./counts";
import { countsField, gutterSupport, showCounts } from "./gutter";

interface Profile {
  cells: CellCounts[];
  /** The refresh in which it was first seen. */
  arrival: number;
}

class Heat {
  /** By their list in the output's metadata. */
  private readonly profiles = new WeakMap<object, Profile>();
  private shown = new Map<Cell, CellCounts>();
  private refreshes = 0;
  private isScheduled = false;

  constructor(private readonly notebook: Notebook) {
    notebook.modelContentChanged.connect(this.schedule);
    this.schedule();
  }

  private readonly schedule = (): void => {
    if (this.isScheduled) return;
    this.isScheduled = true;
    requestAnimationFrame(() => {
      this.isScheduled = false;
      if (!this.notebook.isDisposed) this.refresh();
    });
  };

  private refresh(): void {
    this.refreshes += 1;
    const before = this.shown;
    this.shown = new Map();
    for (const [origin, { cells }] of this.oldestFirst()) {
      for (const counts of cells) {
        const cell = this.cellOf(counts, origin);
        if (cell) this.shown.set(cell, counts);
      }
    }
    for (const cell of before.keys()) {
      const view = viewOf(cell);
      if (view && !this.shown.has(cell)) showCounts(view, null);
    }
    for (const [cell, counts] of this.shown) {
      // A cell without an editor is already being waited for.
      if (viewOf(cell) || before.get(cell) !== counts) void this.show(cell, counts);
    }
  }

  private async show(cell: Cell, counts: CellCounts): Promise<void> {
    const view = await viewWith(cell, countsField, gutterSupport);
    if (view && this.shown.get(cell) === counts) showCounts(view, counts);
  }

  /** One changed line makes the counts of the others doubtful too. */
  private cellOf({ count, lines }: CellCounts, origin: Cell): Cell | undefined {
    const same = (now: string | undefined, then: string) => now?.trimEnd() === then.trimEnd();
    const [{ line, text }] = lines;
    const cell = findCell(this.notebook, { count, line }, (now) => same(now, text), origin);
    return cell && lines.every((each) => same(textOfLine(cell, each.line), each.text))
      ? cell
      : undefined;
  }

  /** With the cells that show them. In a reopened notebook, execution counts give the order. */
  private oldestFirst(): [CodeCell, Profile][] {
    const found: [CodeCell, Profile][] = [];
    for (const cell of this.notebook.widgets) {
      if (!(cell instanceof CodeCell) || cell.isDisposed) continue;
      const { outputs } = cell.model;
      for (let n = 0; n < outputs.length; n++) {
        const { lines } = Object(outputs.get(n).metadata.kernelbook) as { lines?: unknown };
        if (!Array.isArray(lines)) continue;
        const profile = this.profiles.get(lines) ?? {
          cells: countsIn(lines),
          arrival: this.refreshes,
        };
        this.profiles.set(lines, profile);
        found.push([cell, profile]);
      }
    }
    const count = (cell: CodeCell) => cell.model.executionCount ?? 0;
    return found.sort(([a, p], [b, q]) => p.arrival - q.arrival || count(a) - count(b));
  }
}

export function showLineHeat(notebooks: INotebookTracker): void {
  notebooks.forEach(({ content }) => new Heat(content));
  notebooks.widgetAdded.connect((_, { content }) => new Heat(content));
}
