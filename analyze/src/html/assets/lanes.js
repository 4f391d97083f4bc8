// The lanes of the time axis other than the heat map. A lane has a head and a height, draws a span
// of time, and reads out what lies in one.
import { el, prose } from "./dom.js";
import { counted, duration, figure, printable } from "./format.js";
import { clamp, largest, linear, logarithmic, roundUp, smallest } from "./scale.js";
import { LEAST, MOST } from "./steps.js";

const BOLD_IN_A_CROWD = 10;

const laneHead = (name, help, keys = []) => [
  el("b", {}, name), el("span.help", {}, prose(help)),
  el("span.legend", {}, keys.map(([pen, text]) => el("span", {}, el(`i.${pen}`), text))),
];

/** A lane that is only its head. */
export const remark = (name, text) => ({ name, head: laneHead(name, text), read: () => [] });

/** The band from the least to the most of all CPUs, and a line. */
function bandLane(steps, { name, head, up, lows, highs, line, pick, describe }) {
  const merged = (series, pick) => steps.columns(series, pick, { from: steps.start, to: steps.start + steps.length }, steps.count);
  const series = [[merged(lows, LEAST), LEAST], [merged(highs, MOST), MOST], [merged(line, pick), pick]];
  return {
    name, head, height: 76,
    draw(painter, span) {
      painter.grid(up);
      const [low, high, middle] = series.map(([values, pick]) =>
        steps.columns([values], pick, span, Math.floor(painter.width)).map((value) => painter.y(up.at(value))));
      const band = painter.pen("band");
      low.forEach((y, x) => band.fillRect(x, high[x], 1, y - high[x]));
      const pen = painter.pen("blue");
      middle.forEach((y, x) => {
        const before = Number.isNaN(middle[x - 1] ?? NaN) ? y : middle[x - 1];
        pen.fillRect(x, Math.min(y, before) - 0.75, 1, Math.abs(y - before) + 1.5);
      });
    },
    read({ from, to }) {
      const values = series.map(([values, pick]) => values.subarray(...steps.within(values, from, to)).reduce(pick, NaN));
      return values.some(Number.isNaN) ? [] : [describe(...values.map(figure))];
    },
  };
}

export function speedLane(steps) {
  const key = steps.tellingSpeed;
  const [[low], [, high]] = [steps.range(key), steps.range("mhz")];
  const lows = steps.rows.map((row) => row[key]);
  return high > 0 && bandLane(steps, {
    name: "speed", up: linear(0.9 * low, 1.05 * high, 4), lows, highs: steps.rows.map((row) => row.mhz), line: lows, pick: LEAST,
    head: laneHead("Speed", `MHz of the ${key === "lowest" ? "busy CPUs" : "CPUs while not halted"}.`, [["blue", "slowest"], ["band", "up to the fastest"]]),
    describe: (slowest, fastest) => `Speed: ${slowest} to ${fastest} MHz`,
  });
}

export function busyLane(steps) {
  const all = steps.rows.map((row) => row.busy);
  const [, busiest] = steps.range("busy");
  return busiest >= 0 && bandLane(steps, {
    name: "busy", up: linear(0, roundUp(clamp(busiest, 1, 100)), 2), lows: all, highs: all, line: [steps.mean("busy")], pick: MOST,
    head: laneHead("Busy", "The percentage of the time not halted.", [["blue", "mean of the CPUs"], ["band", "idlest to busiest"]]),
    describe: (least, most, mean) => `Busy: ${mean}% (${least} to ${most}%)`,
  });
}

const markRows = (marks) => marks.map(([start, size, label, others]) => ({ start, size, label, others }));

/** Says so if some marks stand for others. */
function markHead(name, help, marks) {
  const others = marks.reduce((sum, mark) => sum + mark.others, 0);
  const thinned = ` Of ${figure(marks.length + others)}, the largest in each of ${figure(marks.length)} slots of time is drawn.`;
  return laneHead(name, others ? help + thinned : help);
}

