/** Draws the axis, the lanes and their spans. Lengths are CSS pixels. */

import { moment } from "../format";
import { AXIS, GROUP_MARGIN, type Layout, TITLE } from "./layout";
import type { Range } from "./range";
import type { Label, Row, Spans } from "./spans";

/** A narrower span is not drawn by itself: it adds to the pixel that it starts in. */
const NARROWEST = 2;
const CLEARING = 4;
const SHADES = 4;
const DIMMED = 0.2;
const INK = "#14181d";

export interface Marks {
  /** For each label, 1 if it is highlighted. */
  lit?: Uint8Array;
  selected?: number;
  hovered?: number;
  /** The shares of the width between which the user is dragging. */
  band?: [number, number];
}

/** These kinds are named after a kernel or an array, so the name alone would mislead. */
function captionOf({ name, kind }: Label): string {
  return ["compile", "counting", "upload"].includes(kind) ? `${kind} ${name}` : name;
}

/** One pixel with none near it, which would be too faint to find and too thin to point at. */
function isAlone(owner: Int32Array, from: number, to: number): boolean {
  if (to - from > 1) return false;
  const around = owner.subarray(Math.max(from - CLEARING, 0), to + CLEARING);
  return around.filter((label) => label >= 0).length === 1;
}

export class Painter {
  private readonly scale: number;
  private readonly text: string;

  constructor(
    private readonly pen: CanvasRenderingContext2D,
    private readonly width: number,
    private readonly spans: Spans,
    private readonly layout: Layout,
    private readonly range: Range,
    private readonly marks: Marks,
  ) {
    const style = getComputedStyle(pen.canvas);
    this.scale = width / range.length;
    this.text = style.color;
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
  }

  paint(): void {
    const { pen, spans, layout, marks, width } = this;
    const { height } = layout;
    pen.clearRect(0, 0, width, height);
    this.paintAxis(height);
    spans.rows.forEach((row, number) => {
      const [top, above] = [layout.tops[number]!, spans.rows[number - 1]?.lane ?? -1];
      const { group, title } = spans.lanes[row.lane]!;
      if (layout.isGrouped) {
        if (group !== spans.lanes[above]?.group) this.fill(this.text, 0.14, 0, top - GROUP_MARGIN, width, 1);
      } else if (row.lane !== above) {
        this.fill(this.text, 0.14, 0, top - TITLE, width, 1);
        pen.globalAlpha = 0.85;
        pen.fillText(title.slice(0, 200), 8, top - TITLE / 2 + 1);
      }
      this.paintRow(row, top);
    });
    this.outline(marks.hovered, 1);
    this.outline(marks.selected, 2);
    if (marks.band) {
      const [from, to] = marks.band;
      this.fill(this.text, 0.15, from * width, 0, (to - from) * width, height);
    }
  }

  private fill(colour: string, alpha: number, ...box: [number, number, number, number]): void {
    this.pen.fillStyle = colour;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(...box);
  }

  private x(time: number): number {
    return (time - this.range.from) * this.scale;
  }

