/**
 * Writes the latest picture into the notebook's still when JupyterLab saves.
 *
 * Python's updates of that output cost traffic, and no longer arrive after a reload.
 */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";

import type { Model } from "./protocol";

/** As in `_viewer_still.py`. */
const LARGEST_PNG = 256 * 1024;

export interface Picture {
  number: number;
  mime: string;
  bytes: Uint8Array<ArrayBuffer>;
  bitmap: ImageBitmap;
}

export class StillKeeper {
  private readonly context: NotebookPanel["context"] | undefined;
  private written: Picture | undefined;

  constructor(
    private readonly model: Model,
    private readonly latest: () => Picture | undefined,
  ) {
    const manager = model.widget_manager as { context?: NotebookPanel["context"] } | undefined;
    this.context = manager?.context?.saveState ? manager.context : undefined;
    this.context?.saveState.connect(this.onSave);
  }

  get isAble(): boolean {
    return this.context !== undefined;
  }

  close(): void {
    this.context?.saveState.disconnect(this.onSave);
    this.write();
  }

  private readonly onSave = (_: unknown, state: string): void => {
    if (state === "started") this.write();
  };

  private write(): void {
    const picture = this.latest();
    if (!picture || picture === this.written || !this.context || this.context.isDisposed) return;
    this.written = picture;
    for (const cell of this.context.model.cells) {
      if (cell.type !== "code") continue;
      const { outputs } = cell as ICodeCellModel;
      for (let index = 0; index < outputs.length; index++) {
        const { data, metadata } = outputs.get(index);
        const mark = metadata.kernelbook as { still?: string } | undefined;
        if (mark?.still !== this.model.get("viewer")) continue;
        const [mime, encoded] = encode(picture);
        const html = [data["text/html"] as string | string[]].flat().join("");
        outputs.set(index, {
          ...outputs.get(index).toJSON(),
          data: {
            "text/plain": data["text/plain"] as string,
            "text/html": html.replace(/src="data:[^"]*"/, `src="data:${mime};base64,${encoded}"`),
            [mime]: encoded,
          },
        });
      }
    }
  }
}

function encode({ mime, bytes, bitmap }: Picture): [mime: string, base64: string] {
  if (mime === "image/jpeg" || bytes.length <= LARGEST_PNG) {
    return [mime, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))];
  }
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  return ["image/jpeg", canvas.toDataURL("image/jpeg", 0.92).replace(/^.*,/, "")];
}
