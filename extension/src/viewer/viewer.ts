/** One output that shows a live view. */

import { stillHidden, stillSelector } from "../shared/still";
import { nameControls } from "./controls";
import { element, setText } from "./dom";
import { Input } from "./input";
import type { Description, Status } from "./protocol";
import type { Display, Session } from "./session";
import type { Picture } from "./still";
import { type Action, ACTION_OF_KEY, Toolbar } from "./toolbar";

const NOTICE_MS = 10_000;

export class Viewer implements Display {
  isVisible = false;
  private readonly canvas = element("canvas", "kb-picture", { tabindex: "0", role: "application" });
  private readonly probe = element("output", "kb-probe", { hidden: "", "aria-live": "off" });
  private readonly error = element("pre", "kb-error", { hidden: "", role: "alert" });
  private readonly notice = element("div", "kb-notice", { hidden: "", role: "status" });
  private readonly printed = element("pre", "kb-printed", { hidden: "", role: "log" });
  private readonly stillHider = document.createElement("style");
  private readonly toolbar = new Toolbar((action) => this.act(action));
  private readonly input: Input;
  private readonly sight: IntersectionObserver;
  private readonly arrival: ResizeObserver;
  private readonly rebuilt = new MutationObserver(() => nameControls(this.root));
  private readonly ended = new AbortController();
  /** The box that also holds the controls, once ipywidgets has put us into it. */
  private root: HTMLElement;
  private description: Description | undefined;
  private status: Status | undefined;
  private announcedError: string | null = null;
  private noticeTimer: number | undefined;
  private hasPicture = false;

  constructor(
    private readonly node: HTMLElement,
    private readonly session: Session,
  ) {
    this.root = node;
    const stage = element("div", "kb-stage");
    stage.append(this.canvas, this.probe, this.toolbar.faults);
    this.printed.setAttribute("aria-live", "off");
    node.classList.add("kb-viewer");
    node.append(this.stillHider, stage, this.toolbar.node, this.error, this.notice, this.printed);
    this.input = new Input(this.canvas, session.send);
    this.sight = new IntersectionObserver((entries) => {
      this.isVisible = entries.at(-1)?.isIntersecting ?? false;
      session.checkVisibility();
    });
    this.sight.observe(this.canvas);
    // Nothing else says when an output has been put on the page.
    this.arrival = new ResizeObserver(() => requestAnimationFrame(() => this.settle()));
    this.arrival.observe(stage);
  }

  describe(description: Description): void {
    this.description = this.input.description = description;
    const { title, size, takesCamera, takesMouse } = description;
    const { canvas } = this;
    canvas.setAttribute("aria-label", `Live view of ${title}, ${size[0]} by ${size[1]} pixels`);
    canvas.style.aspectRatio = `${size[0]} / ${size[1]}`;
    canvas.dataset.takes = takesCamera ? "camera" : takesMouse ? "mouse" : "nothing";
    this.toolbar.describe(description);
    this.node.classList.add("kb-live");

    const image = document.querySelector<HTMLImageElement>(`${stillSelector(this.session.id)} img`);
    if (!this.hasPicture) {
      [canvas.width, canvas.height] = size;
      if (image?.naturalWidth) this.draw(image, ...size);
    }
    setText(this.stillHider, stillHidden(this.session.id));
    this.settle();
  }

  paint({ bitmap, mime }: Picture): void {
    this.draw(bitmap, bitmap.width, bitmap.height);
    if (mime === "image/jpeg") this.toolbar.countPaint();
  }

  report(status: Status): void {
    this.status = status;
    this.toolbar.report(status);
    const { probe } = status;
    setText(this.probe, probe ? `x ${probe.x}  y ${probe.y}   ${probe.values.join("  ")}` : "");
    setText(this.printed, status.printed);
    this.showError(status.error ?? "");
    this.announce(status.error);
  }

