/** The events of a profile, as `kernelbook/profiler/_spans.py` packs them. Times are in µs. */

/** What many spans have in common. */
export interface Label {
  name: string;
  kind: string;
  clock: string;
  grid: number[];
  cell: string;
  line: number;
  kernel: number;
  reason: string;
  colour: string;
}

export interface Header {
  begin: number;
  end: number;
  lanes: { title: string; rows: number[]; group?: string }[];
  labels: [string, string, string, number[], string, number, number, string, string][];
}

/** The spans from `first` up to `last`, which is not one of them, in order of time. */
export interface Row {
  lane: number;
  first: number;
  last: number;
}

export class Spans {
  readonly begin: number;
  readonly end: number;
  /** In a profile with ranks, a lane's group is its process. */
  readonly lanes: { title: string; group: string }[];
  readonly rows: Row[] = [];
  readonly labels: Label[];
  readonly length: number;
  readonly start: Float64Array;
  readonly duration: Float64Array;
  readonly bytes: Float64Array;
  readonly label: Uint32Array;
  /** The latest end so far in a row. It only grows, even where spans overlap. */
  private readonly reach: Float64Array;

  constructor(header: Header, columns: ArrayBufferView = new Uint8Array()) {
    [this.begin, this.end] = [header.begin, header.end];
    this.lanes = header.lanes.map(({ title, group = "" }) => ({ title, group }));
    this.labels = header.labels.map(([name, kind, clock, grid, cell, line, kernel, reason, colour]) => {
      return { name, kind, clock, grid, cell, line, kernel, reason, colour };
    });
    let length = 0;
    header.lanes.forEach(({ rows }, lane) => {
      for (const size of rows) this.rows.push({ lane, first: length, last: (length += size) });
    });
    this.length = length;
    // A copy, as a message's buffer need not be aligned.
    const { buffer } = new Uint8Array(columns.buffer, columns.byteOffset, columns.byteLength).slice();
    this.start = new Float64Array(buffer, 0, length);
    this.duration = new Float64Array(buffer, 8 * length, length);
    this.bytes = new Float64Array(buffer, 16 * length, length);
    this.label = new Uint32Array(buffer, 24 * length, length);
    this.reach = new Float64Array(length);
    for (const { first, last } of this.rows) {
      let reach = -Infinity;
      for (let span = first; span < last; span++) {
        this.reach[span] = reach = Math.max(reach, this.endOf(span));
      }
    }
  }

  endOf(span: number): number {
    return this.start[span]! + this.duration[span]!;
  }

  labelOf(span: number): Label {
    return this.labels[this.label[span]!]!;
  }

  rowOf(span: number): number {
    return this.rows.findIndex(({ last }) => span < last);
  }

  /** The first of a row that has not ended before `time`, or the row's `last`. */
  firstFrom({ first, last }: Row, time: number): number {
    while (first < last) {
      const middle = (first + last) >>> 1;
      if (this.reach[middle]! < time) first = middle + 1;
      else last = middle;
    }
    return first;
  }

  nearest(row: Row, time: number): number {
    const after = Math.min(this.firstFrom(row, time), row.last - 1);
    const before = Math.max(after - 1, row.first);
    return this.distance(before, time) < this.distance(after, time) ? before : after;
  }

  distance(span: number, time: number): number {
    return Math.max(this.start[span]! - time, time - this.endOf(span), 0);
  }
}
