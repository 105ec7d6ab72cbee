/** Enough of Python's syntax to colour a line by itself. */

import { holding } from "../dom";

const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from " +
  "global if import in is lambda not or pass raise return try while with yield None True False";
const TOKEN = new RegExp(
  [
    /(?<comment>#.*)/.source,
    /(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')/.source,
    /(?<meta>^\s*(?:@[\w.]+|%%?\w.*))/.source,
    /(?<number>\b\d[\w.]*)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ].join("|"),
  "g",
);
const LONGEST_LINE = 500;

export function coloured(whole: string): (Node | string)[] {
  const line = whole.length > LONGEST_LINE ? `${whole.slice(0, LONGEST_LINE)}…` : whole;
  const parts: (Node | string)[] = [];
  let end = 0;
  for (const { 0: text, index, groups = {} } of line.matchAll(TOKEN)) {
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    parts.push(line.slice(end, index), holding("span", `kb-${kind}`, text));
    end = index + text.length;
  }
  return [...parts, line.slice(end)];
}
