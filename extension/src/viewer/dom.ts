/** Elements and icons. */

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  attributes: Record<string, string> = {},
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** An empty text hides the element. An unchanged one costs no layout, and keeps a selection. */
export function setText(target: HTMLElement, text: string): void {
  if (target.textContent !== text) target.textContent = text;
  if (target.hidden !== (text === "")) target.hidden = text === "";
}

const ICONS = {
  play: "M5 3.2v9.6L12.6 8z",
  pause: "M4.5 3.5h1.6v9H4.5zM9.9 3.5h1.6v9H9.9z",
  step: "M3.8 3.8v8.4L9.6 8zM12.2 3.5v9",
  restart: "M3.3 6.2A5 5 0 1 1 3.2 9.5M2.8 2.8v3.6h3.6",
  camera: "M2.2 7.8 8 2.6l5.8 5.2M4 6.6V13h8V6.6",
  save: "M8 2.5V10M5 7.2l3 3 3-3M3 13.2h10",
  enlarge: "M2.8 6V2.8H6M10 2.8h3.2V6M13.2 10v3.2H10M6 13.2H2.8V10",
  reduce: "M6 2.8V6H2.8M13.2 6H10V2.8M10 13.2V10h3.2M2.8 10H6v3.2",
};

export type Icon = keyof typeof ICONS;

export function icon(name: Icon): SVGElement {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.setAttribute("class", `kb-icon-${name}`);
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}
