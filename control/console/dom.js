// Building the page. Whatever came from a guest is only ever a text node.

const SVG_TAGS = new Set(["svg", "rect", "line", "text", "title"]);
const SETTLE_MS = 500;

// Controls, and what would reorder or hide the text around it.
const printable = (text) => String(text).replace(/[\p{C}\u2028\u2029]/gu, "\ufffd");

export function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(printable(child));
  }
  return element;
}

export const tinted = (tint, ...children) => make("span", { class: tint }, children);
export const nothing = (words) => make("p", { class: "faint" }, words);
export const link = (href, words) => make("a", { href, "data-key": href }, words);

export function form(label, field, words, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(field.value);
  };
  return make(
    "form",
    { onsubmit },
    make("label", { for: field.id }, label),
    field,
    make("button", { class: "main" }, words),
  );
}

// Each column is [heading, class, cell of an item].
export function table(columns, items, whenEmpty, classOfRow = () => undefined) {
  if (items.length === 0) return nothing(whenEmpty);
  const headings = columns.map(([words, style]) =>
    make("th", { scope: "col", class: style.replace("code", "") }, words),
  );
  const rows = items.map((item) =>
    make(
      "tr",
      { class: classOfRow(item) },
      columns.map(([, style, cell]) => make("td", { class: style }, cell(item))),
    ),
  );
  return make("table", {}, make("thead", {}, make("tr", {}, headings)), make("tbody", {}, rows));
}

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return make(
    "dl",
    {},
    given.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))),
  );
}

let noticeTimer;

export function notify(words) {
  const notice = document.querySelector("#notice");
  notice.textContent = printable(words);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), 8000);
}

// A guest decides when rows appear, so it could slide another button under the pointer.
let places = new Map();

export function notePlaces() {
  const before = places;
  places = new Map();
  for (const each of document.querySelectorAll("button[data-key]")) {
    const top = Math.round(
      each.getBoundingClientRect().top + scrollY + each.closest("div").scrollTop,
    );
    const known = before.get(each.dataset.key);
    places.set(each.dataset.key, known?.top === top ? known : { top, since: performance.now() });
  }
}

export function button(key, words, act, attributes = {}) {
  const onclick = async (event) => {
    if (event.detail > 0 && performance.now() - places.get(key)?.since < SETTLE_MS) {
      notify("The list moved just then, so nothing was done.");
      return;
    }
    try {
      await act();
    } catch (problem) {
      notify(problem.message);
    }
    document.dispatchEvent(new Event("stale"));
  };
  return make("button", { type: "button", "data-key": key, onclick, ...attributes }, words);
}

// A titled box that is drawn again only when its data has changed, and keeps the focus.
export class Panel {
  constructor(title, style = "", level = "h2") {
    this.heading = make(level, { tabindex: -1 }, title);
    this.body = make("div", {}, nothing("Loading…"));
    this.element = make("section", { class: style, "aria-label": title }, this.heading, this.body);
  }

  show(data, draw) {
    const spelling = JSON.stringify(data);
    if (spelling === this.spelling) return;
    this.spelling = spelling;
    const keyed = (key) =>
      [...this.body.querySelectorAll("[data-key]")].filter((each) => each.dataset.key === key);
    const key = this.body.contains(document.activeElement)
      ? document.activeElement.dataset.key
      : undefined;
    const place = keyed(key).indexOf(document.activeElement);
    this.body.replaceChildren(...[draw(data)].flat().filter(Boolean));
    if (key) (keyed(key)[place] ?? keyed(key)[0] ?? this.heading).focus({ preventScroll: true });
    notePlaces();
  }
}
