// Maps values to a share of an axis, from 0 to 1, and chooses its ticks.

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export const largest = (values) => values.reduce((most, value) => (value > most ? value : most), -Infinity);

export const smallest = (values) => values.reduce((least, value) => (value < least ? value : least), Infinity);

/** The first of 1, 2, 5, 10, 20... times a power of ten that is at least `least`. */
export function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

export function linear(low, high, mostTicks) {
  const step = roundUp((high - low) / mostTicks);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  const ticks = Array.from({ length }, (_, at) => (first + at) * step + 0);
  return { at: (value) => (value - low) / (high - low), ticks };
}

export function logarithmic(low, high, mostTicks) {
  const decades = Math.log10(high / low);
  const choices = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3]];
  const factors = choices.find((factors) => factors.length * decades <= mostTicks) ?? [1];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(decades / mostTicks)) {
    ticks.push(...factors.map((factor) => factor * 10 ** power).filter((tick) => tick >= low && tick <= high));
  }
  return { at: (value) => Math.log10(Math.max(value, low) / low) / decades, ticks };
}
