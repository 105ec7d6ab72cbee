/** What is said about one span: beside the pointer, and under the timeline once it is selected. */

import { element, holding } from "../dom";
import { bytes, duration, moment, place, speed } from "../format";
import type { Spans } from "./spans";

const LONGEST_NAME = 200;
const OFFSET = 14;

export function swatch(colour: string): HTMLElement {
  const made = element("span", "kb-swatch");
  made.style.background = colour;
  return made;
}

export function describe(spans: Spans, span: number): HTMLElement[] {
  const { name, kind, clock, grid, reason, colour } = spans.labelOf(span);
  const [us, size] = [spans.duration[span]!, spans.bytes[span]!];
  const start = moment(spans.start[span]!, Math.max(us / 10, 0.01));
  const least = kind === "launch" ? "at least " : "";
  const work = [
    grid.length > 0 && `grid ${grid.join(" × ")}`,
    size > 0 && least + bytes(size),
    size > 0 && us > 0 && speed(size, us),
    reason,
  ].filter(Boolean);
  const shown = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name;
  const { group } = spans.lanes[spans.rows[spans.rowOf(span)]!.lane]!;
  const parts = [
    holding("div", "", swatch(colour), holding("b", "", shown), group ? ` ${kind} · ${group}` : ` ${kind}`),
    holding("div", "", `${duration(us)} on the ${clock} clock, from ${start}`),
  ];
  return work.length ? [...parts, holding("div", "", work.join(" · "))] : parts;
}

/** A popover, as a notebook's output clips whatever else leaves it. */
export class Tooltip {
  readonly element = element("div", "kb-tooltip", { popover: "manual", role: "tooltip", hidden: "" });

  show(spans: Spans, span: number, { clientX, clientY }: MouseEvent): void {
    const tip = this.element;
    const { cell, line } = spans.labelOf(span);
    tip.replaceChildren(...describe(spans, span), holding("div", "", place(cell, line)));
    if (tip.hidden) {
      tip.hidden = false;
      tip.showPopover?.();
    }
    const fit = (at: number, size: number, room: number) =>
      `${Math.max(at + OFFSET + size > room ? at - OFFSET - size : at + OFFSET, 0)}px`;
    tip.style.left = fit(clientX, tip.offsetWidth, innerWidth);
    tip.style.top = fit(clientY, tip.offsetHeight, innerHeight);
  }

  hide(): void {
    if (this.element.hidden) return;
    this.element.hidden = true;
    this.element.hidePopover?.();
  }
}
