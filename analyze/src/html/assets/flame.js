// The flame graph, with callers on top. A frame's width is its share of the profiled event.
import { button, card, el, percent, show, tip, tipped } from "./dom.js";
import { counted, figure, printable } from "./format.js";
import { figureOf, page } from "./report.js";

const FRAME_PX = 20;
const NARROWEST = 0.001;
const HUES = 5;

function callTree({ names, frames }) {
  const nodes = frames.map(([, name, period, samples]) => ({ name: printable(names[name]), period, samples, callees: [] }));
  frames.slice(1).forEach(([caller], at) => {
    nodes[at + 1].caller = nodes[caller];
    nodes[caller].callees.push(nodes[at + 1]);
  });
  return nodes[0];
}

const hue = (name) => [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 0) % HUES;

/** The frame that an arrow key leads to. */
function neighbour(node, key) {
  const siblings = node.caller?.callees ?? [];
  const at = siblings.indexOf(node);
  return { ArrowUp: node.caller, ArrowDown: node.callees[0], ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1] }[key];
}

export function flameGraph() {
  if (!page.flame?.frames[0][2]) return null;
  const root = callTree(page.flame);
  const share = (period) => `${figure(100 * period / root.period)}%`;
  const event = printable(figureOf("profile", "event").value);
  const [area, found, drawn] = [el("div.flame"), el("span.help", { role: "status" }), new Map()];
  let [zoomed, search] = [root, ""];
  const matches = (node) => search !== "" && node !== root && node.name.toLowerCase().includes(search);
  const matched = (node) => (matches(node) ? node.period : node.callees.reduce((sum, own) => sum + matched(own), 0));

  function zoom(node) {
    zoomed = node;
    draw();
    drawn.get(node).focus({ preventScroll: true });
    tip(0, 0);
  }

  function place(node, depth, left, width) {
    const onkeydown = (press) => {
      if (press.key === "Escape") zoom(root);
      if (!press.key.startsWith("Arrow")) return;
      press.preventDefault();
      drawn.get(neighbour(node, press.key))?.focus();
    };
    drawn.set(node, button(width > 0.02 ? node.name : "", () => zoom(node), {
      class: matches(node) ? "match" : search ? "faded" : `hue${hue(node.name)}`,
      tabindex: node === zoomed ? 0 : -1,
      style: { left: percent(left), width: percent(width), top: `${depth * FRAME_PX}px` },
      onkeydown,
      ...tipped([node.name, `${share(node.period)} of ${event}, ${counted(node.samples, "sample")}`]),
    }));
  }

  /** Places a frame and its callees, and returns the depth below the deepest. */
  function descend(node, depth, left) {
    place(node, depth, left, node.period / zoomed.period);
    let deepest = depth + 1;
    for (const callee of node.callees.filter((own) => own.period / zoomed.period >= NARROWEST)) {
      deepest = Math.max(deepest, descend(callee, depth + 1, left));
      left += callee.period / zoomed.period;
    }
    return deepest;
  }

  function draw() {
    const callers = [];
    for (let node = zoomed.caller; node; node = node.caller) callers.unshift(node);
    drawn.clear();
    callers.forEach((node, depth) => place(node, depth, 0, 1));
    area.style.height = `${descend(zoomed, callers.length, 0) * FRAME_PX}px`;
    show(area, [...drawn.values()]);
    found.textContent = search && `${share(matched(root))} in frames that match`;
  }
  draw();

  const oninput = ({ target }) => draw((search = target.value.toLowerCase()));
  const { left_out_period } = page.flame;
  return card("Flame graph",
    `Each process, then the functions that it was in, as wide as their share of ${event}. `
      + "Click a frame to zoom in; or use the arrow keys, Enter and Escape.",
    el("div.controls", {}, el("input", { type: "search", placeholder: "Find a function", "aria-label": "Find a function", oninput }),
      button("Reset zoom", () => zoom(root)), found),
    el("div.scroll", {}, area),
    root.callees.every((process) => process.callees.every((own) => !own.callees.length))
      && el("p.help", {}, "No callers are known. Record them with ", el("code", {}, "rec --profile -g"), "."),
    left_out_period !== null && el("p.help.cut", {}, `Frames of ${share(left_out_period)} or less may be left out. For all: `,
      el("code", {}, `analyze profile INPUT --folded ${page.filters}`.trim())));
}
