/** Elements. Text given to these stays text. */

import { element } from "../../extension/src/viewer/dom";

export { element, setText } from "../../extension/src/viewer/dom";

export function holding<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = element(tag, className);
  made.append(...children);
  return made;
}

export function button(className: string, text: string, action: () => void): HTMLButtonElement {
  const made = holding("button", className, text);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}
