/** The messages of `_dashboard_screen.py`, and the figures of `_dashboard_figures.py`. */

import type { AnyModel } from "@anywidget/types";

import type { Spans } from "../timeline/spans";

export type Model = AnyModel<{ still: string; subshell: string }>;

export interface Row {
  cells: string[];
  colour: string;
  share: number | null;
}

export interface Table {
  title: string;
  headings: string[];
  /** So many columns hold text, and the rest figures. */
  texts: number;
  rows: Row[];
  left_out: number;
}

export interface DeviceCard {
  device: string;
  name: string;
  busy: string;
  in_use: string;
  peak: string;
  peaks: number[];
}

export interface Figures {
  span: string;
  is_idle: boolean;
  devices: DeviceCard[];
  tables: Table[];
  notes: string[];
  warning: string;
}

/** The static twin's output. */
export type Twin = Record<"text/plain" | "text/html", string>;

export interface Update {
  type: "update";
  serial: number;
  /** How often the totals have been cleared. */
  clears: number;
  figures: Figures;
  spans: ConstructorParameters<typeof Spans>[0];
  twin: Twin;
}

export type FromKernel = Update | { type: "twin"; twin: Twin } | { type: "notice"; text: string };

export type ToKernel = { type: "next"; has: number } | { type: "clear" | "stop" };
