import { get } from "../api.js";
import * as format from "../format.js";
import { badge, card, link, note, searchBox, someOf, table, when } from "../parts.js";

export const who = (r) => [r.client ? link("trace", { client: r.client }, r.client) : r.address, note(r.user || "no user")];

export const refusalCode = ({ code }) => badge(code.startsWith("SECURITY") ? "critical" : "warning", code.replace("SECURITY_ERROR_", ""));

const columns = [
  ["Client", who],
  ["What", (r) => [r.what, note(r.address)], "name"],
  ["Code", refusalCode],
  ["Why", (r) => [r.reason, r.rule && note(r.rule)]],
  ["Times", (r) => format.number(r.count), "number"],
  ["Latest", (r) => when(r.last), "number"],
];

export const refusals = (view) => ({
  title: "Refusals",
  tools: [searchBox(view, "Search clients, users and codes")],
  async load() {
    const { search } = view.query;
    const list = await get("refusals", { search });
    return card(null, null, table(columns, list.refusals, search ? "No recent refusal matches." : "This gateway has refused nothing since it started."),
      someOf(list.refusals.length, list.total, "refusal"));
  },
});
