/** A device's load, and its memory over time. */

import { holding } from "../dom";
import type { DeviceCard } from "./protocol";

const SVG = "http://www.w3.org/2000/svg";
const HEADROOM = 1.1;

function chart(peaks: number[]): SVGElement {
  const top = HEADROOM * Math.max(1, ...peaks);
  const steps = peaks.map((bytes) => `V${(1 - bytes / top).toFixed(3)}h1`).join("");
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${peaks.length} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("role", "img");
  for (const outline of [`M0 1${steps}V1z`, `M0 1${steps}`]) {
    svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", outline);
  }
  return svg;
}

export function deviceCard(card: DeviceCard, span: string): HTMLElement {
  const figure = (value: string, meaning: string) =>
    holding("span", "", holding("b", "", value), ` ${meaning}`);
  const memory = chart(card.peaks);
  memory.setAttribute("aria-label", `Memory of ${card.device} over ${span}, up to ${card.peak}`);
  return holding(
    "div",
    "kb-dashboard-device",
    holding("div", "kb-dashboard-name", holding("b", "", card.device), ` ${card.name}`),
    holding(
      "div",
      "kb-dashboard-usage",
      figure(card.busy, "busy"),
      figure(card.in_use, "in use"),
      figure(card.peak, "peak"),
    ),
    memory,
    holding("div", "kb-dashboard-axis", `Memory over these ${span}`),
  );
}
