/** Enough of each language's syntax to colour a line by itself. */

import { holding } from "../dom";

function tokens(comment: RegExp, meta: RegExp, keywords: string): RegExp {
  const kinds = [
    `(?<comment>${comment.source})`,
    /(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')/.source,
    `(?<meta>${meta.source})`,
    /(?<number>\b\d[\w.]*)/.source,
    `(?<keyword>\\b(?:${keywords.replaceAll(" ", "|")})\\b)`,
  ];
  return new RegExp(kinds.join("|"), "g");
}

const SLASHES = /\/\/.*|\/\*.*?(?:\*\/|$)/;
const IN_BRACES = "break case const continue default else false for if return struct switch true while";
const TOKENS = {
  python: tokens(
    /#.*/,
    /^\s*(?:@[\w.]+|%%?\w.*)/,
    "and as assert async await break class continue def del elif else except finally for from " +
      "global if import in is lambda not or pass raise return try while with yield None True False",
  ),
  wgsl: tokens(
    SLASHES,
    /@\w+|^%%\w.*/,
    `${IN_BRACES} alias const_assert continuing enable fn let loop override var`,
  ),
  cuda: tokens(
    SLASHES,
    /^\s*#\s*\w+|^%%\w.*/,
    `${IN_BRACES} auto constexpr do extern namespace static template typename using void ` +
      "__(?:global|device|host|shared|constant|restrict)__",
  ),
};
const LONGEST_LINE = 500;

export function coloured(whole: string, language: keyof typeof TOKENS): (Node | string)[] {
  const line = whole.length > LONGEST_LINE ? `${whole.slice(0, LONGEST_LINE)}…` : whole;
  const parts: (Node | string)[] = [];
  let end = 0;
  for (const { 0: text, index, groups = {} } of line.matchAll(TOKENS[language])) {
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    parts.push(line.slice(end, index), holding("span", `kb-${kind}`, text));
    end = index + text.length;
  }
  return [...parts, line.slice(end)];
}
