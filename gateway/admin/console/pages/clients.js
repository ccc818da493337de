import { get, post } from "../api.js";
import { h } from "../dom.js";
import { action, card, confirmed, dot, figure, link, note, pager, searchBox, table, when } from "../parts.js";

function actions(view, c) {
  const name = { user: c.user, client_id: c.client_id };
  if (c.online) {
    return action(view, "", "Disconnect", async () => {
      if (!(await confirmed(`Disconnect ${c.client_id}?`, "Its connection closes as if the network had failed, and its will is sent.", "Disconnect"))) return "";
      await post("clients/disconnect", name);
      return `Disconnected ${c.client_id}.`;
    });
  }
  return action(view, "critical", "End session", async () => {
    if (!(await confirmed(`End the session of ${c.client_id}?`, "Its subscriptions are removed, and its backlog becomes dead letters.", "End session"))) return "";
    await post("clients/remove", name);
    return `Ended the session of ${c.client_id}.`;
  });
}

const subscriptions = ({ subscriptions: all }) => [all.slice(0, 2).map((filter) => h("div", null, h("code", null, filter))), all.length > 2 && note(`and ${all.length - 2} more`)];

export function clients(view) {
  const pages = pager(view);
  const columns = [
    ["Client id", (c) => [dot(c.online ? "good" : "plain"), link("refusals", { search: c.client_id }, c.client_id)]],
    ["User", (c) => c.user, "short"],
    ["Connection", (c) => [c.address, note(`MQTT ${c.protocol}`, c.persistent && ", persistent")], "short"],
    ["Since", (c) => [when(c.since), !c.online && note("offline")], "short"],
    ["Subscriptions", subscriptions],
    ["In flight", (c) => figure(c.in_flight), "number"],
    ["Backlog", (c) => figure(c.backlog), "number"],
    ["", (c) => actions(view, c), "actions"],
  ];
  const onlineOnly = h("input", { type: "checkbox", checked: Boolean(view.query.online), onchange: ({ target }) => view.set({ online: target.checked }) });
  return {
    title: "Clients",
    tools: [h("label", null, onlineOnly, "Online only"), searchBox(view, "Search ids, users and addresses")],
    changed: pages.reset,
    async load() {
      const page = await get("clients", { search: view.query.search, online: view.query.online, cursor: pages.cursor(), limit: 50 });
      return card(null, null, table(columns, page.clients, "No MQTT session matches."), pages.footer(page.next));
    },
  };
}
