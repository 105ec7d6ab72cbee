/** The messages between a page and `kernelbook/notebook/_viewer_screen.py`. */

import type { AnyModel } from "@anywidget/types";

export type Model = AnyModel<{ viewer: string; subshell: string }>;

export type ControlValue = number | boolean | string;

export interface Description {
  title: string;
  device: string;
  size: [number, number];
  /** In CSS pixels, if there is room. */
  width: number;
  takesMouse: boolean;
  takesCamera: boolean;
  /** The model of each parameter's ipywidgets control. */
  controls: Record<string, string>;
}

export interface Status {
  playing: boolean;
  frame: number;
  time: number;
  kernel_seconds: number;
  accumulated: number | null;
  wanted_samples: number | null;
  nan_pixels: number;
  infinite_pixels: number;
  probe: { x: number; y: number; values: string[] } | null;
  printed: string;
  error: string | null;
}

export type FromKernel =
  | ({ type: "description" } & Description)
  | { type: "picture"; number: number; mime: string; wasRequested: boolean; status: Status }
  | { type: "status"; status: Status }
  | { type: "control"; page: string; name: string; value: ControlValue }
  | { type: "notice"; text: string }
  | { type: "pong"; page: string }
  | { type: "roll" };

export type Command = "play" | "pause" | "step" | "restart" | "resetCamera" | "save";

export type ToKernel =
  | { type: Command | "goodbye" | "leave" | "ping" }
  | { type: "hello"; keepsStill: boolean }
  | { type: "present"; keepsStill: boolean; visible: boolean }
  | { type: "painted"; number: number }
  | { type: "control"; name: string; value: ControlValue }
  | { type: "mouse"; x: number; y: number; down: boolean }
  | { type: "hover"; x: number; y: number }
  | { type: "orbit" | "pan"; dx: number; dy: number }
  | { type: "zoom"; factor: number };

export type Send = (event: ToKernel) => void;

/** Not `crypto.randomUUID`, which pages served over plain HTTP lack. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(16)).join("");
}
