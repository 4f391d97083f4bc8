// A report's table, which can be sorted, searched and unfolded.
import { button, el, percent, prose, show } from "./dom.js";
import { cellText, counted, figure, heading, title } from "./format.js";
import { absent, page } from "./report.js";
import { largest } from "./scale.js";

const FIRST_ROWS = 10;
const SENTENCES = /(formula|reason|description)$/;
const collator = new Intl.Collator("en", { numeric: true });

function comparer({ at, kind }, descending) {
  const exact = (value) => (typeof value === "string" && /^(0x|-?\d+$)/.test(value) ? BigInt(value) : value);
  const compare = (a, b) => (kind === "text" ? collator.compare(a, b) : (exact(a) > exact(b)) - (exact(a) < exact(b)));
  // Rows without a value stay last in either direction.
  return ({ [at]: a }, { [at]: b }) =>
    a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (descending ? -1 : 1);
}

function glossary(columns) {
  const entry = ({ name, help }) => [el("dt", {}, el("code", {}, name)), el("dd", {}, prose(help))];
  return el("details.glossary", {}, el("summary", {}, "What the columns mean"),
    el("dl", {}, columns.filter((column) => column.help).map(entry)));
}

function cutNote(report, name, { rows, height, rank_by }) {
  const which = rank_by ? `those with the largest ${heading(rank_by).label}` : "the first";
  return rows.length < height && el("p.help.cut", {},
    `This page holds ${figure(rows.length)} of ${counted(height, "row")}: ${which}. For all: `,
    el("code", {}, `analyze ${report} INPUT --table ${name} ${page.filters}`.trim()));
}

function grid(table) {
  const all = table.columns.map((column, at) => ({ ...column, at }));
  const known = all.filter(({ at }) => table.rows.some((row) => row[at] !== null));
  const ranked = table.rows.length > FIRST_ROWS && known.find(({ name }) => name === table.rank_by);
  const state = { by: ranked, descending: true, search: "", allRows: false, allColumns: false };
  const change = (changes) => draw(Object.assign(state, changes));
  const bar = all.find(({ name }) => name === table.bar);
  const longest = bar && largest(table.rows.map((row) => row[bar.at]));

  const header = (column) => {
    const { label, unit } = heading(column.name);
    const sort = () =>
      change({ by: column, descending: state.by === column ? !state.descending : column.kind === "number" });
    return el(`th.${column.kind}`, { scope: "col", "data-column": column.name },
      button([label, unit && [" ", el("small", {}, unit)]], sort, { title: column.help }));
  };
  const cell = (row) => (column) => {
    const value = row[column.at];
    const text = cellText(value, column);
    const meter = column === bar && el("span.meter", {}, el("span", { style: { width: percent(value / longest) } }));
    const exact = value === null ? "No value" : column.kind === "number" ? value : text;
    if (column.name.endsWith("mapping")) return el("td.text.path", { title: exact }, el("bdi", { dir: "ltr" }, text));
    if (SENTENCES.test(column.name)) return el("td.sentence", { title: exact }, text);
    return el(`td.${column.kind}`, { title: exact }, text, meter);
  };
  const headers = new Map(known.map((column) => [column, header(column)]));
  const body = el("tbody");
  const more = button("", () => change({ allRows: !state.allRows }));

  function draw() {
    const columns = known.filter((column) => state.allColumns || !column.detail || column === ranked);
    const has = (row) => known.some(({ at }) => String(row[at] ?? "").toLowerCase().includes(state.search));
    const rows = table.rows.filter(has);
    if (state.by) rows.sort(comparer(state.by, state.descending));
    for (const [column, th] of headers) {
      th.hidden = !columns.includes(column);
      th.ariaSort = column !== state.by ? null : state.descending ? "descending" : "ascending";
    }
    show(body, rows.slice(0, state.allRows ? Infinity : FIRST_ROWS).map((row) => el("tr", {}, columns.map(cell(row)))));
    more.hidden = rows.length <= FIRST_ROWS;
    more.textContent = state.allRows ? "Show fewer" : `Show ${counted(rows.length, "row")}`;
  }
  draw();

  const search = table.rows.length > FIRST_ROWS && el("input", {
    type: "search", placeholder: "Search rows", "aria-label": "Search rows",
    oninput: ({ target }) => change({ search: target.value.toLowerCase() }),
  });
  const widen = known.some(({ detail }) => detail) && el("label", {},
    el("input", { type: "checkbox", onchange: ({ target }) => change({ allColumns: target.checked }) }), "All columns");
  const empty = absent(all.filter((column) => !known.includes(column)));
  const meanings = glossary(known);
  if (empty) meanings.append(empty);
  return [
    el("div.scroll", {}, el("table", {}, el("thead", {}, el("tr", {}, [...headers.values()])), body)),
    el("div.controls", {}, more, search, widen, meanings),
  ];
}

/** A folded table is built when it is first opened. */
export function tableCard(report, name, isFolded) {
  const table = page.reports[report].tables[name];
  const summary = el("summary", {}, el("h3", {}, title(name)), el("span.help", {}, prose(table.help)),
    el("span.count", {}, counted(table.height, "row")));
  const details = el("details.card.table", { id: `${report}-${name}`, open: !isFolded }, summary);
  const build = () => show(details, summary, grid(table), cutNote(report, name, table));
  if (isFolded) details.addEventListener("toggle", build, { once: true });
  else build();
  return details;
}
