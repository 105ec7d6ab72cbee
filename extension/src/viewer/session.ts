/** One live view as this page knows it. Each output that shows it is a `Display`. */

import { Line } from "../shared/line";
import { StillKeeper } from "../shared/still";
import { Controls } from "./controls";
import { Outbox } from "./outbox";
import type { Description, FromKernel, Model, Send, Status, ToKernel } from "./protocol";
import { randomId } from "./protocol";
import { asStill, type Picture } from "./still";

export interface Display {
  readonly isVisible: boolean;
  describe(description: Description): void;
  paint(picture: Picture): void;
  report(status: Status): void;
  notify(text: string): void;
  /** The kernel has gone, so the still takes over. */
  retire(): void;
}

const FOLLOW_UP_MS = 4000;
const UNPROMPTED: ToKernel["type"][] = ["hello", "present", "goodbye", "painted", "hover", "leave"];
const HELD_UP = "This waits until the running cell ends. With ipykernel 7 or newer it need not.";

export class Session {
  readonly id: string;
  private readonly page = randomId();
  private readonly displays = new Set<Display>();
  private readonly ended = new AbortController();
  private readonly line: Line;
  private readonly outbox: Outbox;
  private readonly controls: Controls;
  private readonly still: StillKeeper<Picture>;
  private description: Description | undefined;
  private status: Status | undefined;
  private picture: Picture | undefined;
  /** Decoded, and waiting for the browser's next frame. */
  private readonly ready: Picture[] = [];
  private decoding: Promise<void> = Promise.resolve();
  private isVisible = false;
  private wantsFile = false;
  private followUpTimer: number | undefined;

  constructor(model: Model) {
    this.id = model.get("viewer");
    this.line = new Line(model, this.id, this.greet, this.close);
    this.outbox = new Outbox((events) => this.line.send(this.addressed(events)));
    this.controls = new Controls(model, this.send);
    this.still = new StillKeeper(model.widget_manager, this.id, () => this.picture, asStill);

    const { signal } = this.ended;
    model.on("msg:custom", (message: FromKernel, buffers: DataView[]) => {
      if (!signal.aborted) this.receive(message, buffers);
    });
    document.addEventListener("visibilitychange", () => this.checkVisibility(), { signal });
    window.addEventListener("pagehide", () => this.send({ type: "goodbye" }), { signal });
    window.addEventListener("pageshow", () => void this.line.open(), { signal });
  }

  readonly send: Send = (event) => {
    if (event.type === "save") this.wantsFile = true;
    const isPrompted = event.type === "mouse" ? event.down : !UNPROMPTED.includes(event.type);
    if (isPrompted && this.line.isHeldUp) this.notify(HELD_UP);
    this.outbox.add(event);
  };

  add(display: Display): void {
    this.displays.add(display);
    if (this.ended.signal.aborted) return;
    if (this.description) display.describe(this.description);
    if (this.status) display.report(this.status);
    if (this.picture) display.paint(this.picture);
  }

  remove(display: Display): void {
    this.displays.delete(display);
    this.checkVisibility();
  }

  checkVisibility(isAsked = false): void {
    const visible = !document.hidden && [...this.displays].some((each) => each.isVisible);
    if (visible === this.isVisible && !isAsked) return;
    this.isVisible = visible;
    this.send({ type: "present", keepsStill: this.still.isAble, visible });
  }

  readonly close = (): void => {
    if (this.ended.signal.aborted) return;
    this.ended.abort();
    clearTimeout(this.followUpTimer);
    this.outbox.close();
    this.line.close(this.addressed([{ type: "goodbye" }]));
    this.still.close();
    for (const display of this.displays) display.retire();
    for (const picture of [this.picture, ...this.ready.splice(0)]) picture?.bitmap.close();
    this.picture = undefined;
  };

  private readonly greet = (): void => {
    this.send({ type: "hello", keepsStill: this.still.isAble });
    this.outbox.open();
  };

  private addressed(events: ToKernel[]): object {
    return { viewer: this.id, page: this.page, events };
  }

  private receive(message: FromKernel, [data]: DataView[]): void {
    switch (message.type) {
      case "description":
        this.description = message;
        void this.controls.adopt(message.controls);
        for (const display of this.displays) display.describe(message);
        break;
      case "picture":
        if (data) this.decode(message, data);
        clearTimeout(this.followUpTimer);
        if (message.mime === "image/jpeg") this.expectFollowUp(FOLLOW_UP_MS);
        this.report(message.status);
        break;
      case "status":
        this.report(message.status);
        break;
      case "control":
        if (message.page !== this.page) this.controls.show(message.name, message.value);
        break;
      case "notice":
        this.notify(message.text);
        break;
      case "pong":
        if (message.page === this.page) this.outbox.pong();
        break;
      case "roll":
        this.checkVisibility(true);
        break;
    }
  }

  /**
   * A JPEG is always followed by another picture, unless the server dropped that during a flood
   * of messages. The kernel would then wait for its acknowledgement for ever.
   */
  private expectFollowUp(delay: number): void {
    this.followUpTimer = window.setTimeout(() => {
      if (!this.isVisible) return;
      this.checkVisibility(true);
      this.expectFollowUp(Math.min(2 * delay, 60_000));
    }, delay);
  }

  private report(status: Status): void {
    this.status = status;
    for (const display of this.displays) display.report(status);
  }

  private notify(text: string): void {
    for (const display of this.displays) display.notify(text);
  }

  private decode(header: FromKernel & { type: "picture" }, data: DataView): void {
    const { number, mime } = header;
    const bytes = new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
    const blob = new Blob([bytes], { type: mime });
    if (header.wasRequested && this.wantsFile) {
      this.wantsFile = false;
      download(blob, `${this.description?.title ?? "view"}-${header.status.frame}.png`);
    }
    if (!this.isVisible) return; // Coming into sight asks for the picture again.
    // Pictures decode side by side, off this thread, and then take their turn.
    const bitmap = createImageBitmap(blob).catch(() => undefined);
    this.decoding = this.decoding.then(async () => {
      const decoded = await bitmap;
      if (this.ended.signal.aborted) {
        decoded?.close();
      } else if (!decoded) {
        this.notify("The browser could not decode a picture. Try a smaller size.");
        this.send({ type: "painted", number });
      } else if (this.ready.push({ number, mime, bytes, bitmap: decoded }) === 1) {
        requestAnimationFrame(this.paint);
      }
    });
  }

  /** Acknowledging from here holds the kernel to the rate at which the screen is drawn. */
  private readonly paint = (): void => {
    for (const late of this.ready.splice(0, this.ready.length - 2)) late.bitmap.close();
    const picture = this.ready.shift();
    if (!picture) return;
    if (this.ready.length > 0) requestAnimationFrame(this.paint);
    this.picture?.bitmap.close();
    this.picture = picture;
    this.send({ type: "painted", number: picture.number });
    for (const display of this.displays) display.paint(picture);
  };
}

function download(blob: Blob, name: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name.replace(/[^\p{L}\p{N}_.-]+/gu, "_");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
