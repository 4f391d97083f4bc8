// One section for each report: its findings, its figures, its charts, then its tables.
import { latencies, nodeMatrix, smiLengths, speedBands, wallTime } from "./charts.js";
import { el, prose } from "./dom.js";
import { flameGraph } from "./flame.js";
import { title } from "./format.js";
import { isAboutRecording } from "./overview.js";
import { TITLES, absent, figures, findingList, page, tile, valueWithUnit } from "./report.js";
import { tableCard } from "./table.js";

const CHARTS = { smi: [smiLengths], freq: [speedBands], profile: [wallTime, flameGraph], mem: [latencies, nodeMatrix] };

function summary(report) {
  const all = figures(report);
  const known = all.filter(({ value }) => value !== null);
  const tiles = known.filter(({ kind }) => kind === "number" && report !== "info");
  const facts = known.filter((column) => !tiles.includes(column));
  const line = (column) =>
    [el("dt", {}, title(column.name)), el("dd", {}, valueWithUnit(column)), el("dd.help", {}, prose(column.help))];
  return el("div.summary", {},
    tiles.length > 0 && el("dl.tiles", {}, tiles.map((column) => tile(column))),
    facts.length > 0 && el("dl.card.listing", {}, facts.map(line)),
    absent(all.filter(({ value }) => value === null)));
}

export function reportSection(report) {
  const { findings, tables } = page.reports[report];
  const own = findings.filter((finding) => report === "info" || !isAboutRecording(finding));
  const doubts = findings.length > own.length && el("p.help", {}, "The recording has flaws that bear on these figures: see ",
    el("a", { href: "#quality" }, "data quality"), ".");
  const names = Object.keys(tables).filter((name) => name !== "summary" && tables[name].height > 0);
  return [
    findings.length > 0 && el("div.card", {}, findingList(own), doubts),
    summary(report),
    (CHARTS[report] ?? []).map((chart) => chart()),
    names.sort((a, b) => tables[a].minor - tables[b].minor).map((name) => tableCard(report, name)),
  ];
}

export function missingSection() {
  const advice = ({ report, needs, command }) =>
    el("div.card", { id: report }, el("h3", {}, TITLES[report]), el("p.help", {}, `Needs ${needs}. Record with:`),
      el("p", {}, prose(command.replace(/rec [^;]*?(?=[;,] |$)/g, "`$&`"))));
  return [page.filters && el("p.help", {}, "These were not recorded, or nothing of them passes the filters."),
    el("div.missing", {}, page.missing.map(advice))];
}
