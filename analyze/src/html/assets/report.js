// The page's data, and the parts that every report has: findings and a summary.
import { el, prose } from "./dom.js";
import { cellText, heading, printable } from "./format.js";

export const page = JSON.parse(document.getElementById("data").textContent);

export const TITLES = {
  fleet: "Fleet", smi: "SMIs", freq: "Frequency", profile: "Profile", mem: "Memory", branch: "Branches",
  cache: "Caches", counters: "Counters", info: "Recording",
};

const FIRST_FINDINGS = 10;
/** Any other backticks in a finding may be part of a name. */
const COMMAND = /`((?:rec|analyze|perf|turbostat|--)[^`]*)`/;

/** The reports that the page holds, in the order of their sections. */
export const REPORTS = Object.keys(TITLES).filter((name) => name in page.reports);

/** The rows of a report's table, as objects. */
export function records(report, name) {
  const { columns, rows = [] } = page.reports[report]?.tables[name] ?? {};
  return rows.map((row) => Object.fromEntries(columns.map((column, at) => [column.name, row[at]])));
}

/** The columns of a report's summary, each with its value. */
export function figures(report) {
  const { columns = [], rows } = page.reports[report]?.tables.summary ?? {};
  return columns.map((column, at) => ({ ...column, value: rows[0][at] }));
}

export const figureOf = (report, name) => figures(report).find((column) => column.name === name);

export function valueWithUnit(column) {
  const { unit } = heading(column.name);
  const text = el("span", { "data-figure": column.name }, cellText(column.value, column));
  return [text, unit && column.value !== null && el("small", {}, ` ${unit}`)];
}

/** A finding that names its `report` links to that section. */
export function findingList(findings) {
  const item = ({ level, text, report }) =>
    el("li", {}, el(`span.level.${level}`, {}, level), el("span.text", {}, prose(printable(text), COMMAND)),
      report && el("a", { href: `#${report}` }, TITLES[report]));
  const list = (some) => el("ul.findings", {}, some.map(item));
  const rest = findings.slice(FIRST_FINDINGS);
  return findings.length > 0 && [list(findings.slice(0, FIRST_FINDINGS)),
    rest.length > 0 && el("details.rest", {}, el("summary", {}, `${rest.length} more`), list(rest))];
}

/** The names of columns without values, so that their absence is not taken for zero. */
export function absent(columns) {
  const named = ({ name, help }, at) =>
    [at > 0 && ", ", el("span", { title: help }, Object.values(heading(name)).filter(Boolean).join(" "))];
  return columns.length > 0 && el("p.help", {}, "No value: ", columns.map(named), ".");
}
