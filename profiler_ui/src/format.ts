/** Figures as text, as in `kernelbook/profiler/_finding.py`. */

const three = (value: number) => String(Number(value.toPrecision(3)));

function scaled(amount: number, units: string[]): string {
  let unit = 0;
  for (; amount >= 999.5 && unit < units.length - 1; unit++) amount /= 1000;
  return `${amount < 999.5 ? three(amount) : count(Math.round(amount))} ${units[unit]}`;
}

export function duration(us: number): string {
  return scaled(us, ["µs", "ms", "s"]);
}

export function bytes(size: number): string {
  return scaled(size, ["B", "kB", "MB", "GB", "TB"]);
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
