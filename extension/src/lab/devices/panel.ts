/** The side panel: the devices, their memory, and why the other backends are missing. */

import { refreshIcon } from "@jupyterlab/ui-components";
import { Widget } from "@lumino/widgets";

import { element, withCode } from "../dom";
import { cardIcon } from "./icon";
import { type Device, isSame, type KernelLink, type Memory } from "./link";
import type { Monitor } from "./monitor";

export class DevicePanel extends Widget {
  private readonly body = element("div", { class: "kb-lab-body" });
  private readonly refresh = element(
    "button",
    { title: "Refresh", "aria-label": "Refresh" },
    refreshIcon.element({ tag: "span" }),
  );
  private shown = "";

  constructor(private readonly monitor: Monitor) {
    super();
    this.id = "kernelbook-devices";
    this.title.icon = cardIcon;
    this.title.caption = "GPU Devices and Memory";
    this.addClass("kb-lab-panel");
    this.node.setAttribute("role", "region");
    this.node.setAttribute("aria-label", this.title.caption);
    this.node.append(element("header", {}, element("h2", {}, "GPU"), this.refresh), this.body);
    this.refresh.addEventListener("click", () => void monitor.link?.refresh());
    monitor.changed.connect(() => this.isVisible && this.render());
  }

  protected override onAfterAttach(): void {
    if (this.isVisible) this.onAfterShow();
  }

  protected override onAfterShow(): void {
    this.monitor.watch(this, ["devices", "memory"]);
    this.render();
  }

  protected override onBeforeHide(): void {
    this.monitor.watch(this, []);
  }

  protected override onBeforeDetach(): void {
    this.onBeforeHide();
  }

  protected override onActivateRequest(): void {
    (this.body.querySelector<HTMLElement>("input:checked") ?? this.refresh).focus();
  }

  private render(): void {
    const { link, excuse } = this.monitor;
    // Drawing the same again would lose the user's selection.
    const shown = JSON.stringify([link?.status, link?.pending, excuse]);
    if (shown === this.shown) return;
    this.shown = shown;
    const hadFocus = this.body.contains(document.activeElement);
    this.body.replaceChildren(...(this.sections(link) ?? [note(excuse)]));
    if (hadFocus) this.onActivateRequest();
  }

  private sections(link: KernelLink | undefined): HTMLElement[] | undefined {
    const { devices, memory, error, default: current } = link?.status ?? {};
    if (!link || !devices || !memory) return undefined;
    const trouble = error ?? current?.problem;
    const choices = devices.present.map((device) =>
      choice(device, isSame(device, link.pending ?? current?.device), () => {
        void this.monitor.link?.use(device);
      }),
    );
    const reasons = devices.missing.flatMap(({ backend, why }) => [
      element("dt", {}, backend),
      element("dd", {}, ...withCode(why)),
    ]);
    return [
      section(
        "Devices",
        element("div", { role: "radiogroup", "aria-label": "Default device" }, ...choices),
        ...(link.pending ? [note("The default changes when the running cells end.")] : []),
        ...(trouble ? [element("p", { class: "kb-lab-problem" }, ...withCode(trouble))] : []),
      ),
      section("Memory", ...(memory.length ? memory.map(usage) : [note("None is in use.")])),
      ...(reasons.length ? [section("Not available here", element("dl", {}, ...reasons))] : []),
    ];
  }
}

function section(title: string, ...children: Node[]): HTMLElement {
  return element("section", {}, element("h3", {}, title), ...children);
}

function note(text: string): HTMLElement {
  return element("p", { class: "kb-lab-note" }, ...withCode(text));
}

function aside(text: string): HTMLElement {
  return element("span", { class: "kb-lab-note" }, text);
}

function choice(device: Device, isDefault: boolean, choose: () => void): HTMLElement {
  const radio = element("input", { type: "radio", name: "kernelbook-device" });
  radio.checked = isDefault;
  radio.addEventListener("change", choose);
  const kind = aside([device.backend, device.name].includes(device.kind) ? "" : device.kind);
  const heading = element("span", {}, element("b", {}, device.backend), " ", kind);
  return element("label", {}, radio, heading, element("span", {}, device.name));
}

function usage({ device, arrays, size, capacity, largest }: Memory): HTMLElement {
  const count = arrays === 1 ? "1 array" : `${arrays.toLocaleString("en")} arrays`;
  const label = device.number ? `${device.backend} ${device.number}` : device.backend;
  const name = element("b", { title: device.name }, label);
  const node = element("div", { class: "kb-lab-usage" });
  node.append(element("p", {}, name, ` ${count}, ${size}`));
  if (capacity) {
    node.append(
      element("meter", { value: `${capacity.used}`, "aria-label": "Device memory in use" }),
      note(`${capacity.free} of ${capacity.total} free`),
    );
  }
  const rows = largest.map(({ names, dtype, shape, size }) => {
    const what = element("td", {}, names.join(", ") || "(unnamed)", aside(`${dtype} ${shape}`));
    return element("tr", {}, what, element("td", {}, size));
  });
  if (rows.length) node.append(element("table", { "aria-label": "Live arrays" }, ...rows));
  if (arrays > rows.length) node.append(note(`And ${arrays - rows.length} more.`));
  return node;
}
