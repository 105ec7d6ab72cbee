/** A picture as the notebook's still. */

import type { Bundle } from "../shared/still";

/** As in `_viewer_still.py`. */
const LARGEST_PNG = 256 * 1024;

export interface Picture {
  number: number;
  mime: string;
  bytes: Uint8Array<ArrayBuffer>;
  bitmap: ImageBitmap;
}

export function asStill(picture: Picture, old: Bundle): Bundle {
  const [mime, encoded] = encode(picture);
  const html = [old["text/html"]].flat().join("");
  return {
    "text/plain": old["text/plain"] ?? "",
    "text/html": html.replace(/src="data:[^"]*"/, `src="data:${mime};base64,${encoded}"`),
    [mime]: encoded,
  };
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
