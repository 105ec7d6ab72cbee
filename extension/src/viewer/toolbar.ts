/** The buttons and the figures under the picture. */

import { element, type Icon, icon, setText } from "./dom";
import type { Description, Status } from "./protocol";

export type Action = "toggle" | "step" | "restart" | "resetCamera" | "save" | "fullScreen";

export const ACTION_OF_KEY: Record<string, Action | undefined> = {
  " ": "toggle",
  ".": "step",
  r: "restart",
  "0": "resetCamera",
  s: "save",
  f: "fullScreen",
};

/** Figures that changed at every frame could not be read. */
const REFRESH_MS = 250;
const RATE_WINDOW_MS = 2000;

export class Toolbar {
  readonly node = element("div", "kb-bar");
  /** It goes on the picture, as a narrow bar has no room for it. */
  readonly faults = element("span", "kb-faults", { hidden: "" });
  private readonly buttons = new Map<Action, HTMLButtonElement>();
  private readonly clock = element("span", "kb-clock");
  private readonly rate = element("span", "kb-rate", { title: "Frames painted a second" });
  private readonly kernelTime = element("span", "kb-kernel-time");
  private status: Status | undefined;
  private paints: number[] = [];
  private timer: number | undefined;

  constructor(private readonly act: (action: Action) => void) {
    const figures = element("div", "kb-figures");
    figures.append(this.clock, this.rate, this.kernelTime);
    this.node.append(
      this.button("toggle", "pause", "Pause"),
      this.button("step", "step", "Step one frame"),
      this.button("restart", "restart", "Restart"),
      this.button("resetCamera", "camera", "Reset the camera"),
      figures,
      this.button("save", "save", "Save as PNG"),
      this.button("fullScreen", "enlarge", "Full screen"),
    );
    this.button("fullScreen", "enlarge", "Full screen").hidden = !document.fullscreenEnabled;
  }

  describe({ takesCamera, device }: Description): void {
    this.button("resetCamera", "camera", "Reset the camera").hidden = !takesCamera;
    this.kernelTime.title = `The time of one frame on ${device}`;
  }

  showFullScreen(isFull: boolean): void {
    if (isFull) this.button("fullScreen", "reduce", "Leave full screen");
    else this.button("fullScreen", "enlarge", "Full screen");
  }

  report(status: Status): void {
    const hasSwitched = status.playing !== this.status?.playing;
    this.status = status;
    if (hasSwitched) {
      if (status.playing) this.button("toggle", "pause", "Pause");
      else this.button("toggle", "play", "Play");
      this.paints = [];
    }
    if (hasSwitched || this.timer === undefined) this.refresh();
  }

  countPaint(): void {
    this.paints.push(performance.now());
    if (this.timer === undefined) this.refresh();
  }

  private refresh(): void {
    const { status } = this;
    if (!status) return;
    const now = performance.now();
    const paints = (this.paints = this.paints.filter((at) => at > now - RATE_WINDOW_MS));
    const rate = ((paints.length - 1) * 1000) / ((paints.at(-1) ?? 0) - (paints[0] ?? 0));
    const moving = paints.length > 1 ? `${rate.toFixed(rate < 10 ? 1 : 0)} fps` : "";
    setText(this.rate, status.playing ? moving : "paused");
    setText(this.clock, progress(status));
    this.clock.title = `Frame ${status.frame}`;
    setText(this.kernelTime, `kernel ${duration(status.kernel_seconds)}`);
    const faults = [count(status.nan_pixels, "NaN"), count(status.infinite_pixels, "infinite")];
    setText(this.faults, faults.filter(Boolean).join(", "));

    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => {
      this.timer = undefined;
      if (this.paints.length > 0 || this.status !== status) this.refresh();
    }, REFRESH_MS);
  }

  /** Makes the action's button, or gives it another face. */
  private button(action: Action, face: Icon, name: string): HTMLButtonElement {
    const button = this.buttons.get(action) ?? element("button", "kb-button", { type: "button" });
    this.buttons.set(action, button);
    const key = Object.keys(ACTION_OF_KEY).find((each) => ACTION_OF_KEY[each] === action) ?? "";
    const keyName = key === " " ? "Space" : key.toUpperCase();
    button.title = `${name} (${keyName})`;
    button.setAttribute("aria-label", name);
    button.setAttribute("aria-keyshortcuts", keyName);
    button.replaceChildren(icon(face));
    button.onclick = () => this.act(action);
    return button;
  }
}

function progress({ accumulated, wanted_samples: wanted, time }: Status): string {
  if (accumulated === null) return `${time.toFixed(1)} s`;
  const done = accumulated.toLocaleString("en");
  return wanted === null ? `${done} averaged` : `${done} of ${wanted.toLocaleString("en")} spp`;
}

function count(pixels: number, kind: string): string {
  return pixels > 0 ? `${pixels.toLocaleString("en")} ${kind}` : "";
}

function duration(seconds: number): string {
  if (seconds < 0.9995e-3) return `${(seconds * 1e6).toFixed(0)} µs`;
  return seconds < 0.9995 ? `${(seconds * 1e3).toPrecision(3)} ms` : `${seconds.toFixed(2)} s`;
}
