/** While this is in the page, it hides the output that `_static_twin.py` put under a widget. */
export function hideStill(key: string): HTMLStyleElement {
  const [style, still] = [document.createElement("style"), `.kb-still-${CSS.escape(key)}`];
  style.textContent = `${still}, .jp-OutputArea-child:has(> * > ${still}) {display: none}`;
  return style;
}