  private paintAxis(height: number): void {
    const { pen, range, spans, width } = this;
    const least = (pen.measureText(moment(range.to, range.length / 20)).width + 28) / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((each) => each * power >= least) ?? 10);
    const first = Math.ceil(range.from / step);
    for (let tick = 0; tick <= range.length / step; tick++) {
      const time = (first + tick) * step;
      const [x, text] = [Math.round(this.x(time)), moment(time, step, range.to)];
      if (x > 0) this.fill(this.text, 0.08, x, 6, 1, height);
      pen.fillStyle = this.text;
      pen.globalAlpha = 0.7;
      if (x + 5 + pen.measureText(text).width < width) pen.fillText(text, x + 5, AXIS / 2 + 2);
    }
    if (range.isWhole) return;
    const whole = width / (spans.end - spans.begin);
    const thumb = Math.max(range.length * whole, 6);
    const left = Math.min((range.from - spans.begin) * whole, width - thumb);
    this.fill(this.text, 0.08, 0, 0, width, 3);
    this.fill(this.text, 0.55, left, 0, thumb, 3);
  }

  /** It draws at most about one rectangle for each pixel, however many spans there are. */
  private paintRow(row: Row, top: number): void {
    const { spans, scale, width } = this;
    const { start, duration, label } = spans;
    const { from, to } = this.range;
    const { lit } = this.marks;
    const pixels = Math.ceil(width) + 1;
    const [busy, weight] = [new Float32Array(pixels), new Float32Array(pixels)];
    const owner = new Int32Array(pixels).fill(-1);
    let covered = -Infinity;
    for (let span = spans.firstFrom(row, from); span < row.last && start[span]! <= to; span++) {
      const left = (start[span]! - from) * scale;
      const length = duration[span]! * scale;
      if (left + length < 0) continue;
      const isLit = lit?.[label[span]!] === 1;
      if (length < NARROWEST) {
        // A pixel takes the colour of its longest span, or of one that is highlighted.
        const pixel = Math.min(left | 0, pixels - 2);
        const claim = isLit ? NARROWEST + length : length;
        if (pixel < 0) continue;
        busy[pixel]! += length;
        if (claim >= weight[pixel]!) {
          weight[pixel] = claim;
          owner[pixel] = label[span]!;
        }
        if (length > 1 && owner[pixel + 1] === -1) {
          busy[pixel + 1] = length - 1;
          owner[pixel + 1] = label[span]!;
        }
      } else if (left + length >= covered + 1) {
        covered = left + length;
        this.paintSpan(span, Math.max(left, 0), Math.min(covered, width), top, !lit || isLit);
      }
    }
    this.paintPixels(owner, busy, top);
  }

  private paintSpan(span: number, left: number, right: number, top: number, isLit: boolean): void {
    const { pen } = this;
    const label = this.spans.labelOf(span);
    const length = right - left;
    this.fill(label.colour, isLit ? 1 : DIMMED, left, top, length > 4 ? length - 1 : length - 0.3, this.layout.bar);
    if (length < 26) return;
    const [name, room] = [captionOf(label), length - 9];
    let text = name.slice(0, Math.ceil(room / 3));
    for (let needs, keep = text.length; (needs = pen.measureText(text).width) > room && keep > 0; ) {
      keep = Math.min(keep - 1, Math.floor((keep * room) / needs));
      text = keep > 1 ? `${name.slice(0, keep)}…` : "";
    }
    pen.fillStyle = isLit ? INK : this.text;
    pen.globalAlpha = isLit ? 1 : 0.55;
    pen.fillText(text, left + 4, top + this.layout.bar / 2 + 0.5);
  }

  /** A pixel is paler where its spans fill less of its time. Equal neighbours are drawn as one. */
  private paintPixels(owner: Int32Array, busy: Float32Array, top: number): void {
    const { lit } = this.marks;
    let [since, colour, alpha] = [0, "", 0];
    for (let pixel = 0; pixel <= owner.length; pixel++) {
      const label = owner[pixel] ?? -1;
      let [nextColour, nextAlpha] = ["", 0];
      if (label >= 0) {
        const shade = Math.round(Math.min(busy[pixel]!, 1) * SHADES) / SHADES;
        nextColour = this.spans.labels[label]!.colour;
        nextAlpha = lit ? (lit[label] ? 1 : DIMMED) : 0.55 + 0.45 * shade;
      }
      if (nextColour === colour && nextAlpha === alpha) continue;
      if (alpha && isAlone(owner, since, pixel)) {
        this.fill(colour, lit ? alpha : 1, Math.min(since, this.width - NARROWEST), top, NARROWEST, this.layout.bar);
      } else if (alpha) this.fill(colour, alpha, since, top, pixel - since, this.layout.bar);
      [since, colour, alpha] = [pixel, nextColour, nextAlpha];
    }
  }

  private outline(span: number | undefined, thickness: number): void {
    if (span === undefined) return;
    const { pen, spans } = this;
    const left = Math.max(this.x(spans.start[span]!), -4);
    const right = Math.min(this.x(spans.endOf(span)), this.width + 4);
    if (right < left) return;
    pen.globalAlpha = 1;
    pen.strokeStyle = this.text;
    pen.lineWidth = thickness;
    // Around a thin span, not over it.
    const room = right - left < 3 * NARROWEST ? NARROWEST : 0;
    const top = this.layout.tops[spans.rowOf(span)]!;
    pen.strokeRect(left - room, top, Math.max(right - left - 1, 1) + 2 * room, this.layout.bar);
  }
}
