// Numbers and column names as people read them, the same in every locale.

const UNITS = Object.entries({
  per_kilo_instruction: "per 1k instr.", per_s: "per s", percent: "%", mhz: "MHz", us: "µs", ms: "ms",
  ns: "ns", s: "s", mb: "MB", watts: "W", cycles: "cycles",
});
const ACRONYMS = /\b(smi|smm|cpu|bios|pid|tid|pmu|hitm|id|l[123])(s?)\b/g;
/** Whole numbers that name something, and so take no commas. */
const IDENTIFIER = /^(pid|tid|line|cpu|config1|sample_type)$|_id$|^(time|start|end)_ns$/;

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const shortest = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12 });

/** Three significant digits, or all the digits before the point. */
export const figure = (number) =>
  (Number.isInteger(number) || Math.abs(number) >= 99.95 ? whole : threeDigits).format(number);

export const tickLabel = (number) => shortest.format(number);

export const counted = (number, noun) => `${whole.format(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const units = [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([size]) => seconds >= (size > 1 ? 2 * size : size)) ?? [1e-9, "ns"];
  return `${figure(seconds / size)} ${unit}`;
}

/** "busy_mhz" is { label: "busy", unit: "MHz" }. */
export function heading(name) {
  if (name === "mhz") return { label: "MHz" };
  const [suffix, unit] = UNITS.find(([suffix]) => name.endsWith(`_${suffix}`)) ?? [];
  const words = (suffix ? name.slice(0, -suffix.length - 1) : name).replaceAll("_", " ");
  return { label: words.replace(ACRONYMS, (_, word, plural) => word.toUpperCase() + plural), unit };
}

export function title(name) {
  const { label } = heading(name);
  return /^p\d/.test(label) ? label : label[0].toUpperCase() + label.slice(1);
}

/** Control characters, and those that reverse the text around them, are spelled out. */
export const printable = (text) =>
  text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`);

export function cellText(value, { name, kind }) {
  if (value === null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (["started", "wall_time"].includes(name)) return value.replace(/T(.*?)(\.0+)?Z$/, " $1 UTC");
  if (kind !== "number" || IDENTIFIER.test(name)) return printable(String(value));
  // A whole number too large for a float comes as its digits.
  if (typeof value === "string") return /^-?\d+$/.test(value) ? whole.format(BigInt(value)) : value;
  if (name === "start_s") return value.toFixed(3);
  return name.endsWith("percent") && !(value > 1e-6 && value < 0.1) ? value.toFixed(2) : figure(value);
}
