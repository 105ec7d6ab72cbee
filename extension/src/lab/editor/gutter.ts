/** A cell's line counts, as a gutter that exists only while there are any. */

import {
  Compartment,
  EditorState,
  type Extension,
  RangeSet,
  StateEffect,
  StateField,
} from "@codemirror/state";
import { type EditorView, gutter, GutterMarker } from "@codemirror/view";

import { element } from "../dom";
import type { CellCounts, LineCount } from "./counts";

/** Below this share of active lanes, the mark warns. */
const FEW_LANES = 0.75;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** With the prefixes of the profile's own display. */
function shortened(count: number): string {
  return compact.format(count).replace("K", "k").replace("B", "G");
}

function tooltip({ executions, bytes, lanes }: LineCount): string {
  return [
    executions === 1 ? "Executed once" : `Executed ${whole.format(executions)} times`,
    ...(bytes > 0 ? [`${whole.format(bytes)} bytes loaded and stored`] : []),
    ...(lanes === null ? [] : [`${Math.round(100 * lanes)}% of lanes active`]),
    "These are counts over all threads, not times.",
  ].join("\n");
}

class Marker extends GutterMarker {
  constructor(
    private readonly count: LineCount,
    private readonly most: number,
  ) {
    super();
  }

  override toDOM(): HTMLElement {
    const { executions, lanes } = this.count;
    const mark = element("span", { class: "kb-lab-lanes" });
    if (lanes !== null && executions > 0) {
      mark.dataset.lanes = lanes < FEW_LANES ? "few" : "most";
      mark.style.setProperty("--kb-lanes", String(lanes));
    }
    const attributes = { class: "kb-lab-heat", title: tooltip(this.count) };
    const node = element("div", attributes, shortened(executions), mark);
    // The root keeps lines outside the hottest loop from all looking the same.
    node.style.setProperty("--kb-heat", String(Math.sqrt(executions / Math.max(this.most, 1))));
    return node;
  }
}

const setCounts = StateEffect.define<CellCounts | null>();
const slot = new Compartment();

export const countsField = StateField.define<CellCounts | null>({
  create: () => null,
  update: (counts, { effects }) =>
    effects.reduce((kept, effect) => (effect.is(setCounts) ? effect.value : kept), counts),
});

function gutterOf({ lines, most }: CellCounts, { doc }: EditorState): Extension {
  const ranges = lines.map((each) => new Marker(each, most).range(doc.line(each.line).from));
  const markers = RangeSet.of(ranges, true);
  return gutter({ class: "kb-lab-heat-gutter", markers: () => markers });
}

function showing(counts: CellCounts | null, state: EditorState) {
  const extension = counts ? gutterOf(counts, state) : [];
  return { effects: [setCounts.of(counts), slot.reconfigure(extension)] };
}

/** An edit takes the gutter away in the same transaction, so no count is ever on the wrong line. */
export const gutterSupport: Extension = [
  slot.of([]),
  EditorState.transactionExtender.of(({ docChanged, startState }) =>
    docChanged && startState.field(countsField, false) ? showing(null, startState) : null,
  ),
];

export function showCounts(view: EditorView, counts: CellCounts | null): void {
  const shown = view.state.field(countsField, false);
  if (shown !== undefined && shown !== counts) view.dispatch(showing(counts, view.state));
}
