// One time axis for all lanes, with its zoom and its cursor.
import { GUTTER_PX, Painter } from "./canvas.js";
import { button, el, prose, show, tip } from "./dom.js";
import { duration, printable, tickLabel } from "./format.js";
import { heatMap } from "./heatmap.js";
import { busyLane, markLanes, remark, speedLane } from "./lanes.js";
import { page } from "./report.js";
import { clamp, linear } from "./scale.js";
import { Steps } from "./steps.js";

const SHORTEST_VIEW_S = 1e-4;
const REACH_PX = 3;

const ruler = () => ({
  name: "ruler", height: 20, read: () => [],
  draw(painter) {
    for (const tick of painter.time.ticks) {
      const x = painter.x(tick);
      painter.label(`${tickLabel(tick)} s`, x, 11, x > painter.width - 24 ? "right" : "center");
    }
  },
});

class TimeAxis {
  constructor(timeline) {
    this.whole = this.view = { from: timeline.start_s, to: timeline.end_s };
    /** Shares of the width, and of the heat map's height. */
    this.cursor = { x: 0.5, depth: 0 };
    this.steps = new Steps(timeline);
    this.heat = heatMap(this.steps, () => this.draw());
    const clock = this.heat ? [this.heat, ruler(), speedLane(this.steps), busyLane(this.steps)]
      : [remark("Each CPU", "Clock speeds and busy shares were not recorded. Record with `rec --freq`.")];
    const all = [...clock, ...markLanes(timeline)].filter(Boolean);
    this.isBare = !all.some((lane) => lane.draw);
    this.lanes = [...all.filter((lane) => lane.draw), ruler(), ...all.filter((lane) => !lane.draw)];
    const canvas = ({ name, height }) => el("canvas", { "data-lane": name, style: { height: `${height}px` } });
    this.canvases = new Map(this.lanes.filter((lane) => lane.draw).map((lane) => [lane, canvas(lane)]));
    this.line = el("div.cursor", { hidden: true });
    this.range = el("span.range");
    this.spoken = el("div.unseen", { role: "status" });
    this.area = el("div.lanes", {
      tabindex: 0, role: "application", "aria-label": "Time axis", "aria-describedby": "timeline-keys",
      onpointerdown: (event) => this.press(event), onpointermove: (event) => this.move(event),
      onpointerup: (event) => this.release(event), onpointerleave: () => this.leave(),
      onpointercancel: () => this.leave(), onblur: () => this.leave(), ondblclick: () => this.look(this.whole),
      onwheel: (event) => this.wheel(event), onkeydown: (event) => this.key(event),
    }, this.lanes.map((lane) => [lane.head && el("div.head", {}, lane.head), this.canvases.get(lane)]), this.line);
    new ResizeObserver(() => this.draw()).observe(this.area);
    addEventListener("themechange", () => this.draw());
  }

  get width() {
    return this.area.clientWidth - GUTTER_PX;
  }

  seconds(x) {
    return this.view.from + x * (this.view.to - this.view.from);
  }

  draw() {
    if (this.width < 1) return;
    const { from, to } = this.view;
    const time = linear(from, to, Math.max(2, this.width / 90));
    for (const [lane, canvas] of this.canvases) lane.draw(new Painter(canvas, time), this.view);
    const decimals = clamp(3 - Math.floor(Math.log10(to - from)), 0, 9);
    show(this.range, el("code", {}, `--from ${+from.toFixed(decimals)}s --to ${+to.toFixed(decimals)}s`));
  }

