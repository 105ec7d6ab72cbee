/** One cell at a time, with a mark on each line that made spans, and its counts as heat. */

import { languageBySigns } from "../../../extension/src/lab/editor/signs";
import { button, element, holding } from "../dom";
import { count, place } from "../format";
import { swatch } from "../timeline/details";
import type { Definition, Report } from "./report";
import { coloured } from "./syntax";

const HEAT_HEADINGS = ["runs", "bytes", "lanes"];
const HOTTEST = 0.55;

export class SourcePanel {
  readonly element = element("div", "kb-source-panel");
  private readonly picker = element("select", "kb-cells", { "aria-label": "Cell" });
  private readonly links = element("span", "kb-links");
  private readonly list = element("div", "kb-code", {
    tabindex: "0",
    role: "listbox",
    "aria-label": "Source. Up and down select a line, and highlight its spans.",
  });
  private readonly about = element("div", "kb-about kb-hint", { hidden: "" });
  private readonly cells: string[];
  private rows: HTMLElement[] = [];
  private cell: string | undefined;
  private chosen: { cell: string; line: number } | undefined;
  private kernel: Definition | undefined;

  /** `onChoose` hears of the lines that the user selects. Line 0 is none. */
  constructor(
    private readonly report: Report,
    private readonly onChoose: (cell: string, line: number) => void,
  ) {
    const { picker, list } = this;
    this.cells = [...report.sources.keys()];
    for (const cell of this.cells) picker.add(Object.assign(new Option(place(cell, 0)), { title: cell }));
    picker.addEventListener("change", () => this.open(this.cells[picker.selectedIndex]!));
    picker.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && event.stopPropagation());
    list.addEventListener("click", ({ target }) => {
      const line = this.rows.findIndex((row) => row.contains(target as Node)) + 1;
      if (line && getSelection()?.isCollapsed !== false) this.choose(line === this.line ? 0 : line);
    });
    list.addEventListener("keydown", (event) => {
      const next = { ArrowUp: Math.max(this.line - 1, 1), ArrowDown: this.line + 1, Escape: 0 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      event.stopPropagation();
      this.choose(Math.min(next, this.rows.length));
    });
    this.about.textContent = report.packed.aboutCounts;
    this.element.append(holding("div", "kb-heading", picker, this.links), list, this.about);
    // Whoever asked for counts wants to see them first.
    const hottest = report.packed.heat.find(([cell]) => report.sources.has(cell));
    const first = hottest?.[0] ?? this.cells[0];
    if (first === undefined) {
      this.element.hidden = true;
      return;
    }
    this.open(first);
    this.element.style.setProperty("--kb-lines", `${this.rows.length + (hottest ? 4 : 0)}`);
    const line = hottest?.[1] ?? report.spans.labels.find(({ cell }) => cell === first)?.line ?? 0;
    const arrival = new ResizeObserver(() => {
      if (!list.clientHeight) return;
      arrival.disconnect();
      this.scrollTo(line);
    });
    arrival.observe(list);
  }

  /** Highlights a line, shades the kernel that it launched, and offers a way to each. */
  show(cell: string, line: number, kernel?: Definition): void {
    const { sources } = this.report;
    [this.chosen, this.kernel] = [{ cell, line }, kernel];
    const go = (to: string, at: number) => {
      this.open(to);
      this.scrollTo(at);
    };
    const link = (text: string, to: string, at: number) =>
      sources.has(to)
        ? button("kb-link", text, () => go(to, at))
        : holding("span", "kb-hint", `${text} (no source)`);
    this.links.replaceChildren();
    if (cell && line) this.links.append(link(place(cell, line), cell, line));
    if (kernel?.cell) this.links.append(link(`def ${kernel.name}`, kernel.cell, kernel.first));
    if (sources.has(cell)) go(cell, line);
    else if (kernel && sources.has(kernel.cell)) go(kernel.cell, kernel.first);
    else this.mark();
  }

  private get line(): number {
    return this.chosen && this.chosen.cell === this.cell ? this.chosen.line : 0;
  }

  private choose(line: number): void {
    this.show(this.cell!, line);
    this.onChoose(this.cell!, line);
  }

  private open(cell: string): void {
    if (cell !== this.cell) {
      this.cell = cell;
      this.picker.selectedIndex = this.cells.indexOf(cell);
      this.fill(cell);
    }
    this.mark();
  }

  private fill(cell: string): void {
    const { packed, sources, spans } = this.report;
    const heat = new Map(packed.heat.filter((each) => each[0] === cell).map((each) => [each[1], each]));
    const marks = new Map<number, string>();
    for (const { cell: where, line, kind, colour } of spans.labels) {
      if (where === cell && (kind === "launch" || !marks.has(line))) marks.set(line, colour);
    }
    const figures = (line: number) => {
      const [, , texts, exact, warmth] = heat.get(line) ?? [];
      const made = HEAT_HEADINGS.map((_, column) => {
        const figure = holding("span", "kb-heat", texts?.[column] ?? "");
        if (warmth) figure.style.background = `rgb(255 110 30 / ${warmth[column]! * HOTTEST})`;
        if (exact) figure.title = `${count(exact[0])} executions, ${count(exact[1])} bytes`;
        return figure;
      });
      return heat.size ? made : [];
    };
    const lines = sources.get(cell)!;
    const language = languageBySigns(lines.join("\n"));
    this.rows = lines.map((text, above) => {
      const row = element("div", "kb-row", { role: "option", "data-line": `${above + 1}` });
      const number = holding("span", "kb-number-of-line", `${above + 1}`);
      const mark = swatch(marks.get(above + 1) ?? "none");
      const code = holding("span", "kb-text", ...coloured(text, language));
      row.append(...figures(above + 1), number, mark, code);
      return row;
    });
    const sheet = element("div", "kb-sheet");
    const headings = HEAT_HEADINGS.map((text) => holding("span", "kb-heat", text));
    if (heat.size) sheet.append(holding("div", "kb-heat-headings", ...headings));
    for (const row of this.rows) sheet.append(row);
    this.list.replaceChildren(sheet);
    this.list.scrollTo(0, 0);
    this.about.hidden = !heat.size;
  }

  private mark(): void {
    const { first = 0, last = 0 } = this.kernel && this.kernel.cell === this.cell ? this.kernel : {};
    this.rows.forEach((row, above) => {
      row.setAttribute("aria-selected", `${above + 1 === this.line}`);
      row.classList.toggle("kb-defining", first <= above + 1 && above + 1 <= last);
    });
  }

  /** Not `scrollIntoView`, which would move the notebook too. */
  private scrollTo(line: number): void {
    const [{ list }, row] = [this, this.rows[line - 1]];
    if (!row) return;
    const below = row.offsetTop - list.scrollTop;
    if (below < row.offsetHeight || below > list.clientHeight - row.offsetHeight) {
      list.scrollTop = row.offsetTop - list.clientHeight / 3;
    }
  }
}
