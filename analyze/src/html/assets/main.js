// Puts the page together.
import { button, el } from "./dom.js";
import { masthead, overview, subject } from "./overview.js";
import { REPORTS, TITLES, page } from "./report.js";
import { missingSection, reportSection } from "./sections.js";
import { timelineCard } from "./timeline.js";

function themeSwitch() {
  const [root, system] = [document.documentElement, matchMedia("(prefers-color-scheme: dark)")];
  const toggle = button("", () => use(root.dataset.theme !== "dark"));
  function use(isDark) {
    root.dataset.theme = isDark ? "dark" : "light";
    toggle.textContent = isDark ? "Light" : "Dark";
    dispatchEvent(new Event("themechange"));
  }
  system.addEventListener("change", () => use(system.matches));
  use(system.matches);
  return toggle;
}

const sections = [
  ["findings", "Findings", [masthead(), overview()]],
  ["timeline", "Timeline", timelineCard()],
  ...REPORTS.map((name) => [name, TITLES[name], reportSection(name)]),
  ...(page.missing.length ? [["missing", "Not recorded", missingSection()]] : []),
];

document.title = `${subject()} · pmulog`;
document.body.append(
  el("nav", {}, el("b", {}, "pmulog"), sections.map(([id, name]) => el("a", { href: `#${id}` }, name)), themeSwitch()),
  el("main", {}, sections.map(([id, name, content], at) =>
    el("section", { id, "aria-label": name }, at > 0 && el("h2", {}, name), content))),
  el("footer.help", {}, `Made by analyze ${page.version}. A dash is a value that was not measured; it is never a zero.`),
);
