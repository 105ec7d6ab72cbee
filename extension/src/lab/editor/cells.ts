/** Finds the editor that shows what the kernel calls `Cell In[n]`, to decorate its lines. */

import { type Extension, StateEffect, type StateField } from "@codemirror/state";
import type { EditorView } from "@codemirror/view";
import { type Cell, CodeCell } from "@jupyterlab/cells";
import { CodeMirrorEditor } from "@jupyterlab/codemirror";
import type { Notebook } from "@jupyterlab/notebook";

/** A line of code as the kernel saw it. */
export interface CellLine {
  count: number;
  /** From 1. */
  line: number;
}

export function textOfLine(cell: Cell, line: number): string | undefined {
  return cell.model.sharedModel.getSource().split(/\r\n?|\n/)[line - 1];
}

/**
 * The cell that ran with this count and has not been edited since. Counts start again after a
 * restart, so `fits` must also accept the line's text, and `preferred` settles a tie.
 */
export function findCell(
  notebook: Notebook,
  { count, line }: CellLine,
  fits: (text: string) => boolean,
  preferred?: Cell,
): CodeCell | undefined {
  const cells = notebook.widgets.filter((cell): cell is CodeCell => {
    if (!(cell instanceof CodeCell) || cell.model.executionCount !== count) return false;
    const text = textOfLine(cell, line);
    return !cell.model.isDirty && text !== undefined && fits(text);
  });
  return cells.find((cell) => cell === preferred) ?? cells[0];
}

export function viewOf(cell: Cell): EditorView | undefined {
  const editor = cell.isDisposed ? null : cell.editor;
  return editor instanceof CodeMirrorEditor ? editor.editor : undefined;
}

/**
 * The cell's editor, with `field` and `extras` in it. A cell far out of sight has no editor until
 * it is first drawn; if its text changes meanwhile, there is nothing to decorate.
 */
export async function viewWith<Value>(
  cell: Cell,
  field: StateField<Value>,
  extras: Extension = [],
): Promise<EditorView | undefined> {
  const text = cell.model.sharedModel.getSource();
  await cell.ready;
  const view = viewOf(cell);
  if (!view || cell.model.sharedModel.getSource() !== text) return undefined;
  if (view.state.field(field, false) === undefined) {
    view.dispatch({ effects: StateEffect.appendConfig.of([field, extras]) });
  }
  return view;
}
