/** One output that shows the dashboard. */

import { button, element, holding, setText } from "../dom";
import { hideStill } from "../still";
import { Spans } from "../timeline/spans";
import { Timeline } from "../timeline/timeline";
import { deviceCard } from "./devices";
import type { Figures, Update } from "./protocol";
import type { Display, Session } from "./session";
import { TableView } from "./table";

const NOTHING_YET = "Launches, transfers and live views appear here as they happen, in any cell.";

export class Dashboard implements Display {
  isVisible = false;
  private readonly root = element("div", "kb-dashboard kb-themed tex2jax_ignore mathjax_ignore");
  private readonly state = element("span", "kb-dashboard-state");
  private readonly span = element("span", "kb-dashboard-span");
  private readonly pause = button("", "Pause", () => this.session.togglePause());
  private readonly warning = element("p", "kb-dashboard-warning", { role: "status", hidden: "" });
  private readonly notice = element("p", "kb-dashboard-warning", { role: "alert", hidden: "" });
  private readonly timeline = new Timeline({});
  private readonly devices = element("div", "kb-dashboard-devices");
  private readonly tables = element("div", "kb-dashboard-tables");
  private readonly notes = element("p", "kb-dashboard-notes");
  private readonly views = new Map<string, TableView>();
  private readonly observer: IntersectionObserver;
  private figures: Figures | undefined;
  private isPaused = false;

  constructor(
    private readonly parent: HTMLElement,
    private readonly session: Session,
  ) {
    const clear = button("", "Clear", () => session.send({ type: "clear" }));
    const stop = button("", "Stop", () => session.send({ type: "stop" }));
    this.pause.title = "Hold the picture still, while counting goes on";
    clear.title = "Start the totals again";
    stop.title = "Stop recording, and keep the totals";
    const title = holding("b", "", "GPU dashboard");
    this.root.append(
      hideStill(session.id),
      holding("header", "", title, this.state, this.span, this.pause, clear, stop),
      ...[this.warning, this.notice, this.timeline.element, this.devices, this.tables, this.notes],
    );
    this.observer = new IntersectionObserver((entries) => {
      this.isVisible = entries.at(-1)?.isIntersecting ?? false;
      if (this.isVisible) session.ask();
    });
    this.observer.observe(this.root);
  }

  show({ figures, spans }: Update, columns?: DataView): void {
    // Until the kernel answers, as it never does in an exported page, the twin is shown.
    if (!this.root.parentNode) this.parent.append(this.root);
    this.figures = figures;
    this.showState();
    setText(this.warning, figures.warning);
    setText(this.notes, figures.tables.length ? figures.notes.join("\n") : NOTHING_YET);
    this.timeline.element.hidden = spans.lanes.length === 0;
    this.timeline.show(new Spans(spans, columns));
    this.devices.replaceChildren(...figures.devices.map((each) => deviceCard(each, figures.span)));
    this.showTables(figures);
  }

  showPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    setText(this.pause, isPaused ? "Resume" : "Pause");
    this.showState();
  }

  notify(text: string): void {
    setText(this.notice, text);
  }

  retire(): void {
    this.isVisible = false;
    this.observer.disconnect();
    this.timeline.close();
    this.root.remove();
  }

  private showState(): void {
    const state = this.isPaused ? "paused" : this.figures?.is_idle ? "idle" : "live";
    this.state.dataset.state = state;
    setText(this.state, state);
    this.span.textContent = this.figures?.tables.length ? `totals of ${this.figures.span}` : "";
  }

  /** A table that stays in place keeps its scrolling. */
  private showTables({ tables }: Figures): void {
    const elements = tables.map((table) => {
      const view = this.views.get(table.title) ?? new TableView(table);
      this.views.set(table.title, view);
      view.show(table);
      return view.element;
    });
    const { children } = this.tables;
    if (children.length !== elements.length || elements.some((each, n) => each !== children[n])) {
      this.tables.replaceChildren(...elements);
    }
  }
}
