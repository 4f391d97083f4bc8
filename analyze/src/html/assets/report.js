// The page's data, and the parts that every report has: findings and a summary.
import { el, prose } from "./dom.js";
import { cellText, heading, printable, title } from "./format.js";

export const page = JSON.parse(document.getElementById("data").textContent);

export const TITLES = {
  fleet: "Fleet", smi: "SMIs", freq: "Frequency", profile: "Profile", mem: "Memory", branch: "Branches",
  cache: "Caches", counters: "Counters", info: "Recording",
};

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

export function tile(column, label = title(column.name)) {
  return el("div.tile", {}, el("dt", {}, label), el("dd.value", {}, valueWithUnit(column)),
    el("dd.help", {}, prose(column.help)));
}

/** A finding that names its `report` links to that section. */
export function findingList(findings) {
  const item = ({ level, text, report }) =>
    el("li", {}, el(`span.level.${level}`, {}, level), el("span.text", {}, prose(printable(text))),
      report && el("a", { href: `#${report}` }, TITLES[report]));
  return findings.length > 0 && el("ul.findings", {}, findings.map(item));
}

/** The names of columns without values, so that their absence is not taken for zero. */
export function absent(columns) {
  const name = (column, at) => [at > 0 && ", ", el("span", { title: column.help }, heading(column.name).label)];
  return columns.length > 0 && el("p.help", {}, "No value: ", columns.map(name), ".");
}
