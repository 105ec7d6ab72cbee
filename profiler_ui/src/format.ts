/** Figures as text, as in `kernelbook/profiler/_report.py`. */

const three = (value: number) => String(Number(value.toPrecision(3)));

export function duration(us: number): string {
  if (us < 999.5) return `${three(us)} µs`;
  if (us < 999_500) return `${three(us / 1e3)} ms`;
  return `${(us / 1e6).toFixed(2)} s`;
}

export function bytes(size: number): string {
  for (const [unit, shift] of [["GiB", 30], ["MiB", 20], ["KiB", 10]] as const) {
    if (size >= 2 ** shift) return `${(size / 2 ** shift).toFixed(1)} ${unit}`;
  }
  return `${size} B`;
}

export function count(number: number): string {
  return number.toLocaleString("en-US");
}

export function speed(size: number, us: number): string {
  return `${three(size / us / 1e3)} GB/s`;
}

/** A moment, with enough decimals to tell it from one that is `step` later. */
export function moment(us: number, step: number, latest = us): string {
  const [unit, size] = latest >= 1e6 ? ["s", 1e6] : latest >= 1e3 ? ["ms", 1e3] : ["µs", 1];
  const decimals = Math.ceil(-Math.log10(step / size) - 1e-9);
  return `${(us / size).toFixed(Math.min(Math.max(decimals, 0), 9))} ${unit}`;
}

/** A file goes by its name. */
export function place(cell: string, line: number): string {
  const name = cell.replace(/^.*[/\\]/, "");
  return line ? `${name}, line ${line}` : name;
}
