import { byId, h } from "./dom.js";
import * as format from "./format.js";

export function route(page, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${given.size ? "?" + given : ""}`;
}

export const link = (page, query, ...text) => h("a", { href: route(page, query) }, text);
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const dot = (tone) => h(`span.dot.${tone}`);
export const empty = (text) => h("p.empty", null, text);
export const note = (...text) => h("small", null, text);
export const footer = (...content) => h("footer", null, content);
export const figure = (n, write = format.number) => (n ? write(n) : h("span.soft", null, "–"));
export const when = (at) => h("time", { datetime: at, title: new Date(at).toLocaleString() }, format.relative(at));
export const someOf = (shown, total, noun) => total > shown && footer(`The first ${shown} of ${format.count(total, noun)}. Search to see others.`);

export const card = (title, aside, ...content) => h("section.card", null, title && h("header", null, h("h2", null, title), aside), content);

export const tile = (label, value, detail, { tone = "", page } = {}) =>
  h(`${page ? "a" : "div"}.card.tile.${tone}`, { href: page && route(page) }, h("span", null, label), h("strong", null, value), note(detail));

// facts lists the pairs of a name and a value that have a value.
export const facts = (pairs) =>
  h("dl.facts", null, pairs.filter(([, value]) => value).map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));

// A column is [title, cell(row), style, order]. Those with an order call onSort.
export function table(columns, rows, whenEmpty, { sort, onSort } = {}) {
  if (rows.length === 0) return empty(whenEmpty);
  const head = ([title, , style = "", order]) =>
    h(`th.${style}`, { "aria-sort": order && order === sort ? (order === "name" ? "ascending" : "descending") : undefined },
      order && onSort ? h("button", { onclick: () => onSort(order) }, title) : title);
  const line = (row) => h("tr", null, columns.map(([, cell, style = ""]) => h(`td.${style}`, null, cell(row))));
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, columns.map(head))), h("tbody", null, rows.map(line))));
}

// searchBox keeps its text in the page's address, under the given name.
export function searchBox(view, placeholder, name = "search") {
  let timer;
  return h("input", {
    type: "search", name, placeholder, "aria-label": placeholder, value: view.query[name] ?? "",
    oninput: ({ target }) => {
      clearTimeout(timer);
      timer = setTimeout(() => view.set({ [name]: target.value.trim() }), 150);
    },
  });
}

// pager walks a list that has cursors.
export function pager(view) {
  let cursors = [];
  const go = (next) => {
    cursors = next;
    view.refresh();
  };
  return {
    cursor: () => cursors.at(-1),
    reset: () => (cursors = []),
    footer: (next) => (Boolean(next) || cursors.length > 0) && footer(`Page ${cursors.length + 1}`, h("div.row", null,
      h("button", { disabled: cursors.length === 0, onclick: () => go(cursors.slice(0, -1)) }, "Previous"),
      h("button", { disabled: !next, onclick: () => next !== cursors.at(-1) && go([...cursors, next]) }, "Next"))),
  };
}

export function toast(tone, text) {
  const node = h(`p.${tone}`, null, text);
  byId("toasts").append(node);
  setTimeout(() => node.remove(), tone === "good" ? 5000 : 15000);
}

// confirmed asks before something that cannot be undone.
export function confirmed(title, text, verb) {
  const dialog = byId("dialog");
  dialog.returnValue = "";
  dialog.replaceChildren(h("h2", null, title), h("p.soft", null, text), h("div.row", null,
    h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    h("button.primary.critical", { onclick: () => dialog.close("yes") }, verb)));
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

// action is a button. Its work returns what to tell the user, if anything.
export const action = (view, style, label, work) => h(`button.${style}`, {
  onclick: async (event) => {
    // After a double click's first half, another row may be under the pointer.
    if (event.detail > 1 || document.body.matches(".acting")) return;
    document.body.classList.add("acting");
    try {
      const done = await work();
      if (done) toast("good", done);
    } catch (error) {
      toast("critical", error.message);
    }
    document.body.classList.remove("acting");
    view.refresh();
  },
}, label);
