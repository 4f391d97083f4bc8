// What the page opens with: whose recording it is, the findings, and how far the data can be trusted.
import { card, el } from "./dom.js";
import { cellText, counted, duration, printable } from "./format.js";
import { REPORTS, figureOf, findingList, page, valueWithUnit } from "./report.js";

/** The first few that have a value are shown. */
const HEADLINES = [
  ["smi", "smi_count", "SMIs", "Times that firmware stopped the machine."],
  ["smi", "max_us", "Longest SMI", "The longest of those stops."],
  ["freq", "busy_mhz", "Clock speed", "The mean while CPUs were not halted."],
  ["freq", "episode_count", "Slow episodes", "Times that busy CPUs ran slower than usual."],
  ["freq", "busy_percent", "Busy", "The share of the time not halted."],
  ["mem", "p50_cycles", "Median load", "The latency of the sampled loads."],
  ["mem", "p99_cycles", "p99 load", "One sampled load in 100 took longer."],
  ["mem", "remote_percent", "Remote loads", "Sampled loads that another node served."],
  ["branch", "miss_percent", "Branch misses", "The share of branches mispredicted."],
  ["cache", "l3_miss_percent", "L3 misses", "The share of accesses to L3 that missed."],
  ["smi", "smm_percent", "In firmware", "The share of the time spent in SMM."],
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
  const own = (report) => page.reports[report].findings
    .filter((finding) => report === "info" || !isAboutRecording(finding))
    .map((finding) => ({ ...finding, report: report !== "info" && report }));
  const all = REPORTS.flatMap(own);
  return levels.flatMap((level) => all.filter((finding) => finding.level === level));
}

function quality() {
  const warnings = findingsAt("warning");
  const line = (name, label) => [el("dt", { title: fact(name).help }, label), el("dd", {}, valueWithUnit(fact(name)))];
  const counts = fact("samples").value + fact("lost").value > 0 && [line("samples", "Samples kept"), line("lost", "Samples lost")];
  const cost = fact("recorder_cpu_ms").value !== null && line("recorder_cpu_ms", "Recorder's CPU time");
  const box = card("Data quality", null,
    findingList(warnings) || el("p.verdict", {}, "✓ No losses, gaps or damage were found."),
    el("dl.pairs", {}, counts, line("complete", "Complete and undamaged"), cost));
  box.id = "quality";
  box.classList.toggle("doubtful", warnings.length > 0);
  return box;
}

export function overview() {
  const tiles = HEADLINES.filter(([report, name]) => figureOf(report, name)?.value != null).slice(0, MOST_HEADLINES)
    .map(([report, name, label, help]) =>
      el("div.tile", {}, el("dt", {}, label), el("dd.value", {}, valueWithUnit(figureOf(report, name))), el("dd.help", {}, help)));
  const findings = findingList(findingsAt("notice", "result")) || el("p.help", {}, "Nothing stands out.");
  return [el("div.opening", {}, card("Findings", null, findings), quality()), tiles.length > 1 && el("dl.tiles", {}, tiles)];
}
