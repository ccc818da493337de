// A page is a function of a view. It returns its title, its tools and fixed
// content, which are made once, and load, which makes the rest at each refresh.
import { get } from "./api.js";
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";
import { badge, route } from "./parts.js";
import { clients } from "./pages/clients.js";
import { command } from "./pages/command.js";
import { dead } from "./pages/dead.js";
import { overview } from "./pages/overview.js";
import { queue, queues } from "./pages/queues.js";
import { refusals } from "./pages/refusals.js";
import { remotes } from "./pages/remotes.js";
import { trace } from "./pages/trace.js";
import { transaction, transactions, unfinished } from "./pages/transactions.js";

const refreshMilliseconds = 2000;

const pages = new Map(Object.entries({ overview, queues, queue, dead, transactions, transaction, clients, refusals, remotes, trace, command }));
const parents = { queue: "queues", transaction: "transactions" };

const menu = [
  ["overview", "Overview"],
  ["queues", "Queues", (s) => s.queues],
  ["dead", "Dead letters", (s) => s.dead_letters, "warning"],
  ["transactions", "Transactions", unfinished],
  ["clients", "Clients", (s) => s.mqtt.connections],
  ["refusals", "Refusals"],
  ["remotes", "Remotes", (s) => s.concerns.filter((c) => c.about === "remote").length, "critical"],
  ["trace", "Trace"],
  ["command", "Try a command"],
];

let current, status, timer;
let latest = 0;

function drawFrame() {
  patch(byId("nav"), menu.map(([name, label, count, tone = "plain"]) => {
    const n = status && count?.(status);
    return h("a", { href: route(name), "aria-current": name === (parents[current.name] ?? current.name) && "page" },
      icon(name), label, n > 0 && badge(tone, format.short(n)));
  }));
  if (status) {
    patch(byId("about"), h("div", null, `Signed in as ${status.admin}`),
      h("div", null, `${status.version}, up ${format.duration(format.secondsSince(status.started))}`));
  }
}

async function refresh() {
  clearTimeout(timer);
  const [turn, { page }] = [++latest, current];
  let content, failure;
  try {
    const asked = get("status").then((answer) => {
      format.setClock(answer.now);
      return (status = answer);
    });
    [content] = await Promise.all([page.load?.(asked), asked]);
  } catch (error) {
    failure = error;
  }
  if (turn !== latest) return;
  if (!failure) patch(byId("live"), content);
  patch(byId("alarm"), failure?.message);
  document.querySelector("main").classList.toggle("stale", Boolean(failure));
  drawFrame();
  timer = setTimeout(() => document.hidden || refresh(), refreshMilliseconds);
}

function open() {
  current?.leaving.abort();
  const [path, search] = location.hash.slice(2).split("?");
  const name = pages.has(path) ? path : "overview";
  const leaving = new AbortController();
  const view = {
    query: Object.fromEntries(new URLSearchParams(search)), left: leaving.signal, refresh,
    set(changes) {
      if (leaving.signal.aborted) return;
      history.replaceState(null, "", route(name, Object.assign(view.query, changes)));
      current.page.changed?.();
      refresh();
    },
  };
  const page = pages.get(name)(view);
  current = { name, page, leaving };
  document.title = `${page.title} · txgate`;
  patch(byId("title"), page.title);
  byId("tools").replaceChildren(...(page.tools ?? []));
  byId("fixed").replaceChildren(...(page.fixed ?? []));
  byId("live").replaceChildren();
  drawFrame();
  refresh();
}

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
byId("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Going back to the system's choice follows the system again.
  if (root.dataset.theme === system) localStorage.removeItem("theme");
  else localStorage.theme = root.dataset.theme;
};

addEventListener("hashchange", open);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
open();
