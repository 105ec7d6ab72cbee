/** Takes errors from failed cells and from live views to the lines that they name. */

import { type Cell, CodeCell } from "@jupyterlab/cells";
import { type INotebookTracker, type Notebook, NotebookActions } from "@jupyterlab/notebook";

import { findCell, textOfLine, viewOf, viewWith } from "./cells";
import { type Excerpt, excerptsIn, spanIn, summaryOf } from "./excerpts";
import { addMark, marksField, removeMarks } from "./marks";

/** It bubbles from a live view, with the detail `{message: string | null}`. */
const LIVE_ERROR = "kernelbook:error";

/** One error, shown in the output of `origin`, and the marks that it has made. */
class Report {
  private unplaced: Excerpt[];
  private readonly marked = new Set<Cell>();

  constructor(
    private readonly notebook: Notebook,
    private readonly origin: Cell,
    private readonly message: string,
  ) {
    this.unplaced = excerptsIn(message);
    this.place();
  }

  place(): void {
    this.unplaced = this.unplaced.filter((excerpt) => {
      const fits = (text: string) => spanIn(text, excerpt) !== undefined;
      const cell = findCell(this.notebook, excerpt, fits, this.origin);
      if (cell) void this.mark(cell, excerpt);
      return !cell;
    });
  }

  private async mark(cell: Cell, excerpt: Excerpt): Promise<void> {
    this.marked.add(cell);
    const view = await viewWith(cell, marksField);
    const span = view && spanIn(textOfLine(cell, excerpt.line) ?? "", excerpt);
    if (span && this.marked.has(cell)) {
      const mark = { owner: this, line: excerpt.line, span, message: summaryOf(this.message) };
      view.dispatch({ effects: addMark.of(mark) });
    }
  }

  withdraw(): void {
    for (const cell of this.marked) viewOf(cell)?.dispatch({ effects: removeMarks.of(this) });
    this.marked.clear();
  }
}

/** By the cell that shows them, then by their source: that cell, or a view in its output. */
const reports = new WeakMap<Cell, Map<object, Report>>();

function withdrawAll(cell: Cell): void {
  reports.get(cell)?.forEach((each) => each.withdraw());
  reports.get(cell)?.clear();
}

function report(notebook: Notebook, cell: CodeCell, source: object, message: unknown): void {
  let ofCell = reports.get(cell);
  ofCell?.get(source)?.withdraw();
  ofCell?.delete(source);
  if (typeof message !== "string") return;
  if (!ofCell) {
    reports.set(cell, (ofCell = new Map<object, Report>()));
    cell.disposed.connect(() => withdrawAll(cell));
    cell.model.outputs.changed.connect((outputs) => outputs.length || withdrawAll(cell));
  }
  ofCell.set(source, new Report(notebook, cell, message));
}

export function markErrors(notebooks: INotebookTracker): void {
  NotebookActions.executionScheduled.connect((_, { cell }) => {
    withdrawAll(cell);
    const view = viewOf(cell);
    if (view?.state.field(marksField, false)?.length) {
      view.dispatch({ effects: removeMarks.of(null) });
    }
  });

  NotebookActions.executed.connect((_, { notebook, cell }) => {
    if (!(cell instanceof CodeCell) || cell.isDisposed) return;
    // A view may have named this cell while it was running, and so had no count yet.
    for (const origin of notebook.widgets) reports.get(origin)?.forEach((each) => each.place());
    const { outputs } = cell.model;
    for (let n = 0; n < outputs.length; n++) {
      const output = outputs.get(n);
      if (output.type === "error") report(notebook, cell, cell, output.toJSON().evalue);
    }
  });

  document.addEventListener(LIVE_ERROR, (event) => {
    const { target, detail } = event as CustomEvent<{ message?: unknown } | null>;
    if (!(target instanceof Element)) return;
    const notebook = notebooks.find((panel) => panel.node.contains(target))?.content;
    const cell = notebook?.widgets.find((each) => each.node.contains(target));
    if (notebook && cell instanceof CodeCell) report(notebook, cell, target, detail?.message);
  });
}