  notify(text: string): void {
    setText(this.notice, text);
    clearTimeout(this.noticeTimer);
    this.noticeTimer = window.setTimeout(() => setText(this.notice, ""), NOTICE_MS);
  }

  retire(): void {
    this.announce(null);
    this.ended.abort();
    for (const observer of [this.sight, this.arrival, this.rebuilt]) observer.disconnect();
    if (document.fullscreenElement === this.root) void document.exitFullscreen();
    this.node.classList.remove("kb-live");
    this.stillHider.remove();
  }

  /** Sentences wrap. Quoted source does not, so that its carets stay under it. */
  private showError(text: string): void {
    if (text === this.error.textContent) return;
    const lines = text.split(/^/m).map((line) => {
      const span = element("span", line.startsWith("    ") ? "kb-source" : "");
      span.textContent = line;
      return span;
    });
    this.error.replaceChildren(...lines);
    this.error.hidden = text === "";
  }

  private settle(): void {
    const { node, description, ended } = this;
    const root = node.closest<HTMLElement>(".kb-view");
    if (!root || !description || ended.signal.aborted) return;
    if (root !== this.root) {
      this.root = root;
      const { signal } = ended;
      root.addEventListener("keydown", (event) => this.key(event), { signal });
      root.addEventListener("fullscreenchange", () => this.showFullScreen(), { signal });
      this.rebuilt.observe(root.querySelector(".kb-controls") ?? node, { childList: true });
    }
    root.style.setProperty("--kb-picture-width", `${description.width}px`);
    nameControls(root);
    this.chooseScaling();
    this.announce(this.status?.error ?? null);
  }

  private draw(image: CanvasImageSource, width: number, height: number): void {
    const { canvas } = this;
    if (canvas.width !== width || canvas.height !== height) {
      [canvas.width, canvas.height] = [width, height];
      this.chooseScaling();
    }
    this.hasPicture = true;
    const context = canvas.getContext("2d");
    if (!context) return;
    context.globalCompositeOperation = "copy";
    context.drawImage(image, 0, 0, width, height);
  }

  /** Real pixels are enlarged sharply. A picture that a slow link has shrunk is smoothed. */
  private chooseScaling(): void {
    const { canvas } = this;
    const isWhole = canvas.width === this.description?.size[0];
    canvas.classList.toggle("kb-sharp", isWhole && canvas.clientWidth >= 2 * canvas.width);
  }

  /** Our JupyterLab extension listens, and marks the line. */
  private announce(message: string | null): void {
    if (message === this.announcedError || !this.node.isConnected) return;
    this.announcedError = message;
    const event = new CustomEvent("kernelbook:error", { bubbles: true, detail: { message } });
    this.node.dispatchEvent(event);
  }

  private key(event: KeyboardEvent): void {
    const { key, shiftKey } = event;
    const runsCell = key === "Enter" && shiftKey;
    if (event.ctrlKey || event.metaKey || event.altKey || key === "Tab" || runsCell) return;
    const target = event.target as HTMLElement;
    if (key === "Escape") {
      (this.root.closest<HTMLElement>(".jp-Cell") ?? document.body).focus({ preventScroll: true });
      target.blur();
      return;
    }
    event.stopPropagation(); // Otherwise "x" would cut the cell.
    const isTaken = target.isContentEditable || (key === " " && target.matches("button, input"));
    const action = isTaken ? undefined : ACTION_OF_KEY[key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || action === "step") this.act(action);
  }

  private act(action: Action): void {
    if (action === "toggle") {
      this.session.send({ type: this.status?.playing ? "pause" : "play" });
    } else if (action !== "fullScreen") {
      this.session.send({ type: action });
    } else if (document.fullscreenElement === this.root) {
      void document.exitFullscreen();
    } else {
      this.root.requestFullscreen().catch(() => this.notify("The browser refused full screen."));
    }
  }

  private showFullScreen(): void {
    const isFull = document.fullscreenElement === this.root;
    this.toolbar.showFullScreen(isFull);
    if (isFull) this.canvas.focus();
  }
}
