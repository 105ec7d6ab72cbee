/** Lanes of spans on a canvas, which can be zoomed, panned, pointed at and selected. */

import "../theme.css";
import "./timeline.css";

import { button, element, holding, setText } from "../dom";
import { count, duration } from "../format";
import { describe, Tooltip } from "./details";
import { type Actions, listenToKeys, listenToPointer, ZOOM_STEP } from "./input";
import { Layout } from "./layout";
import { type Marks, Painter } from "./painter";
import { Range } from "./range";
import { type Label, Spans } from "./spans";
import { fillTitles } from "./titles";

const NEAR_PIXELS = 4;
const HINT = "Click a span. Drag to pan; pinch, Ctrl + scroll or drag on the axis to zoom.";
const KEYS = "Timeline. Arrows select a span, F zooms to it, W and S zoom, A and D pan, 0 shows all.";

export interface Options {
  /** The user selected a span, or none. */
  onSelect?: (label: Label | undefined) => void;
}

export class Timeline {
  readonly element = element("div", "kb-timeline kb-themed");
  private readonly canvas = element("canvas", "kb-lanes", {
    tabindex: "0",
    role: "application",
    "aria-label": KEYS,
  });
  private readonly titles = element("div", "kb-titles", { hidden: "" });
  private readonly extent = element("span", "kb-extent");
  private readonly details = element("div", "kb-details", { role: "status" });
  private readonly tooltip = new Tooltip();
  private readonly range = new Range(() => this.repaint());
  private readonly marks: Marks = {};
  private readonly resizing = new ResizeObserver(() => this.repaint());
  private readonly theming = new MutationObserver(() => this.repaint());
  private readonly scheme = matchMedia("(prefers-color-scheme: dark)");
  private readonly closed = new AbortController();
  private readonly buttons: Record<"out" | "in" | "all", HTMLButtonElement>;
  private readonly actions: Actions = {
    hover: (event) => this.hover(event),
    pick: (event) => this.select(event && this.spanAt(event)),
    step: (spans, rows) => this.step(spans, rows),
    zoom: (factor, event) => this.range.zoom(factor, event ? this.shareNear(event) : this.shareOfSelection()),
    zoomToSelection: () => this.zoomToSelection(),
    band: (shares) => {
      this.marks.band = shares;
      this.repaint();
    },
  };
  private spans = new Spans({ begin: 0, end: 1, lanes: [], labels: [] });
  private layout = new Layout(this.spans);
  private isLit: ((label: Label) => boolean | undefined) | undefined;
  private frame = 0;

  constructor(private readonly options: Options = {}) {
    const { canvas, range } = this;
    const { signal } = this.closed;
    const tool = (text: string, name: string, key: string, action: () => void) => {
      const made = button("kb-tool", text, action);
      [made.ariaLabel, made.title] = [name, `${name} (${key})`];
      return made;
    };
    this.buttons = {
      out: tool("−", "Zoom out", "S", () => this.actions.zoom(1 / ZOOM_STEP)),
      in: tool("+", "Zoom in", "W", () => this.actions.zoom(ZOOM_STEP)),
      all: tool("All", "Show all", "0", () => range.showAll()),
    };
    const bar = holding("div", "kb-heading", this.extent, ...Object.values(this.buttons));
    const scroller = holding("div", "kb-scroller", this.titles, canvas);
    this.element.append(bar, scroller, this.details, this.tooltip.element);
    listenToPointer(canvas, range, this.actions, signal);
    this.takeKeysFrom(this.element);
    this.resizing.observe(canvas);
    // JupyterLab and VS Code name their theme on the body, and a saved page follows the system.
    this.theming.observe(document.body, { attributes: true });
    this.scheme.addEventListener("change", () => this.repaint(), { signal });
    this.show(this.spans);
  }

  /** The keys then work wherever in `scope` the focus is, such as on a button that was clicked. */
  takeKeysFrom(scope: HTMLElement): void {
    listenToKeys(scope, this.range, this.actions, this.closed.signal);
  }

  /** The zoom stays, and so does the selection if its span is still there. */
  show(spans: Spans): void {
    const [old, { selected }] = [this.spans, this.marks];
    [this.spans, this.layout] = [spans, new Layout(spans)];
    fillTitles(this.titles, spans, this.layout);
    this.hover(undefined);
    if (selected !== undefined) {
      const isSame = (start: number, span: number) =>
        start === old.start[selected] && spans.labelOf(span).name === old.labelOf(selected).name;
      const same = spans.start.findIndex(isSame);
      this.marks.selected = same < 0 ? undefined : same;
    }
    this.canvas.style.height = `${this.layout.height}px`;
    for (const each of [this.canvas, ...Object.values(this.buttons)]) each.hidden = !spans.length;
    this.range.limit(spans.begin, spans.end);
    this.light();
  }

  /** Dims all other spans, drops the selection, and pans to the first if none is in view. */
  highlight(isLit?: (label: Label) => boolean | undefined): void {
    const { spans, range, marks } = this;
    [this.isLit, marks.selected] = [isLit, undefined];
    const lit = this.light();
    if (lit.length && !lit.some((span) => spans.endOf(span) >= range.from && spans.start[span]! <= range.to)) {
      range.reveal(spans.start[lit[0]!]!, spans.endOf(lit[0]!));
    }
  }

