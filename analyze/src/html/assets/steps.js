// The CPU-by-time table of `analyze freq --timeline`, and its reduction to a chart's columns.
import { clamp } from "./scale.js";

const UNKNOWN = 0xffff;

function unpack(base64, scale) {
  const bytes = atob(base64);
  const values = new Float32Array(bytes.length / 2);
  for (let at = 0; at < values.length; at++) {
    const whole = bytes.charCodeAt(2 * at) | (bytes.charCodeAt(2 * at + 1) << 8);
    values[at] = whole === UNKNOWN ? NaN : whole / scale;
  }
  return values;
}

/** Ways to make one of several values. NaN is an unknown value, and the state before the first. */
export const LEAST = (kept, value) => (value < kept || Number.isNaN(kept) ? value : kept);
export const MOST = (kept, value) => (value > kept || Number.isNaN(kept) ? value : kept);

export class Steps {
  constructor({ start_s, end_s, rows }) {
    [this.start, this.length] = [start_s, end_s - start_s];
    this.rows = rows.map((row) => ({
      cpu: row.cpu, busy: unpack(row.busy_permille, 10), mhz: unpack(row.busy_mhz, 1), lowest: unpack(row.lowest_mhz, 1),
    }));
    this.count = Math.max(1, ...this.rows.map((row) => row.busy.length));
  }

  /** The speeds to show first. A mostly idle machine has too few busy intervals to make a picture. */
  get tellingSpeed() {
    const known = (key) => this.rows.reduce((sum, row) => sum + row[key].filter((value) => !Number.isNaN(value)).length, 0);
    return 5 * known("lowest") > known("mhz") ? "lowest" : "mhz";
  }

  /** The least and the most of a series over all CPUs; NaN if it has no values. */
  range(key) {
    return [LEAST, MOST].map((pick) => this.rows.reduce((kept, row) => row[key].reduce(pick, kept), NaN));
  }

  /** The mean of a series over the CPUs that have a value, step by step. */
  mean(key) {
    return Float32Array.from({ length: this.count }, (_, step) => {
      let [sum, known] = [0, 0];
      for (const { [key]: values } of this.rows) {
        const value = values[Math.floor((step + 0.5) * values.length / this.count)];
        if (!Number.isNaN(value)) [sum, known] = [sum + value, known + 1];
      }
      return sum / known;
    });
  }

  /** The steps of a series that touch a span of time: the first, and the one after the last. */
  within({ length: count }, from, to) {
    const first = clamp(Math.floor((from - this.start) / this.length * count), 0, count - 1);
    return [first, clamp(Math.ceil((to - this.start) / this.length * count), first + 1, count)];
  }

  /** Several series in `count` equal columns of a span. No step falls between two columns. */
  columns(series, pick, { from, to }, count) {
    const columns = new Float32Array(count).fill(NaN);
    for (const values of series) {
      const perSecond = values.length / this.length;
      const [first, perColumn] = [(from - this.start) * perSecond, (to - from) * perSecond / count];
      for (let column = 0; column < count; column++) {
        const end = Math.min(values.length, first + (column + 1) * perColumn);
        for (let step = Math.max(0, Math.floor(first + column * perColumn)); step < end; step++) {
          columns[column] = pick(columns[column], values[step]);
        }
      }
    }
    return columns;
  }
}
