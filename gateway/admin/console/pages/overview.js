import { get } from "../api.js";
import { chart, depthChart, flowChart, rates } from "../chart.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { icon } from "../icons.js";
import { card, dot, link, note, table, tile, when } from "../parts.js";
import { queueColumns } from "./queues.js";
import { refusalCode, who } from "./refusals.js";
import { transactionColumns, unfinished } from "./transactions.js";

const rows = 5;
const concernPages = { store: "overview", queue: "queue", dead_letters: "dead", transactions: "transactions", remote: "remotes" };

function health({ concerns, store }) {
  const tone = concerns[0]?.severity ?? "good";
  const title = concerns.length === 0 ? "Healthy" : concerns.length === 1 ? "One thing needs attention" : `${concerns.length} things need attention`;
  const item = (c) => h("li", null, dot(c.severity), link(concernPages[c.about], { name: c.about === "queue" && c.name }, c.text));
  return h(`section.card.health.${tone}`, null, icon(tone), h("h2", null, title), h("ul", null,
    concerns.length === 0 && h("li.soft", null, `The store at ${store} answers, and nothing is full, stuck or dead-lettered.`),
    concerns.slice(0, 8).map(item), concerns.length > 8 && h("li.soft", null, `and ${concerns.length - 8} more`)));
}

function tiles(status, samples) {
  const { open, assembling, pending } = status.transactions;
  const oldest = Math.max(open.oldest_seconds, assembling.oldest_seconds, pending.oldest_seconds);
  const now = (key) => format.short(rates(samples, key).at(-1) ?? 0);
  return h("div.columns.tiles", null,
    tile("Waiting", format.number(status.depth), `${format.bytes(status.bytes)} in ${format.count(status.queues, "queue")}`, { page: "queues" }),
    tile("Commands / s", now("commands"), `${now("refused")} refused`, { page: "trace" }),
    tile("Clients", format.number(status.mqtt.connections), format.count(status.mqtt.sessions, "session"), { page: "clients" }),
    tile("Transactions", format.number(unfinished(status)), unfinished(status) ? `the oldest ${format.duration(oldest)}` : "none unfinished", { page: "transactions" }),
    tile("Dead letters", format.number(status.dead_letters), status.dead_letters ? "see why" : "none", { page: "dead", tone: status.dead_letters ? "warning" : "" }));
}

const all = (page, query) => link(page, query, "See all");

export const overview = () => ({
  title: "Overview",
  async load(asked) {
    const status = await asked;
    if (!["ok", "full"].includes(status.store_state)) return health(status);
    const [{ samples }, { queues }, { transactions }, { refusals }] = await Promise.all([
      get("history"), get("queues", { sort: "depth", limit: 2 * rows }), get("transactions", { limit: rows }), get("refusals", { limit: rows }),
    ]);
    const { name, depth, trend, flow } = queueColumns;
    const deepest = queues.filter((q) => q.depth > 0 && !q.holds_dead_letters).slice(0, rows);
    return [
      health(status), tiles(status, samples),
      h("div.columns.narrow", null, depthChart(samples), flowChart(samples), chart("Commands / s", samples, [
        { name: "all", tone: "accent", values: rates(samples, "commands") },
        { name: "refused", tone: "critical", values: rates(samples, "refused") },
      ])),
      h("div.columns", null,
        card("Piling up", all("queues", { sort: "depth" }), table([name, trend, flow, depth], deepest, "No messages are waiting.")),
        card("Oldest transactions", all("transactions"), table(transactionColumns.slice(0, 4), transactions, "None is unfinished."))),
      card("Lately refused", all("refusals"), table([
        ["Client", who], ["Why", (r) => [r.reason, r.rule && note(r.rule)]], ["Code", refusalCode], ["When", (r) => when(r.last), "number"],
      ], refusals, "Nothing has been refused.")),
    ];
  },
});
