/** The part of a profile's time that is in view. */

const SHORTEST_US = 0.05;

export class Range {
  from = 0;
  to = 1;
  private begin = 0;
  private end = 1;

  constructor(private readonly changed: () => void) {}

  get length(): number {
    return this.to - this.from;
  }

  get isWhole(): boolean {
    return this.length >= (this.end - this.begin) * (1 - 1e-9);
  }

  /** A view of the whole stays one. */
  limit(begin: number, end: number): void {
    const wasWhole = this.isWhole;
    [this.begin, this.end] = [begin, end];
    if (wasWhole) this.showAll();
    else this.show(this.from, this.to);
  }

  show(from: number, to: number): void {
    const length = Math.min(Math.max(to - from, SHORTEST_US), this.end - this.begin);
    this.from = Math.max(Math.min((from + to - length) / 2, this.end - length), this.begin);
    this.to = this.from + length;
    this.changed();
  }

  showAll(): void {
    this.show(this.begin, this.end);
  }

  /** `share` is of the view's width, here and below. */
  timeAt(share: number): number {
    return this.from + share * this.length;
  }

  zoom(factor: number, share = 0.5): void {
    const length = Math.max(this.length / factor, SHORTEST_US);
    const from = this.timeAt(share) - share * length;
    this.show(from, from + length);
  }

  pan(share: number): void {
    this.show(this.timeAt(share), this.timeAt(1 + share));
  }

  /** Pans, if nothing of this is in view. */
  reveal(start: number, end: number): void {
    if (end < this.from || start > this.to) this.pan((start - this.from) / this.length - 0.5);
  }
}