function markReader(marks, end, describe) {
  return ({ from, to }) => {
    const near = marks.filter((mark) => mark.start <= to && end(mark) >= from).sort((a, b) => b.size - a.size);
    if (!near.length) return [];
    const [{ start, size, label }] = near;
    const others = near.reduce((sum, mark) => sum + 1 + mark.others, -1);
    return [`${describe(size)} at ${start.toFixed(3)} s${label ? ` (${printable(label)})` : ""}`
      + (others ? `, and ${figure(others)} more nearby` : "")];
  };
}

/** A stem for each mark, as high as its size on a logarithmic scale. One without a size is a low grey tick. */
function stemLane(name, help, packed, pen, describe) {
  const marks = markRows(packed);
  const sizes = marks.map((mark) => mark.size).filter((size) => size > 0);
  const up = sizes.length > 0 && logarithmic(smallest(sizes) / 2.5, largest(sizes) * 1.5, 4);
  return {
    name, head: markHead(name, help, marks), height: up ? 84 : 28,
    draw(painter, { from, to }) {
      painter.grid(up || null);
      painter.clip();
      const visible = marks.filter(({ start }) => start >= from && start <= to);
      const ticks = painter.pen("muted");
      for (const { start, size } of visible) if (!(size > 0)) ticks.fillRect(painter.x(start) - 1, painter.y(0) - 12, 2, 12);
      const context = painter.pen(pen);
      const ranked = visible.filter(({ size }) => size > 0).sort((a, b) => b.size - a.size);
      ranked.forEach(({ start, size }, rank) => {
        // In a crowd, only those that stand out keep their full weight.
        const isBold = ranked.length < painter.width / 4 || rank < BOLD_IN_A_CROWD && size > 2 * ranked[ranked.length >> 1].size;
        const [x, y] = [Math.round(painter.x(start)), painter.y(up.at(size))];
        context.globalAlpha = isBold ? 0.45 : 0.04;
        context.fillRect(x - 1, y, 2, painter.y(0) - y);
        context.globalAlpha = 1;
        context.beginPath();
        context.arc(x, y, isBold ? 2.5 : 1.5, 0, 2 * Math.PI);
        context.fill();
      });
    },
    read: markReader(marks, (mark) => mark.start, describe),
  };
}

/** A block for each mark, whose size is its length in milliseconds. */
function spanLane(name, help, packed, pen, noun) {
  const marks = markRows(packed);
  const end = (mark) => mark.start + mark.size / 1e3;
  return {
    name, head: markHead(name, help, marks), height: 18,
    draw(painter) {
      painter.grid();
      painter.clip();
      const context = painter.pen(pen);
      for (const mark of marks) {
        // The foot shows a span that is narrower than a pixel, without making many look like one long one.
        context.fillRect(painter.x(mark.start), 2, painter.x(end(mark)) - painter.x(mark.start), 14);
        context.fillRect(painter.x(mark.start), 12, 2, 4);
      }
    },
    read: markReader(marks, end, (size) => `${noun} of ${duration(size / 1e3)}`),
  };
}

export function markLanes({ smis, stalls, episodes, losses, gaps }) {
  const length = (noun) => (us) => (us === null ? `${noun} of unknown length` : `${noun} of ${figure(us)} µs`);
  const untimed = smis?.some(([, size]) => size === null);
  return [
    episodes?.length > 0 && spanLane("Episodes", "Busy CPUs ran slower than they usually do.", episodes, "purple", "Episode"),
    smis?.length > 0
      ? stemLane("SMIs", `Their lengths in µs, on a logarithmic scale.${untimed ? " A grey tick was not timed." : ""}`, smis, "orange", length("SMI"))
      : remark("SMIs", smis ? "None." : "Not counted. Record with `rec --smi`."),
    stalls?.length > 0 && stemLane("Stalls", "Gaps of any cause that the witness saw, in µs.", stalls, "green", length("Stall")),
    losses.length > 0 && stemLane("Losses", "Records that were produced and not kept.", losses, "red", (lost) => `${counted(lost, "record")} lost`),
    gaps.length > 0 && spanLane("Gaps", "Spans without data. They are not idle time.", gaps, "red", "Gap"),
    losses.length + gaps.length === 0 && remark("Losses", "None, and no gaps."),
  ];
}
