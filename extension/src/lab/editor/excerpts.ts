/** Reads the excerpts that kernelbook/ir/_source.py puts into an error's message. */

import type { CellLine } from "./cells";

export interface Excerpt extends CellLine {
  text: string;
  carets: string;
}

const EXCERPT = /^ {2}Cell In\[(\d+)\], line (\d+)\n {4}(.*)\n {4}( *\^+)$/gm;
const ELLIPSIS = "…";
/** The characters that have two carets under them. */
const WIDE =
  /[\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/u;

export function excerptsIn(message: string): Excerpt[] {
  return [...message.matchAll(EXCERPT)].map(([, count, line, text = "", carets = ""]) => ({
    count: Number(count),
    line: Number(line),
    text,
    carets,
  }));
}

/** The problem and the fix: what is left without the indented lines that give places. */
export function summaryOf(message: string): string {
  return message.replace(/\n {2}.*/g, "").trim();
}

function offsetOfColumn(text: string, column: number): number {
  let offset = 0;
  for (const letter of text) {
    if (column <= 0) break;
    column -= WIDE.test(letter) ? 2 : 1;
    offset += letter.length;
  }
  return offset;
}

/** Where the excerpt's text starts in a line. It has no indentation, and a long one is cut. */
function startIn(line: string, text: string): number | undefined {
  if (line.trimStart() === text.trimStart()) return line.length - text.length;
  const [cutHead, cutTail] = [text.startsWith(ELLIPSIS), text.endsWith(ELLIPSIS)];
  const kept = text.slice(+cutHead, text.length - +cutTail);
  const at = cutTail ? line.indexOf(kept) : line.lastIndexOf(kept);
  if (at < 0 || (!cutHead && line.slice(0, at).trim())) return undefined;
  return cutTail || at + kept.length === line.length ? at - +cutHead : undefined;
}

/** The offsets that the carets point at in a line, unless it is not the excerpt's line. */
export function spanIn(line: string, { text, carets }: Excerpt): [number, number] | undefined {
  const start = startIn(line.replaceAll("\t", " ").trimEnd(), text);
  if (start === undefined) return undefined;
  const offset = (column: number) => Math.max(0, start + offsetOfColumn(text, column));
  return [offset(carets.indexOf("^")), offset(carets.length)];
}
