import { get, queuePath, remove } from "../api.js";
import { depthChart, flowChart, gauge, sparkline } from "../chart.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, confirmed, figure, link, route, searchBox, someOf, table, tile } from "../parts.js";
import { browser, purgeButton, redriveButton } from "./messages.js";

const fill = (q) => Math.max(q.max_depth ? q.depth / q.max_depth : 0, q.max_bytes ? q.bytes / q.max_bytes : 0);

function condition(q) {
  if (!q.configured) return badge("warning", "not in the config");
  if (fill(q) >= 1) return badge("critical", "full");
  if (q.holds_dead_letters) return badge("plain", "dead letters");
  return q.stalled_seconds >= 60 && badge("warning", `stuck ${format.duration(q.stalled_seconds)}`);
}

export const queueColumns = {
  name: ["Queue", (q) => [link("queue", { name: q.name }, q.name), condition(q)], "", "name"],
  depth: ["Depth", (q) => [figure(q.depth), fill(q) > 0 && gauge(fill(q))], "number", "depth"],
  trend: ["Last minute", (q) => sparkline(q.trend)],
  flow: ["In / out", (q) => `${format.short(q.put_rate)} / ${format.short(q.consume_rate)}`, "number"],
};

const columns = [
  queueColumns.name, queueColumns.trend, queueColumns.depth,
  ["Claimed", (q) => figure(q.claimed), "number"],
  ["Delayed", (q) => figure(q.delayed), "number"],
  ["Size", (q) => figure(q.bytes, format.bytes), "number", "bytes"],
  ["In / s", (q) => figure(q.put_rate, format.short), "number", "put_rate"],
  ["Out / s", (q) => figure(q.consume_rate, format.short), "number", "consume_rate"],
  ["Unconsumed for", (q) => figure(q.stalled_seconds, format.duration), "number", "stalled_seconds"],
  ["Consumers", (q) => figure(q.consumers), "number"],
];

export const queues = (view) => ({
  title: "Queues",
  tools: [searchBox(view, "Search queues")],
  async load() {
    const { search, sort = "name" } = view.query;
    const list = await get("queues", { search, sort, limit: 100 });
    return card(null, null, table(columns, list.queues, "No queue matches.", { sort, onSort: (by) => view.set({ sort: by }) }),
      someOf(list.queues.length, list.total, "queue"));
  },
});

export function queue(view) {
  const { name = "" } = view.query;
  const messages = browser(view);
  const forget = () => action(view, "", "Forget queue", async () => {
    if (!(await confirmed(`Forget ${name}?`, "Its totals start again, and it no longer counts against the user who made it.", "Forget"))) return "";
    await remove(queuePath(name));
    location.hash = route("queues");
    return `Forgot ${name} and its totals.`;
  });
  return {
    title: name,
    async load() {
      const [q, { samples }, list] = await Promise.all([get(queuePath(name)), get("history", { queue: name }), messages.load(name)]);
      const limit = [q.max_depth && format.number(q.max_depth), q.max_bytes && format.bytes(q.max_bytes)].filter(Boolean).join(" or ");
      const actions = q.depth === 0 ? q.put > 0 && forget()
        : [q.holds_dead_letters && redriveButton(view, name, {}, "Redrive all"), purgeButton(view, name, {}, "Purge")];
      return [
        h("div.columns.tiles", null,
          tile("Depth", format.number(q.depth), format.bytes(q.bytes) + (limit && `; at most ${limit}`), { tone: fill(q) >= 1 ? "critical" : "" }),
          tile("Ready", format.number(q.ready), `${format.number(q.delayed)} delayed`),
          tile("Claimed", format.number(q.claimed), format.count(q.consumers, "consumer")),
          tile("Consumed", format.number(q.consumed), `of ${format.number(q.put)} put`),
          tile("Dead-lettered", format.number(q.dead_lettered), q.dead_letter ? ["to ", link("queue", { name: q.dead_letter }, q.dead_letter)] : "")),
        h("div.columns", null, depthChart(samples), flowChart(samples)),
        card("Messages", h("div.row", null, actions), list),
      ];
    },
  };
}
