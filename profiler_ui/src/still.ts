import { stillHidden } from "../../extension/src/shared/still";
import { holding } from "./dom";

/** While this is in the page, it hides the widget's still. */
export function hideStill(key: string): HTMLStyleElement {
  return holding("style", "", stillHidden(key));
}