  close(): void {
    cancelAnimationFrame(this.frame);
    this.closed.abort();
    this.resizing.disconnect();
    this.theming.disconnect();
    this.element.remove();
  }

  /** Returns the highlighted spans. Where there would be none, nothing is dimmed. */
  private light(): number[] {
    const { spans, marks, isLit } = this;
    const flags = isLit && Uint8Array.from(spans.labels, (label) => Number(isLit(label) ?? false));
    const lit: number[] = [];
    if (flags) spans.label.forEach((label, span) => flags[label] && lit.push(span));
    marks.lit = lit.length ? flags : undefined;
    if (marks.selected !== undefined) {
      this.details.replaceChildren(...describe(spans, marks.selected));
    } else if (flags) {
      const amount = lit.length === 1 ? "1 span" : `${lit.length ? count(lit.length) : "No"} spans`;
      this.details.replaceChildren(holding("div", "", `${amount} highlighted`));
    } else {
      const text = spans.length ? HINT : "No compile, transfer, launch or span was recorded.";
      this.details.replaceChildren(holding("div", "kb-hint", text));
    }
    this.repaint();
    return lit;
  }

  private spanAt({ clientX, clientY }: MouseEvent): number | undefined {
    const { spans, range } = this;
    const { left, top, width } = this.canvas.getBoundingClientRect();
    const row = spans.rows.find((_, number) => {
      const below = clientY - top - this.layout.tops[number]!;
      return below >= 0 && below < this.layout.row;
    });
    if (!row) return undefined;
    const time = range.timeAt((clientX - left) / width);
    const span = spans.nearest(row, time);
    return spans.distance(span, time) <= (NEAR_PIXELS * range.length) / width ? span : undefined;
  }

  private hover(event: MouseEvent | undefined): void {
    const span = event && this.spanAt(event);
    if (event && span !== undefined) this.tooltip.show(this.spans, span, event);
    else this.tooltip.hide();
    if (span === this.marks.hovered) return;
    this.marks.hovered = span;
    this.canvas.classList.toggle("kb-pointing", span !== undefined);
    this.repaint();
  }

  private select(span: number | undefined): void {
    [this.marks.selected, this.isLit] = [span, undefined];
    this.light();
    this.options.onSelect?.(span === undefined ? undefined : this.spans.labelOf(span));
  }

  private step(along: number, across: number): void {
    const { spans, range } = this;
    let span = this.marks.selected;
    if (span === undefined) span = spans.nearest(spans.rows[0]!, range.from);
    else {
      const row = spans.rows[spans.rowOf(span) + across];
      if (!row) return;
      const time = Math.max(spans.start[span]!, range.from);
      span = across ? spans.nearest(row, time) : Math.min(Math.max(span + along, row.first), row.last - 1);
    }
    range.reveal(spans.start[span]!, spans.endOf(span));
    const scroller = this.canvas.parentElement!;
    scroller.scrollTop = this.layout.tops[spans.rowOf(span)]! - scroller.clientHeight / 2;
    this.select(span);
  }

  private zoomToSelection(): void {
    const { selected } = this.marks;
    if (selected === undefined) return this.range.showAll();
    const margin = Math.max(this.spans.duration[selected]! / 4, 0.5);
    this.range.show(this.spans.start[selected]! - margin, this.spans.endOf(selected) + margin);
  }

  /** A thin span is pointed at from a pixel or two away, which zooming would make into many. */
  private shareNear(event: MouseEvent): number {
    const { spans, range } = this;
    const { left, width } = this.canvas.getBoundingClientRect();
    const [span, pointed] = [this.spanAt(event), range.timeAt((event.clientX - left) / width)];
    const time = span === undefined ? pointed : Math.min(Math.max(pointed, spans.start[span]!), spans.endOf(span));
    return (time - range.from) / range.length;
  }

  private shareOfSelection(): number {
    const { spans, range, marks } = this;
    if (marks.selected === undefined) return 0.5;
    const middle = (spans.start[marks.selected]! + spans.endOf(marks.selected)) / 2;
    const share = (middle - range.from) / range.length;
    return share >= 0 && share <= 1 ? share : 0.5;
  }

  private repaint(): void {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.paint();
    });
  }

  private paint(): void {
    const { canvas, spans, range } = this;
    const whole = duration(spans.end - spans.begin);
    const part = range.isWhole ? whole : `${duration(range.length)} of ${whole}`;
    const amount = `${count(spans.length)} span${spans.length === 1 ? "" : "s"}`;
    setText(this.extent, spans.length ? `${part} · ${amount}` : "Timeline");
    const [width, pen] = [canvas.clientWidth, canvas.getContext("2d")];
    if (!width || !pen) return;
    const across = Math.round(width * devicePixelRatio);
    const down = Math.round(this.layout.height * devicePixelRatio);
    if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
    pen.setTransform(across / width, 0, 0, devicePixelRatio, 0, 0);
    new Painter(pen, width, spans, this.layout, range, this.marks).paint();
  }
}
