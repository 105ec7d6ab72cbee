/** Gives a `%%gpu` cell the language of its body. */

import type { Language } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";

import { cuda, wgsl } from "./languages";
import { languageBySigns } from "./signs";

const HEADING = /^\s*%%gpu(?!\S)(.*)/;
/** Strings and comments are matched too, so that a flag inside one is passed over. */
const LANG_FLAG = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*|\s--lang(?:=|\s)\s*["']?(\w+)/g;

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
  const name = named?.[1]?.toLowerCase() ?? languageBySigns(cell.slice(heading[0].length));
  return name === "wgsl" ? wgsl : name === "cuda" ? cuda : null;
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
