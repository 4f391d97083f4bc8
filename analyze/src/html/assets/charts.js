// The charts that have no time axis. They are plain elements, so they follow the width and the theme.
import { card, el, percent, tipped } from "./dom.js";
import { counted, figure, tickLabel } from "./format.js";
import { figureOf, page, records } from "./report.js";
import { largest, linear, logarithmic, smallest } from "./scale.js";

function axis(scale, label) {
  const tick = (value) => el("span", { style: { left: percent(scale.at(value)) } }, tickLabel(value));
  return el("div.axis", {}, scale.ticks.map(tick), el("div", {}, label));
}

/** `bars` have `from`, `to`, a `height` and the `lines` of their tooltip. `markers` are [name, value]. */
function plot(scale, bars, markers = [], up = linear(0, largest(bars.map((bar) => bar.height)), 1)) {
  const left = (value) => percent(scale.at(value));
  const bar = ({ from, to, height, lines }) =>
    el("div.bar", { role: "img", style: { left: left(from), width: percent(scale.at(to) - scale.at(from)) }, ...tipped(lines) },
      el("div", { style: { height: percent(up.at(height)) } }));
  const marker = ([name, value]) =>
    value !== null && el(`div.marker.${name}`, { style: { left: left(value) } }, el("span", {}, `${name} ${figure(value)}`));
  return el("div.plot", {}, scale.ticks.map((tick) => el("div.rule", { style: { left: left(tick) } })),
    bars.map(bar), markers.map(marker));
}

function histogram(scale, up, bars, markers, label) {
  const area = plot(scale, bars, markers, up);
  const level = (tick) => el("div.rung", { style: { bottom: percent(up.at(tick)) } }, el("span", {}, tickLabel(tick)));
  area.prepend(...up.ticks.map(level));
  return el("div.histogram", {}, area, axis(scale, label));
}

export function smiLengths() {
  const bars = page.smi_lengths.map(([from, to, height]) =>
    ({ from, to, height, lines: [`${figure(from)} to ${figure(to)} µs`, counted(height, "SMI")] }));
  if (!bars.length) return null;
  const scale = logarithmic(bars[0].from / 2, bars.at(-1).to * 2, 14);
  const up = logarithmic(0.6, Math.max(5, 1.3 * largest(bars.map((bar) => bar.height))), 5);
  const markers = ["p50", "max"].map((name) => [name, figureOf("smi", `${name}_us`).value]);
  return card("Lengths", "How many SMIs had each length. Both axes are logarithmic, so that one long SMI shows.",
    histogram(scale, up, bars, markers, "length, µs"));
}

export function speedBands() {
  const bands = records("freq", "bands");
  if (!bands.length || "recording" in bands[0]) return null;
  const bars = bands.map(({ band_mhz, percent: height }) =>
    ({ from: band_mhz - 50, to: band_mhz + 50, height, lines: [`${figure(band_mhz)} MHz`, `${figure(height)}% of busy time`] }));
  const up = linear(0, 1.1 * largest(bars.map((bar) => bar.height)), 5);
  const markers = ["p5", "p50"].map((name) => [name, figureOf("freq", `${name}_mhz`).value]);
  return card("Speeds", "The percentage of busy time in each band of 100 MHz.",
    histogram(linear(Math.max(0, bars[0].from - 250), bars.at(-1).to + 250, 12), up, bars, markers, "clock speed, MHz"));
}

export function wallTime() {
  const names = { code: "Code", idle: "Idle", smm: "SMM", stolen: "Stolen", unknown: "Unknown" };
  const parts = Object.entries(names)
    .map(([key, name]) => ({ key, name, value: figureOf("profile", `${key}_percent`).value }))
    .filter(({ value }) => value >= 0.005);
  const text = ({ name, value }) => `${name} ${value.toFixed(2)}%`;
  return parts.length > 0 && card("Wall time", "What the watched CPUs did with their time.",
    el("div.stack", {}, parts.map((part) => el(`div.${part.key}`, { role: "img", style: { flexGrow: part.value }, ...tipped([text(part)]) }))),
    el("div.legend", {}, parts.map((part) => el("span", {}, el(`i.${part.key}`), text(part)))));
}

export function latencies() {
  const buckets = records("mem", "histogram");
  if (!buckets.length) return null;
  const scale = logarithmic(smallest(buckets.map((row) => row.from_cycles)) / 1.3,
    largest(buckets.map((row) => row.to_cycles)) * 1.3, 14);
  // Buckets differ in width, so it is a bar's area that stands for its loads.
  const bar = ({ source, from_cycles: from, to_cycles: to, samples }) => ({
    from, to, height: samples / Math.log(to / from),
    lines: [source, `${figure(from)} to ${figure(to - 1)} cycles`, counted(samples, "load")],
  });
  const ridge = (row) => {
    const bars = buckets.filter(({ source }) => source === row.source).map(bar);
    const reliable = ["p50", "p99"].filter((name) => !row.too_few_for?.includes(name));
    const shares = `${counted(row.samples, "load")}, ${figure(row.latency_percent)}% of latency`;
    return bars.length > 0 && [el("div.name", {}, el("b", {}, row.source), el("span.help", {}, shares)),
      plot(scale, bars, reliable.map((name) => [name, row[`${name}_cycles`]]))];
  };
  return card("Latency by source", "The sampled loads of each source, on one logarithmic axis. Each row has its own height.",
    el("div.ridges", {}, records("mem", "sources").map(ridge), el("div"), axis(scale, "latency, core cycles")));
}

export function nodeMatrix() {
  const pairs = records("mem", "nodes");
  if (pairs.every((pair) => pair.cpu_node === null && pair.memory_node === null)) return null;
  const nodes = (key) => [...new Set(pairs.map((pair) => pair[key]))].sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
  const name = (what, node) => (node === null ? `${what} node unknown` : `${what} on node ${node}`);
  // Hits in caches have no node, and would outshine the pairs that matter.
  const isPlaced = (pair) => pair.cpu_node !== null && pair.memory_node !== null;
  const most = largest(pairs.filter(isPlaced).map((pair) => pair.sample_percent));
  const cell = (from) => (to) => {
    const pair = pairs.find(({ cpu_node, memory_node }) => cpu_node === from && memory_node === to);
    if (!pair) return el("td", {}, el("small", {}, "no samples"));
    const strength = percent(0.05 + 0.4 * pair.sample_percent / most);
    const background = isPlaced(pair) ? `color-mix(in srgb, var(--${from === to ? "blue" : "orange"}) ${strength}, transparent)` : "var(--grid)";
    return el("td", { style: { background }, title: counted(pair.samples, "sample") },
      el("b", {}, `${figure(pair.sample_percent)}%`),
      pair.mean_cycles !== null && el("small", {}, `${figure(pair.mean_cycles)} cycles`));
  };
  const columns = nodes("memory_node");
  const row = (from) => el("tr", {}, el("th", { scope: "row" }, name("CPU", from)), columns.map(cell(from)));
  return card("Node matrix", "The share of the samples from each CPU's node to each memory node, and their mean latency. "
    + "Blue is local, and orange is remote.",
    el("div.scroll", {}, el("table.matrix", {},
      el("tr", {}, el("td"), columns.map((to) => el("th", { scope: "col" }, name("Data", to)))), nodes("cpu_node").map(row))));
}
