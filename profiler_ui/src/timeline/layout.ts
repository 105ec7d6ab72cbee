/** Where lanes and rows lie on the canvas. Lengths are CSS pixels. */

import type { Spans } from "./spans";

export const AXIS = 24;
export const TITLE = 21;
const ROW = 21;
const THIN_ROW = 15;
const MOST_FULL_ROWS = 20;
const LANE_GAP = 5;
/** From the rule between two ranks to the row below it. */
export const GROUP_MARGIN = 3;

/** A lane lies under its title. With ranks the titles stand beside the lanes, so that more fit. */
export class Layout {
  readonly isGrouped: boolean;
  readonly row: number;
  readonly bar: number;
  readonly tops: number[];
  readonly height: number;

  constructor({ rows, lanes }: Spans) {
    this.isGrouped = lanes.some(({ group }) => group);
    this.row = this.isGrouped && rows.length > MOST_FULL_ROWS ? THIN_ROW : ROW;
    this.bar = this.row - 2;
    let groups = 0;
    this.tops = rows.map(({ lane }, number) => {
      if (!this.isGrouped) return AXIS + (lane + 1) * TITLE + lane * LANE_GAP + number * ROW;
      if (lanes[lane]!.group !== lanes[rows[number - 1]?.lane ?? -1]?.group) groups++;
      return AXIS + groups * (GROUP_MARGIN + 1) + number * this.row;
    });
    this.height = rows.length ? this.tops.at(-1)! + this.row + LANE_GAP : 0;
  }
}
