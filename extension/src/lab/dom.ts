/** Builds an element. Strings become text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Shows what a message puts between backticks as code. */
export function withCode(message: string): (Node | string)[] {
  return message.split(/`([^`]+)`/).map((part, n) => (n % 2 ? element("code", {}, part) : part));
}
