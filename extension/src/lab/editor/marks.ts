/** An error in the editor: its span underlined, and its message under the line. */

import { type Range, StateEffect, StateField, type Text } from "@codemirror/state";
import { Decoration, EditorView, WidgetType } from "@codemirror/view";

import { element, withCode } from "../dom";

export interface Mark {
  /** What the mark is removed by. */
  owner: object;
  line: number;
  span: [number, number];
  message: string;
}

export const addMark = StateEffect.define<Mark>();
/** Those of an owner, or with null all. */
export const removeMarks = StateEffect.define<object | null>();

class Message extends WidgetType {
  constructor(private readonly text: string) {
    super();
  }

  override eq(other: Message): boolean {
    return other.text === this.text;
  }

  toDOM(): HTMLElement {
    return element("div", { class: "kb-lab-error-message", role: "note" }, ...withCode(this.text));
  }
}

function decorate(marks: readonly Mark[], doc: Text): Range<Decoration>[] {
  // A cell and a live view may report the same error.
  const distinct = new Map(marks.map((m) => [[m.line, m.span, m.message].join(), m]));
  return [...distinct.values()].flatMap(({ line, span: [start, end], message }) => {
    const { from, to } = doc.line(line);
    const underline = Decoration.mark({ class: "kb-lab-error-span" });
    return [
      ...(start < end ? [underline.range(from + start, from + end)] : []),
      Decoration.widget({ widget: new Message(message), block: true, side: 1 }).range(to),
    ];
  });
}

export const marksField = StateField.define<readonly Mark[]>({
  create: () => [],
  update(marks, { docChanged, effects }) {
    if (docChanged && marks.length) return [];
    for (const effect of effects) {
      if (effect.is(addMark)) marks = [...marks, effect.value];
      if (effect.is(removeMarks)) {
        marks = effect.value ? marks.filter(({ owner }) => owner !== effect.value) : [];
      }
    }
    return marks;
  },
  provide: (field) =>
    EditorView.decorations.compute([field], (state) =>
      Decoration.set(decorate(state.field(field), state.doc), true),
    ),
});
