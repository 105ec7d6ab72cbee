/** The script of the stand-alone page that `kernelbook/profiler/_page.py` writes. */

import "./page.css";

import { holding } from "./dom";
import { Report } from "./profile/report";
import { ProfileView } from "./profile/view";

async function read(id: string): Promise<Uint8Array> {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

try {
  const report = new Report(await read("header"), await read("columns"));
  document.body.append(holding("h1", "", "kernelbook profile"), new ProfileView(report).element);
} catch (error) {
  document.body.append(`This profile cannot be shown (${String(error)}). Save it again.`);
}