  /** Shows a span, moved and cut to lie within the recording. */
  look({ from, to }) {
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW_S), this.whole.to - this.whole.from);
    const start = clamp(from, this.whole.from, this.whole.to - length);
    this.view = { from: start, to: start + length };
    this.draw();
  }

  zoom(factor, x = 0.5) {
    this.look({ from: this.seconds(x - x * factor), to: this.seconds(x + (1 - x) * factor) });
  }

  pan(share) {
    this.look({ from: this.seconds(share), to: this.seconds(1 + share) });
  }

  /** Marks the shares of the width from `a` to `b`. */
  mark(a, b) {
    this.line.hidden = false;
    this.line.style.left = `${GUTTER_PX + Math.min(a, b) * this.width}px`;
    this.line.style.width = `${Math.abs(a - b) * this.width}px`;
  }

  readout(x, depth, reach) {
    const span = (reach) => ({ from: this.seconds(x - reach), to: this.seconds(x + reach) });
    const decimals = clamp(Math.ceil(-Math.log10((this.view.to - this.view.from) / this.width)), 0, 9);
    return [`${this.seconds(x).toFixed(decimals)} s`, ...this.lanes.flatMap((lane) => lane.read(span(reach), depth))];
  }

  share(event) {
    return clamp((event.clientX - this.area.getBoundingClientRect().left - GUTTER_PX) / this.width, 0, 1);
  }

  press(event) {
    if (event.button !== 0 || event.target.closest("select")) return;
    this.anchor = this.share(event);
    this.area.setPointerCapture(event.pointerId);
  }

  move(event) {
    const x = (this.cursor.x = this.share(event));
    if (event.shiftKey && this.anchor !== undefined) {
      this.pan(this.anchor - x);
      this.anchor = x;
    }
    const box = this.canvases.get(this.heat)?.getBoundingClientRect();
    const depth = box && (event.clientY - box.top) / box.height;
    this.mark(this.anchor ?? x, x);
    const lines = this.readout(x, depth >= 0 && depth < 1 ? depth : undefined, REACH_PX / this.width);
    tip(event.clientX, event.clientY, event.target.closest(".head") ? [] : lines);
  }

  release(event) {
    const [a, b] = [this.anchor, this.share(event)];
    if (Math.abs(a - b) * this.width > REACH_PX) this.look({ from: this.seconds(Math.min(a, b)), to: this.seconds(Math.max(a, b)) });
    this.leave();
  }

  leave() {
    this.anchor = undefined;
    this.line.hidden = true;
    tip(0, 0);
  }

  /** A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl. */
  wheel(event) {
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** (clamp(event.deltaY, -50, 50) / 100), this.share(event));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / this.width);
    else return;
    event.preventDefault();
  }

  key(event) {
    const { cursor } = this;
    const stride = event.shiftKey ? 0.1 : 0.01;
    const across = (by) => () => (cursor.x + by < 0 || cursor.x + by > 1 ? this.pan(by) : (cursor.x += by));
    const rows = this.heat?.rows ?? 1;
    const down = (by) => () => (cursor.depth = clamp(cursor.depth + by * (event.shiftKey ? 8 : 1) / rows, 0, 1 - 1 / rows));
    const [closer, reset] = [() => this.zoom(0.5, cursor.x), () => this.look(this.whole)];
    const action = {
      ArrowLeft: across(-stride), ArrowRight: across(stride), ArrowUp: down(-1), ArrowDown: down(1),
      "+": closer, "=": closer, "-": () => this.zoom(2, cursor.x), 0: reset, Escape: reset,
    }[event.key];
    if (!action || event.target !== this.area || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    // Half a short stride each way, so that stepping along passes over nothing.
    const lines = this.readout(cursor.x, cursor.depth + 0.5 / rows, 0.005);
    const box = this.area.getBoundingClientRect();
    this.mark(cursor.x, cursor.x);
    tip(box.left + GUTTER_PX + cursor.x * this.width, Math.max(box.top, 48) + 24, lines);
    show(this.spoken, lines.join(". "));
  }
}

function timeCard(timeline) {
  const axis = new TimeAxis(timeline);
  if (axis.isBare) return el("div.bare", {}, axis.lanes.map(({ head }) => head && el("div.head", {}, head)));
  const step = axis.heat ? ` A step of the heat map is ${duration(axis.steps.length / axis.steps.count)}.` : "";
  return [
    el("div.controls", {}, button("Zoom in", () => axis.zoom(0.5)), button("Zoom out", () => axis.zoom(2)),
      button("Reset", () => axis.look(axis.whole)), el("span.help", {}, "Drag to zoom, Shift-drag to move."), axis.range),
    axis.area, axis.spoken,
    el("p.help", { id: "timeline-keys" }, prose("Keys: `←` `→` move in time, `↑` `↓` choose a CPU, `+` `-` zoom, `0` resets."
      + `${step} The flags above narrow any report, or a more detailed page, to the span in view.`)),
  ];
}

export function timelineCard() {
  const { timelines, timed_recordings } = page;
  if (!timelines.length) {
    return el("div.card", {}, el("p.help", {}, prose("There are no times to draw. `rec` always records them; "
      + "`perf stat` does with `-I`; and for a log without any, `--interval` says how far apart its rows are.")));
  }
  const chosen = show(el("div"), timeCard(timelines[0]));
  const onchange = ({ target }) => show(chosen, timeCard(timelines[target.selectedIndex]));
  const picker = timed_recordings > 1 && el("div.controls", {},
    el("select", { "aria-label": "Recording", onchange }, timelines.map(({ name }) => el("option", {}, printable(name)))),
    el("span.help", {}, `${timelines.length} of ${tickLabel(timed_recordings)} recordings are drawn, any outliers first. The other sections cover them all.`));
  return el("div.card", {}, picker, chosen);
}
