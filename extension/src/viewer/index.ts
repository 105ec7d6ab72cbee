/** The anywidget module of a live view. */

import "./viewer.css";

import { widgetOf } from "../shared/widget";
import { Session } from "./session";
import { Viewer } from "./viewer";

export default widgetOf(Session, Viewer);
