/** A table of figures that change in place, so that a hover or a selection survives an update. */

import { element, holding, setText } from "../dom";
import type { Row, Table } from "./protocol";

const EXPLANATIONS: Record<string, string> = {
  "launches/s": "Over the last two seconds",
  "copies/s": "Over the last two seconds",
  "frames/s": "Over the last two seconds",
  share: "Of the time that its device spent on launches and transfers",
  mean: "The time of one launch",
  "GB/s": "Bytes over time. For a launch, each array that it reads or writes counts once",
  "a frame": "The time that the latest frame took to compute",
};

export class TableView {
  readonly element: HTMLElement;
  private readonly body = element("tbody", "");
  private readonly rest = element("p", "kb-dashboard-notes");

  constructor({ title, headings, texts }: Table) {
    const cells = headings.map((heading, n) => {
      const cell = holding("th", n < texts ? "kb-dashboard-text" : "", heading);
      cell.scope = "col";
      cell.title = EXPLANATIONS[heading] ?? "";
      cell.dataset.heading = heading;
      return cell;
    });
    const head = holding("thead", "", holding("tr", "", ...cells));
    const table = holding("table", "", head, this.body);
    table.setAttribute("aria-label", title);
    const scroller = holding("div", "kb-dashboard-scroller", table);
    this.element = holding("section", "", holding("h4", "", title), scroller, this.rest);
  }

  show(table: Table): void {
    const { rows } = this.body;
    while (rows.length > table.rows.length) this.body.deleteRow(-1);
    table.rows.forEach((row, n) => fill(rows[n] ?? this.body.insertRow(), row, table));
    setText(this.rest, table.left_out ? `${table.left_out} more are left out.` : "");
  }
}

function fill(target: HTMLTableRowElement, row: Row, { headings, texts }: Table): void {
  target.style.setProperty("--kb-colour", row.colour || "transparent");
  target.style.setProperty("--kb-share", `${100 * (row.share ?? 0)}%`);
  row.cells.forEach((text, n) => {
    const cell = target.cells[n] ?? target.insertCell();
    if (cell.textContent === text) return;
    cell.textContent = text;
    cell.dataset.heading = headings[n];
    if (n < texts) [cell.className, cell.title] = ["kb-dashboard-text", text];
  });
}
