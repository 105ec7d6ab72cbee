/** The anywidget module of a live view. */

import "./viewer.css";

import type { Model } from "./protocol";
import { Session } from "./session";
import { Viewer } from "./viewer";

export default function widget() {
  let session: Session;
  return {
    initialize({ model }: { model: Model }) {
      session = new Session(model);
      return () => session.close();
    },
    render({ el }: { el: HTMLElement }) {
      const viewer = new Viewer(el, session);
      session.add(viewer);
      return () => {
        viewer.retire();
        session.remove(viewer);
      };
    },
  };
}
