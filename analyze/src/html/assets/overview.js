// What the page opens with: whose recording it is, the findings, and how far the data can be trusted.
import { card, el } from "./dom.js";
import { cellText, counted, duration, printable } from "./format.js";
import { figureOf, findingList, page, tile, valueWithUnit } from "./report.js";

const HEADLINES = [
  ["smi", "smi_count", "SMIs"], ["smi", "max_us", "Longest SMI"], ["freq", "busy_mhz", "Clock speed"],
  ["freq", "episode_count", "Slow episodes"], ["freq", "busy_percent", "Busy"], ["mem", "p50_cycles", "Median load"],
  ["mem", "p99_cycles", "p99 load"], ["mem", "remote_percent", "Remote loads"], ["branch", "miss_percent", "Branch misses"],
  ["cache", "l3_miss_percent", "L3 misses"], ["smi", "smm_percent", "In SMM"], ["profile", "idle_percent", "Idle"],
];
const MOST_HEADLINES = 6;

const fact = (name) => figureOf("info", name);

export function subject() {
  const [host, recordings] = [fact("host").value, fact("recordings").value];
  return printable(host ?? (recordings > 1 ? counted(recordings, "recording") : fact("format").value));
}

export function masthead() {
  const known = (name, describe) => fact(name).value !== null && describe(fact(name).value);
  const facts = [
    fact("host").value !== null && fact("recordings").value > 1 && counted(fact("recordings").value, "recording"),
    known("cpu_model", printable), known("cpus", (cpus) => counted(cpus, "CPU")),
    known("kernel", (kernel) => `kernel ${printable(kernel)}`),
    known("started", (time) => cellText(time.replace(/\.\d+/, ""), fact("started"))), known("duration_s", duration),
  ];
  return el("header", {}, el("h1", {}, subject()),
    el("p.facts", {}, facts.filter(Boolean).map((text) => el("span", {}, text)),
      page.filters && el("span", {}, "only ", el("code", {}, page.filters))));
}

/** Every report repeats the warnings about the recording as a whole. */
export const isAboutRecording = ({ level, text }) =>
  level === "warning" && page.reports.info.findings.some((own) => own.text === text);

function findingsAt(...levels) {
  const own = ([report, { findings }]) => findings
    .filter((finding) => report === "info" || !isAboutRecording(finding))
    .map((finding) => ({ ...finding, report: report !== "info" && report }));
  const all = Object.entries(page.reports).flatMap(own);
  return levels.flatMap((level) => all.filter((finding) => finding.level === level));
}

function quality() {
  const warnings = findingsAt("warning");
  const line = (name, label) => [el("dt", { title: fact(name).help }, label), el("dd", {}, valueWithUnit(fact(name)))];
  const cost = fact("recorder_cpu_ms").value !== null && line("recorder_cpu_ms", "Recorder's CPU time");
  const quality = card("Data quality", null,
    findingList(warnings) || el("p.verdict", {}, "✓ No losses, gaps or damage were found."),
    el("dl.pairs", {}, line("samples", "Samples kept"), line("lost", "Samples lost"), line("complete", "Complete and undamaged"), cost));
  quality.id = "quality";
  quality.classList.toggle("doubtful", warnings.length > 0);
  return quality;
}

export function overview() {
  const tiles = HEADLINES.filter(([report, name]) => figureOf(report, name)?.value != null).slice(0, MOST_HEADLINES)
    .map(([report, name, label]) => tile(figureOf(report, name), label));
  const findings = findingList(findingsAt("notice", "result")) || el("p.help", {}, "Nothing stands out.");
  return [el("div.opening", {}, card("Findings", null, findings), quality()), tiles.length > 1 && el("dl.tiles", {}, tiles)];
}
