/** Sends the ipywidgets controls' values along the viewer's own line. */

import type { ControlValue, Model, Send } from "./protocol";

interface ControlModel {
  get(name: "value"): ControlValue;
  set(name: "value", value: ControlValue): void;
  save_changes: () => void;
  /** Set while a value from the kernel is being applied. */
  _state_lock?: object | null;
}

export class Controls {
  private readonly models = new Map<string, ControlModel>();

  constructor(
    private readonly model: Model,
    private readonly send: Send,
  ) {}

  async adopt(ids: Record<string, string>): Promise<void> {
    for (const [name, id] of Object.entries(ids)) {
      try {
        const control = (await this.model.widget_manager.get_model(id)) as unknown as ControlModel;
        // Its own message would wait for a running cell, and then bring back an old value.
        control.save_changes = () => {
          if (control._state_lock) return;
          this.send({ type: "control", name, value: control.get("value") });
        };
        this.models.set(name, control);
      } catch {
        // It has been replaced, or this front end hides other models. Python observes it too.
      }
    }
  }

  /** Shows a value that another page has set. */
  show(name: string, value: ControlValue): void {
    this.models.get(name)?.set("value", value);
  }
}

/** ipywidgets gives a slider's handle no accessible name. */
export function nameControls(root: HTMLElement): void {
  for (const control of root.querySelectorAll(".kb-controls > *")) {
    const label = control.querySelector(".widget-label")?.textContent?.trim();
    const input = control.querySelector("[role=slider], input[type=color]");
    if (label) input?.setAttribute("aria-label", label);
  }
}
