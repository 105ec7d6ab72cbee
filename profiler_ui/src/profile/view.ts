/** A whole profile: the timeline beside the source, and under them totals, advice and notes. */

import { button, element, holding } from "../dom";
import { place } from "../format";
import { swatch } from "../timeline/details";
import { Timeline } from "../timeline/timeline";
import type { Report } from "./report";
import { SourcePanel } from "./source";

import "./profile.css";

/** Backticks mark code. */
function sentence(text: string): (Node | string)[] {
  return text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? holding("code", "", part) : part));
}

function rankTable(rows: string[][]): HTMLElement {
  const table = holding("table", "");
  rows.forEach((texts, number) => {
    table.append(holding("tr", "", ...texts.map((text) => holding(number ? "td" : "th", "", text))));
  });
  table.ariaLabel = "Time by rank";
  return holding("div", "kb-ranks", table);
}

export class ProfileView {
  readonly element = element("div", "kb-profile kb-themed tex2jax_ignore mathjax_ignore");
  private readonly timeline: Timeline;
  private readonly source: SourcePanel;

  constructor(private readonly report: Report) {
    this.source = new SourcePanel(report, (cell, line) => this.highlightLine(cell, line));
    this.timeline = new Timeline({
      onSelect: (label) => {
        this.source.show(label?.cell ?? "", label?.line ?? 0, label && report.definitionOf(label));
      },
    });
    this.timeline.show(report.spans);
    this.timeline.takeKeysFrom(this.element);
    const { summary, ranks, advice, notes } = report.packed;
    this.element.append(holding("div", "kb-panels", this.timeline.element, this.source.element));
    if (summary.length) this.element.append(this.summary());
    if (ranks) this.element.append(rankTable(ranks));
    if (advice.length) this.element.append(this.advice());
    if (notes.length) {
      const items = notes.map((note) => holding("div", "", ...sentence(note)));
      this.element.append(holding("div", "kb-notes kb-hint", ...items));
    }
  }

  close(): void {
    this.timeline.close();
  }

  private highlightLine(cell: string, line: number): void {
    this.timeline.highlight(line ? (label) => this.report.belongsTo(label, cell, line) : undefined);
  }

  private summary(): HTMLElement {
    const { headings, summary } = this.report.packed;
    const rows = summary.map(([colour, [name = "", ...rest]]) => {
      const link = button("kb-name", name, () => this.highlightTotal(name, rest[0]));
      link.title = "Highlight these spans";
      link.prepend(swatch(colour));
      return holding("tr", "", ...[link, ...rest].map((each) => holding("td", "", each)));
    });
    const head = holding("tr", "", ...headings.map((text) => holding("th", "", text)));
    return holding("div", "kb-summary", holding("table", "", head, ...rows));
  }

  private highlightTotal(name: string, kind: string | undefined): void {
    const { report } = this;
    const isMeant = (label: { name: string; kind: string }) => label.name === name && label.kind === kind;
    const first = report.spans.labels.find(isMeant);
    this.timeline.highlight(isMeant);
    if (first) this.source.show(first.cell, first.line, report.definitionOf(first));
  }

  private advice(): HTMLElement {
    const items = this.report.packed.advice.map(([finding, fix, cell, line]) => {
      const found = holding("div", "", ...sentence(finding));
      const follow = () => {
        this.source.show(cell, line);
        this.highlightLine(cell, line);
        this.source.element.scrollIntoView({ block: "nearest" });
      };
      if (cell && line) found.prepend(button("kb-link", place(cell, line), follow), " ");
      return holding("li", "", found, holding("div", "", holding("b", "", "Fix: "), ...sentence(fix)));
    });
    const list = holding("ul", "kb-advice", ...items);
    list.ariaLabel = "Advice";
    return list;
  }
}
