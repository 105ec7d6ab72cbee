/** Gives a `%%gpu` cell the language of its body, as kernelbook/notebook/_flags.py decides it. */

import type { Language } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";

import { cuda, wgsl } from "./languages";

const HEADING = /^\s*%%gpu(?!\S)(.*)/;
/** Strings and comments are matched too, so that a flag inside one is passed over. */
const LANG_FLAG = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*|\s--lang(?:=|\s)\s*["']?(\w+)/g;
const PYTHON_LONG_STRING = /("""|''')[^]*?(?:\1|$)/g;
const PYTHON_FUNCTION = /^[ \t]*def\s+\w+\s*\(/m;
const WGSL_SIGN = /^[ \t]*(@compute\b|@group\s*\(.*\bvar\b|fn\s+\w+\s*\()/m;
const CUDA_SIGN = /^[ \t]*(extern\s+"C"\s+)?__(global|device)__\s(?!\s*=)/m;

/** Choosing by identity, so that an unchanged language is not parsed afresh. */
const OVERRIDES = new Map<Language | null, Extension>([
  [wgsl, Prec.highest(wgsl)],
  [cuda, Prec.highest(cuda)],
  [null, []],
]);

/** Null leaves the cell to JupyterLab. */
function languageOf(cell: string): Language | null {
  const heading = HEADING.exec(cell);
  if (!heading) return null;
  const named = [...(heading[1] ?? "").matchAll(LANG_FLAG)].find((match) => match[1]);
  const name = named?.[1]?.toLowerCase();
  if (name) return name === "wgsl" ? wgsl : name === "cuda" ? cuda : null;
  // The kernel asks whether the body parses as Python, which half-typed Python would fail.
  const code = cell.slice(heading[0].length).replace(PYTHON_LONG_STRING, "");
  if (PYTHON_FUNCTION.test(code)) return null;
  return WGSL_SIGN.test(code) ? wgsl : CUDA_SIGN.test(code) ? cuda : null;
}

export function highlighting(initialText: string): Extension {
  const compartment = new Compartment();
  const overrideFor = (text: string) => OVERRIDES.get(languageOf(text)) ?? [];
  return [
    compartment.of(overrideFor(initialText)),
    EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
      if (!docChanged) return null;
      const override = overrideFor(newDoc.toString());
      if (override === compartment.get(startState)) return null;
      return { effects: compartment.reconfigure(override) };
    }),
  ];
}
