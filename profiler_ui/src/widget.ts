/** The anywidget module of a profile. Until the kernel has answered, the still stays in view. */

import type { AnyModel } from "@anywidget/types";

import { reviveIfDeaf } from "../../extension/src/shared/revival";
import { Report } from "./profile/report";
import { ProfileView } from "./profile/view";
import { hideStill } from "./still";

type Model = AnyModel<{ still: string }>;

function fetchReport(model: Model): Promise<Report> {
  return new Promise((resolve) => {
    const receive = (_: unknown, [header, columns]: DataView[]) => {
      if (!header || !columns) return;
      model.off("msg:custom", receive);
      resolve(new Report(header, columns));
    };
    model.on("msg:custom", receive);
    const ask = () => {
      try {
        model.send({ type: "fetch" });
      } catch {
        // An exported page has the widget's state, but no kernel.
      }
    };
    ask();
    void reviveIfDeaf(model, model.get("still"), ask);
  });
}

export default function widget() {
  let report: Promise<Report>;
  return {
    initialize({ model }: { model: Model }) {
      report = fetchReport(model);
    },
    render({ model, el }: { model: Model; el: HTMLElement }) {
      let view: ProfileView | undefined;
      let isGone = false;
      void report.then((arrived) => {
        if (isGone) return;
        view = new ProfileView(arrived);
        el.append(hideStill(model.get("still")), view.element);
      });
      return () => {
        isGone = true;
        view?.close();
        el.replaceChildren();
      };
    },
  };
}
