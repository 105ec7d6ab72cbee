/** A profile, as `kernelbook/profiler/_report.py` packs it. */

import { type Header, type Label, Spans } from "../timeline/spans";

type Three<Each> = [runs: Each, bytes: Each, lanes: Each];

interface Packed {
  spans: Header;
  sources: [cell: string, lines: string[]][];
  kernels: [name: string, cell: string, first: number, last: number][];
  heat: [cell: string, line: number, Three<string>, exact: [number, number], Three<number>][];
  aboutCounts: string;
  headings: string[];
  summary: [colour: string, cells: string[]][];
  advice: [finding: string, fix: string, cell: string, line: number][];
  notes: string[];
  /** The headings, and a row for each. */
  ranks?: string[][];
}

export interface Definition {
  name: string;
  cell: string;
  first: number;
  last: number;
}

export class Report {
  readonly packed: Packed;
  readonly spans: Spans;
  readonly sources: Map<string, string[]>;
  private readonly kernels: Definition[];

  constructor(header: ArrayBufferView, columns: ArrayBufferView) {
    this.packed = JSON.parse(new TextDecoder().decode(header)) as Packed;
    this.spans = new Spans(this.packed.spans, columns);
    this.sources = new Map(this.packed.sources);
    this.kernels = this.packed.kernels.map(([name, cell, first, last]) => ({ name, cell, first, last }));
  }

  definitionOf({ kernel }: Label): Definition | undefined {
    return this.kernels[kernel];
  }

  /** A line has the spans that it called, and the launches of a kernel that it is part of. */
  belongsTo(label: Label, cell: string, line: number): boolean {
    if (label.cell === cell && label.line === line) return true;
    const kernel = this.definitionOf(label);
    return kernel?.cell === cell && kernel.first <= line && line <= kernel.last;
  }
}
