// One section for each report: its findings, its figures, its charts, then its tables.
import { latencies, nodeMatrix, smiLengths, speedBands, wallTime } from "./charts.js";
import { card, el, prose } from "./dom.js";
import { flameGraph } from "./flame.js";
import { title } from "./format.js";
import { isAboutRecording } from "./overview.js";
import { TITLES, absent, figures, findingList, page, valueWithUnit } from "./report.js";
import { tableCard } from "./table.js";

const CHARTS = { smi: [smiLengths], freq: [speedBands], profile: [wallTime, flameGraph], mem: [latencies, nodeMatrix] };

/** Tables that start folded here, though a terminal shows them: a chart or another table says the same. */
const FOLDED = ["freq-bands", "freq-cores", "mem-nodes", "info-reports"];
const LEADING = ["episodes", "families", "outliers"];

function summary(report) {
  const all = figures(report);
  const line = (column) => el("div", {}, el("dt", {}, title(column.name)), el(`dd.${column.kind}`, {}, valueWithUnit(column)),
    el("dd.help", {}, prose(column.help.replace(/; null [^.]*/, ""))));
  return card("Figures", prose(page.reports[report].tables.summary.help), el("dl.listing", {}, all.filter(({ value }) => value !== null).map(line)),
    absent(all.filter(({ value }) => value === null)));
}

export function reportSection(report) {
  const { findings, tables } = page.reports[report];
  const own = findings.filter((finding) => report === "info" || !isAboutRecording(finding));
  const doubts = findings.length > own.length && el("p.help", {}, "The recording has flaws that bear on these figures: see ",
    el("a", { href: "#quality" }, "data quality"), ".");
  const names = Object.keys(tables).filter((name) => name !== "summary" && tables[name].height > 0);
  const isFolded = (name) => tables[name].minor || FOLDED.includes(`${report}-${name}`);
  const rank = (name) => (isFolded(name) ? 1 : LEADING.includes(name) ? -1 : 0);
  return [
    findings.length > 0 && el("div.card", {}, findingList(own), doubts),
    (CHARTS[report] ?? []).map((chart) => chart()),
    summary(report),
    names.sort((a, b) => rank(a) - rank(b)).map((name) => tableCard(report, name, isFolded(name))),
  ];
}

export function missingSection() {
  const advice = ({ report, needs, command }) =>
    el("div.card", { id: report }, el("h3", {}, TITLES[report]), el("p.help", {}, `Needs ${needs}. Record with:`),
      el("p", {}, prose(command.replace(/rec [^;]*?(?=[;,] |$)/g, "`$&`"))));
  return [page.filters && el("p.help", {}, "These were not recorded, or nothing of them passes the filters."),
    el("div.missing", {}, page.missing.map(advice))];
}
