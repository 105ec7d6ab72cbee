/** The names of ranks and of their lanes, in a column beside the canvas. */

import { holding } from "../dom";
import { GROUP_MARGIN, type Layout } from "./layout";
import type { Spans } from "./spans";

const WIDEST_TITLE = 18;

export function fillTitles(column: HTMLElement, { rows, lanes }: Spans, layout: Layout): void {
  column.hidden = !layout.isGrouped;
  column.replaceChildren();
  if (!layout.isGrouped) return;
  const widest = (texts: string[]) => texts.reduce((most, { length }) => Math.max(most, length), 0);
  column.style.setProperty("--kb-group", `${widest(lanes.map(({ group }) => group))}ch`);
  column.style.setProperty("--kb-title", `${Math.min(widest(lanes.map(({ title }) => title)), WIDEST_TITLE)}ch`);
  column.style.lineHeight = `${layout.bar}px`;
  column.style.height = `${layout.height}px`;
  rows.forEach(({ lane }, number) => {
    const above = rows[number - 1]?.lane ?? -1;
    if (lane === above) return;
    const [{ group, title }, top] = [lanes[lane]!, layout.tops[number]!];
    if (group !== lanes[above]?.group) {
      const name = holding("div", "kb-group", group);
      name.style.top = `${top - GROUP_MARGIN}px`;
      column.append(name);
    }
    const made = holding("div", "kb-lane", title);
    [made.title, made.style.top] = [title, `${top}px`];
    column.append(made);
  });
}
