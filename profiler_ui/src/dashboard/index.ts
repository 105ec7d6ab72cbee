/** The anywidget module of `%gpu dashboard`. */

import { Dashboard } from "./dashboard";
import "./dashboard.css";
import type { Model } from "./protocol";
import { Session } from "./session";

export default function widget() {
  let session: Session;
  return {
    initialize({ model }: { model: Model }) {
      session = new Session(model);
      return () => session.close();
    },
    render({ el }: { el: HTMLElement }) {
      const dashboard = new Dashboard(el, session);
      session.add(dashboard);
      return () => {
        dashboard.retire();
        session.remove(dashboard);
      };
    },
  };
}
