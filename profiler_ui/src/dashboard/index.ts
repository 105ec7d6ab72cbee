/** The anywidget module of `%gpu dashboard`. */

import { widgetOf } from "../../../extension/src/shared/widget";
import { Dashboard } from "./dashboard";
import "./dashboard.css";
import { Session } from "./session";

export default widgetOf(Session, Dashboard);
