/** The status bar's button, which shows the default device, and its menu. */

import { MenuSvg } from "@jupyterlab/ui-components";
import { CommandRegistry } from "@lumino/commands";
import { Widget } from "@lumino/widgets";

import { element } from "../dom";
import { cardIcon } from "./icon";
import { type Device, isSame } from "./link";
import type { Monitor } from "./monitor";

export class BackendPicker extends Widget {
  private readonly label = element("span", {});
  private readonly button = element(
    "button",
    { class: "kb-lab-picker", "aria-haspopup": "menu" },
    cardIcon.element({ tag: "span" }),
    this.label,
  );
  private menu: { widget: MenuSvg; contents: string } | undefined;

  constructor(
    private readonly monitor: Monitor,
    private readonly showPanel: () => void,
  ) {
    super();
    this.node.append(this.button);
    this.button.addEventListener("click", () => this.open());
    monitor.changed.connect(() => this.render());
    this.render();
  }

  open(): void {
    this.menu?.widget.close();
    const widget = this.makeMenu();
    const focused = document.activeElement;
    this.menu = { widget, contents: this.contents };
    widget.aboutToClose.connect(() => {
      this.menu = undefined;
      this.watch(this.isVisible);
      this.button.setAttribute("aria-expanded", "false");
      if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
      setTimeout(() => widget.dispose()); // It closes before it runs the chosen command.
    });
    // Without a status bar, the command opens it where the command palette was.
    const { left, top, width } = this.button.getBoundingClientRect();
    widget.open(width ? left : innerWidth / 3, width ? top : innerHeight / 6);
    widget.activeIndex = widget.items.findIndex((item) => item.isToggled);
    this.button.setAttribute("aria-expanded", "true");
    this.watch(this.isVisible);
  }

  protected override onAfterAttach(): void {
    this.watch(this.isVisible);
  }

  protected override onAfterShow(): void {
    this.watch(true);
  }

  protected override onBeforeHide(): void {
    this.watch(false);
  }

  private watch(isVisible: boolean): void {
    this.monitor.watch(this, this.menu ? ["devices"] : isVisible ? ["default"] : []);
  }

  private get devices(): Device[] | undefined {
    return this.monitor.link?.status?.devices?.present;
  }

  private get contents(): string {
    return JSON.stringify(this.devices ?? this.monitor.excuse);
  }

  private render(): void {
    const { status, pending } = this.monitor.link ?? {};
    this.button.hidden = !status;
    if (status) {
      const { label, device, problem } = status.default;
      const title = `Default GPU backend: ${label}${device ? ` (${device.name})` : ""}`;
      const trouble = status.error ?? problem;
      this.label.textContent = pending ? `${label} → ${pending.backend}` : label;
      this.button.title = pending ? "It changes when the running cells end." : (trouble ?? title);
      this.button.setAttribute("aria-label", title);
      this.button.classList.toggle("kb-lab-problem", Boolean(trouble));
    }
    if (this.menu && this.menu.contents !== this.contents) this.open();
  }

  private makeMenu(): MenuSvg {
    const { link, excuse } = this.monitor;
    const commands = new CommandRegistry();
    const menu = new MenuSvg({ commands });
    const add = (options: CommandRegistry.ICommandOptions) => {
      const command = `kernelbook:item-${menu.items.length}`;
      commands.addCommand(command, options);
      menu.addItem({ command });
    };
    menu.addClass("kb-lab-menu");
    menu.addClass("jp-ThemedContainer");
    for (const device of this.devices ?? []) {
      add({
        label: `${device.backend}: ${device.name}`,
        isToggled: () => isSame(device, link?.pending ?? link?.status?.default.device),
        execute: () => link?.use(device),
      });
    }
    if (!this.devices) {
      add({ label: excuse.replaceAll("`", ""), isEnabled: () => false, execute() {} });
    }
    menu.addItem({ type: "separator" });
    add({ label: "Show Devices and Memory", execute: this.showPanel });
    return menu;
  }
}
