// Builds elements. A string child always becomes a text node, so a name cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return show(element, children);
}

/** Replaces the children of an element. Null and false are left out. */
export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** `tag` may name classes, as in "div.card.wide". */
export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

export function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

export function card(title, help, ...children) {
  return el("div.card", {}, el("h3", {}, title), help && el("p.help", {}, help), children);
}

/** Text in which `this` is a command or a name. */
export function prose(text, quoted = /`([^`]*)`/) {
  return text.split(quoted).map((part, at) => (at % 2 ? el("code", {}, part) : part));
}

export const percent = (share) => `${100 * share}%`;

const tooltip = el("div.tooltip", { hidden: true });

/** Shows lines of text beside a point of the window; no lines hide it. */
export function tip(x, y, lines = []) {
  tooltip.hidden = !lines.length;
  document.body.append(show(tooltip, lines.map((line) => el("div", {}, line))));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(4, x + 16 + width < innerWidth - 16 ? x + 16 : x - 16 - width)}px`;
  tooltip.style.top = `${Math.max(4, Math.min(y + 16, innerHeight - height - 8))}px`;
}

/** The attributes that give an element a tooltip, for the pointer and the keyboard alike. */
export function tipped(lines) {
  const onfocus = ({ target }) => {
    const box = target.getBoundingClientRect();
    tip(box.left, box.bottom - 8, lines);
  };
  return {
    "aria-label": lines.join(", "),
    onpointermove: (event) => tip(event.clientX, event.clientY, lines),
    onpointerleave: () => tip(0, 0),
    onfocus,
    onblur: () => tip(0, 0),
  };
}
