import { get, post } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, confirmed, empty, facts, figure, link, searchBox, someOf, table, when } from "../parts.js";

export const unfinished = ({ transactions: t }) => t.open.count + t.assembling.count + t.pending.count;

const state = (t) => badge(t.state === "pending" ? "warning" : "accent", t.prepared ? "prepared" : t.state);

export const transactionColumns = [
  ["Name", (t) => link("transaction", { id: t.id }, t.name)],
  ["Client", (t) => t.client],
  ["State", state],
  ["Age", (t) => format.duration(t.age_seconds), "number"],
  ["User", (t) => t.user],
  ["Operations", (t) => figure(t.count), "number"],
  ["Staged", (t) => figure(t.staged_bytes, format.bytes), "number"],
  ["Ends", ends],
];

function ends(t) {
  if (t.prepared) return "when its coordinator says";
  return t.state === "pending" ? `when ${t.remote} answers` : t.deadline && ["times out ", when(t.deadline)];
}

function actions(view, t) {
  const end = (path, verb, done, text) => action(view, path === "backout" ? "critical" : "", verb, async () => {
    if (!(await confirmed(`${verb} ${t.name} of ${t.client}?`, text, verb))) return "";
    await post(`transactions/${t.id}/${path}`, { force: t.prepared });
    return `${done} ${t.name}.`;
  });
  if (t.prepared) {
    const risk = "Its coordinator may already have decided. If you decide otherwise, the participants will disagree for good.";
    return [end("commit", "Commit", "Committed", risk), end("backout", "Back out", "Backed out", risk)];
  }
  return t.state !== "pending" && end("backout", "Back out", "Backed out", "Its operations are discarded, what it got goes back, and its client is told.");
}

export const transactions = (view) => ({
  title: "Transactions",
  tools: [searchBox(view, "Search users, clients and names")],
  async load() {
    const list = await get("transactions", { search: view.query.search });
    return card(null, null, table([...transactionColumns, ["", (t) => actions(view, t), "actions"]], list.transactions, "No transaction is unfinished."),
      someOf(list.transactions.length, list.total, "transaction"));
  },
});

const operationColumns = [
  ["Id", (op) => op.id],
  ["Kind", (op) => badge(op.kind === "refused" ? "critical" : "plain", op.kind)],
  ["Where", (op) => (op.parts ? `${format.count(op.parts, "part")} so far` : op.targets.join(", "))],
  ["Size", (op) => figure(op.size, format.bytes), "number"],
];

export const transaction = (view) => ({
  title: "Transaction",
  async load() {
    const t = await get("transactions/" + encodeURIComponent(view.query.id)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    if (!t) return card(null, null, empty("This transaction has ended."));
    return card([t.name, " ", state(t)], h("div.row", null, actions(view, t)),
      h("div.padded", null, facts([["client", link("trace", { client: t.client }, t.client)], ["user", t.user], ["began", when(t.began)], ["ends", ends(t)]])),
      table(operationColumns, t.operations, "It has no operations yet."));
  },
});
