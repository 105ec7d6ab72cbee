/** The JupyterLab plug-ins. Each works, and can be disabled, without the others. */

import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker } from "@jupyterlab/notebook";
import { IStatusBar } from "@jupyterlab/statusbar";

import { Monitor } from "./devices/monitor";
import { DevicePanel } from "./devices/panel";
import { BackendPicker } from "./devices/picker";
import { markErrors } from "./editor/errors";
import { showLineHeat } from "./editor/heat";
import { highlighting } from "./editor/highlighting";
import "./style.css";

const CHOOSE_BACKEND = "kernelbook:choose-backend";
const SHOW_DEVICES = "kernelbook:show-devices";

const highlightingPlugin: JupyterFrontEndPlugin<void> = {
  id: "kernelbook:highlighting",
  description: "Highlights WGSL and CUDA C++ in %%gpu cells.",
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  activate(_, registry: IEditorExtensionRegistry) {
    registry.addExtension({
      name: "kernelbook:highlighting",
      factory: ({ model: { sharedModel } }) =>
        "cell_type" in sharedModel && sharedModel.cell_type === "code"
          ? EditorExtensionRegistry.createImmutableExtension(highlighting(sharedModel.getSource()))
          : null,
    });
  },
};

const errorsPlugin: JupyterFrontEndPlugin<void> = {
  id: "kernelbook:errors",
  description: "Marks a kernel's error on its line.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_, notebooks: INotebookTracker) => markErrors(notebooks),
};

const heatPlugin: JupyterFrontEndPlugin<void> = {
  id: "kernelbook:heat",
  description: "Shows a profile's line counts in the editor's gutter.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_, notebooks: INotebookTracker) => showLineHeat(notebooks),
};

const devicesPlugin: JupyterFrontEndPlugin<void> = {
  id: "kernelbook:devices",
  description: "Adds the backend picker, and the panel of devices and memory.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar, ICommandPalette, ILayoutRestorer],
  activate(
    { commands, shell },
    notebooks: INotebookTracker,
    statusBar: IStatusBar | null,
    palette: ICommandPalette | null,
    restorer: ILayoutRestorer | null,
  ) {
    const monitor = new Monitor(notebooks);
    const panel = new DevicePanel(monitor);
    const showPanel = () => shell.activateById(panel.id);
    const picker = new BackendPicker(monitor, showPanel);

    shell.add(panel, "right", { rank: 900 });
    restorer?.add(panel, panel.id);
    statusBar?.registerStatusItem("kernelbook:backend", {
      item: picker,
      align: "left",
      rank: 2,
      isActive: () => shell.currentWidget === notebooks.currentWidget,
    });
    commands.addCommand(CHOOSE_BACKEND, {
      label: "Choose GPU Backend…",
      isEnabled: () => notebooks.currentWidget !== null,
      execute: () => picker.open(),
    });
    commands.addCommand(SHOW_DEVICES, { label: "Show GPU Devices and Memory", execute: showPanel });
    for (const command of [CHOOSE_BACKEND, SHOW_DEVICES]) {
      palette?.addItem({ command, category: "kernelbook" });
    }
  },
};

export default [highlightingPlugin, errorsPlugin, heatPlugin, devicesPlugin];
