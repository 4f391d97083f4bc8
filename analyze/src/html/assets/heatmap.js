// The lane with a row for each CPU. A pixel shows the worst of the steps and CPUs that it covers.
import { colour } from "./canvas.js";
import { el, show } from "./dom.js";
import { figure } from "./format.js";
import { clamp } from "./scale.js";
import { LEAST, MOST } from "./steps.js";

const SHADES = 64;
const VIEWS = [
  { key: "lowest", name: "Lowest speed", unit: "MHz", pick: LEAST, blank: "mostly idle",
    help: "The slowest busy interval in each step, so that short dips show." },
  { key: "mhz", name: "Mean speed", unit: "MHz", pick: LEAST, blank: "idle", help: "The clock speed while not halted." },
  { key: "busy", name: "Busy share", unit: "%", pick: MOST, help: "The share of each step in which the CPU was not halted." },
];

/** Pixels as an image holds them: the calmest shade to the loudest, then idle, then no data. */
function palette() {
  const context = new OffscreenCanvas(SHADES + 2, 1).getContext("2d");
  const gradient = context.createLinearGradient(0, 0, SHADES, 0);
  colour("heat").split(",").forEach((stop, at, { length }) => gradient.addColorStop(at / (length - 1), stop));
  for (const [style, x, width] of [[gradient, 0, SHADES], [colour("idle"), SHADES, 1], [colour("no-data"), SHADES + 1, 1]]) {
    context.fillStyle = style;
    context.fillRect(x, 0, width, 1);
  }
  return new Uint32Array(context.getImageData(0, 0, SHADES + 2, 1).data.buffer);
}

/** The values that have the calmest and the loudest shade. Mere noise must not fill the scale. */
function extremes(steps, { key }) {
  const [low, high] = steps.range(key);
  return key === "busy" ? [0, 100] : [high, Math.round(Math.min(low, 0.75 * high))];
}

function legend({ unit, blank, calm, loud }) {
  const [low, high] = [Math.min(calm, loud), Math.max(calm, loud)];
  return [
    el("span", {}, figure(low), el(calm > loud ? "i.ramp.reversed" : "i.ramp"), `${figure(high)} ${unit}`),
    blank && el("span", {}, el("i.idle"), blank),
    el("span", {}, el("i.no-data"), "no data"),
  ];
}

const cpuName = ({ cpu }) => (cpu === null ? "All" : `CPU ${cpu}`);

export function heatMap(steps, redraw) {
  const { rows } = steps;
  const views = VIEWS.filter(({ key }) => !Number.isNaN(steps.range(key)[0])).map((view) => {
    const [calm, loud] = extremes(steps, view);
    return { ...view, calm, loud };
  });
  if (!views.length) return null;
  const [help, key] = [el("span.help"), el("span.legend")];
  let view;
  const choose = (chosen) => {
    view = chosen;
    show(help, view.help);
    show(key, legend(view));
  };
  const first = steps.tellingSpeed;
  choose(views.find(({ key }) => key === first) ?? views[0]);
  const onchange = ({ target }) => redraw(choose(views[target.selectedIndex]));
  const rowPx = clamp(Math.floor(300 / rows.length), 2, 24);
  const height = Math.min(rows.length * rowPx, 512);
  const lines = Math.min(rows.length, height);
  const rowsOf = (line) => rows.slice(Math.floor(line * rows.length / lines), Math.floor((line + 1) * rows.length / lines));

  function image(span, width) {
    const [picture, colours] = [new ImageData(width, lines), palette()];
    const pixels = new Uint32Array(picture.data.buffer);
    for (let line = 0; line < lines; line++) {
      const reduce = (key) => steps.columns(rowsOf(line).map((row) => row[key]), view.pick, span, width);
      const [values, busy] = [reduce(view.key), reduce("busy")];
      values.forEach((value, x) => {
        const shade = Math.round((SHADES - 1) * clamp((value - view.calm) / (view.loud - view.calm), 0, 1));
        pixels[line * width + x] = colours[Number.isNaN(value) ? SHADES + Number.isNaN(busy[x]) : shade];
      });
    }
    const canvas = new OffscreenCanvas(width, lines);
    canvas.getContext("2d").putImageData(picture, 0, 0);
    return canvas;
  }

  return {
    name: "heat", height, rows: rows.length,
    head: [el("b", {}, "Each CPU"),
      el("select", { "aria-label": "What the colours show", onchange },
        views.map((own) => el("option", { selected: own === view }, own.name))), help, key],
    draw(painter, span) {
      painter.context.imageSmoothingEnabled = false;
      painter.context.drawImage(image(span, Math.floor(painter.width)), 0, 0, painter.width, height);
      const every = 2 ** Math.max(0, Math.ceil(Math.log2(16 * rows.length / height)));
      for (let at = 0; at < rows.length; at += every) {
        const y = clamp((at + 0.5) * height / rows.length, 6, height - 6);
        painter.label(rows[at].cpu ?? "all", -8, y);
      }
      for (let at = 1; rowPx >= 8 && at < rows.length; at++) painter.pen("surface").fillRect(0, at * rowPx, painter.width, 1);
    },
    /** `depth` runs from 0 at the top of the lane to 1. */
    read({ from, to }, depth) {
      if (depth === undefined) return [];
      const row = rows[clamp(Math.floor(depth * rows.length), 0, rows.length - 1)];
      const [first, end] = steps.within(row.busy, from, to);
      const worst = row[view.key].subarray(first, end).reduce(view.pick, NaN);
      const at = first + Math.max(0, row[view.key].subarray(first, end).indexOf(worst));
      const parts = [["", row.mhz[at], " MHz"], ["lowest ", row.lowest[at], " MHz"], ["", row.busy[at], "% busy"]]
        .filter(([, value]) => !Number.isNaN(value)).map(([before, value, after]) => before + figure(value) + after);
      return [`${cpuName(row)}: ${parts.join(", ") || "no data"}`];
    },
  };
}
