/** Reads the line counts that a profile's output carries in its metadata. */

export interface LineCount {
  line: number;
  /** The line as it was when it ran. */
  text: string;
  executions: number;
  bytes: number;
  /** The share of lanes that were active, if the device can tell. */
  lanes: number | null;
}

export interface CellCounts {
  /** The cell's execution count. */
  count: number;
  lines: [LineCount, ...LineCount[]];
  /** The executions of the profile's hottest line, in whichever cell. */
  most: number;
}

const CELL = /^In\[(\d+)\]$/;

function isAmount(value: unknown): value is number {
  return typeof value === "number" && Number.isFinite(value) && value >= 0;
}

/** A notebook's file may hold anything, so what is not understood is left out. */
export function countsIn(entries: unknown[]): CellCounts[] {
  const cells = new Map<number, Map<number, LineCount>>();
  let most = 0;
  for (const entry of entries) {
    const { cell, line, text, executions, bytes, lanes } = Object(entry) as Record<string, unknown>;
    if (typeof cell !== "string" || typeof text !== "string" || !isAmount(executions)) continue;
    if (!isAmount(line) || !Number.isInteger(line) || line < 1) continue;
    most = Math.max(most, executions);
    const count = Number(CELL.exec(cell)?.[1]);
    if (Number.isNaN(count)) continue; // A line of a file.
    const lines = cells.get(count) ?? new Map<number, LineCount>();
    cells.set(count, lines);
    lines.set(line, {
      line,
      text,
      executions,
      bytes: isAmount(bytes) ? bytes : 0,
      lanes: isAmount(lanes) ? Math.min(lanes, 1) : null,
    });
  }
  return [...cells].map(([count, lines]) => ({
    count,
    lines: [...lines.values()] as CellCounts["lines"],
    most,
  }));
}
