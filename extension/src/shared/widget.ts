/** An anywidget module in which one session serves every output that shows the widget. */

interface Session<Display> {
  add(display: Display): void;
  remove(display: Display): void;
  close(): void;
}

export function widgetOf<Model, Display extends { retire(): void }, S extends Session<Display>>(
  makeSession: new (model: Model) => S,
  makeDisplay: new (node: HTMLElement, session: S) => Display,
) {
  return () => {
    let session: S;
    return {
      initialize({ model }: { model: Model }) {
        session = new makeSession(model);
        return () => session.close();
      },
      render({ el }: { el: HTMLElement }) {
        const display = new makeDisplay(el, session);
        session.add(display);
        return () => {
          display.retire();
          session.remove(display);
        };
      },
    };
  };
}
