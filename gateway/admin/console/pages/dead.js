import { get, queuePath } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { card, empty, footer, link, note, route, table } from "../parts.js";
import { browser, purgeButton, redriveButton } from "./messages.js";

const meanings = new Map([
  ["expired", "Its time to live ran out before a consumer took it."],
  ["max_deliveries", "Consumers gave it back too often."],
  ["session_ended", "Its MQTT session ended before it was delivered."],
]);

const mostQueues = 10;
const recountMilliseconds = 30000;

export function dead(view) {
  const { queue, origin, reason } = view.query;
  if (queue) {
    const messages = browser(view);
    return {
      title: `Dead letters from ${origin}`,
      load: async () => card(reason, link("dead", {}, "All reasons"), await messages.load(queue, { origin, reason })),
    };
  }

  // Counting walks the queue, so it is repeated only when the queue has changed.
  const counted = new Map();
  async function reasonsOf(q) {
    const state = `${q.depth} ${q.put} ${Math.floor(Date.now() / recountMilliseconds)}`;
    if (counted.get(q.name)?.state !== state) counted.set(q.name, { state, list: await get(queuePath(q.name) + "/reasons") });
    return counted.get(q.name).list;
  }

  async function section(q) {
    const { reasons, complete } = await reasonsOf(q);
    const selection = (r) => ({ origin: r.origin, reason: r.reason });
    const columns = [
      ["Origin", (r) => (r.origin.startsWith("$") ? r.origin : link("queue", { name: r.origin }, r.origin))],
      ["Reason", (r) => [r.reason, meanings.has(r.reason) && note(meanings.get(r.reason))]],
      ["Messages", (r) => format.number(r.count), "number"],
      ["", (r) => [
        h("a.button", { href: route("dead", { queue: q.name, ...selection(r) }) }, "Browse"),
        redriveButton(view, q.name, selection(r), "Redrive"), purgeButton(view, q.name, selection(r), "Purge"),
      ], "actions"],
    ];
    return card([link("queue", { name: q.name }, q.name), h("span.soft", null, ` holds ${format.count(q.depth, "message")}`)],
      redriveButton(view, q.name, {}, "Redrive all"), table(columns, reasons, "None of them is a waiting dead letter."),
      !complete && footer("Only the first messages were counted. The buttons act on all that match."));
  }

  return {
    title: "Dead letters",
    async load() {
      const { queues } = await get("queues", { dead_letters: true, sort: "depth", limit: mostQueues });
      const holding = queues.filter((q) => q.depth > 0);
      return holding.length > 0 ? Promise.all(holding.map(section)) : card(null, null, empty("There are no dead letters."));
    },
  };
}
