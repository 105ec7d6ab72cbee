/** Batches events, and merges them while the kernel is not reading, so that none pile up. */

import type { ToKernel } from "./protocol";

const BATCHES_A_PING = 30;

export class Outbox {
  private events: ToKernel[] = [];
  private isOpen = false;
  private sincePing = 0;
  private awaitsPong = false;

  constructor(private readonly transmit: (events: ToKernel[]) => void) {}

  /** Also after a lost connection, which may have lost a pong. */
  open(): void {
    this.isOpen = true;
    this.sincePing = 0;
    this.pong();
  }

  close(): void {
    this.isOpen = false;
  }

  pong(): void {
    this.awaitsPong = false;
    this.flush();
  }

  add(event: ToKernel): void {
    const index = this.events.map((each) => topic(each)).lastIndexOf(topic(event));
    const earlier = this.events[index];
    const both = earlier && merged(earlier, event);
    if (both) this.events.splice(index, 1);
    this.events.push(both ?? event);
    queueMicrotask(() => this.flush());
  }

  private flush(): void {
    if (!this.isOpen || this.events.length === 0) return;
    if (this.sincePing >= BATCHES_A_PING) {
      if (this.awaitsPong) return;
      this.events.push({ type: "ping" });
      this.awaitsPong = true;
      this.sincePing = 0;
    }
    this.sincePing += 1;
    this.transmit(this.events.splice(0));
  }
}

function topic(event: ToKernel): string {
  if (event.type === "control") return `control ${event.name}`;
  return event.type === "leave" ? "hover" : event.type;
}

/** One event with the effect of both, if there is one. */
function merged(earlier: ToKernel, later: ToKernel): ToKernel | undefined {
  if ("dx" in earlier && "dx" in later) {
    return { ...later, dx: earlier.dx + later.dx, dy: earlier.dy + later.dy };
  }
  if ("factor" in earlier && "factor" in later) {
    return { ...later, factor: Math.min(Math.max(earlier.factor * later.factor, 1e-3), 1e3) };
  }
  if ("down" in earlier && "down" in later && earlier.down !== later.down) return undefined;
  return later.type === "step" ? undefined : later;
}
