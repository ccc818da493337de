import { get } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, card, empty, facts, tile, when } from "../parts.js";

function condition(r, failure) {
  if (r.connected) return badge("good", "connected");
  if (r.standby) return badge("plain", "served by another gateway");
  return failure ? badge("critical", "down") : badge("plain", "not tried yet");
}

const remote = (r) => card([r.name, " ", condition(r, r.last_error)], facts([["mode", r.mode], ["at", r.url]]), h("div.padded", null,
  h("div.columns.tiles", null,
    tile("Backlog", format.number(r.backlog), format.bytes(r.backlog_bytes), { tone: r.backlog > 0 && !r.connected && !r.standby ? "critical" : "" }),
    tile("Held", format.number(r.held), `for room; ${format.number(r.awaiting_login)} for a login`),
    tile("Pending", format.number(r.pending), r.awaiting_acknowledgement ? `${format.number(r.awaiting_acknowledgement)} sent, not yet acknowledged` : "await its verdict"),
    tile("Delivered", format.number(r.delivered), `${format.number(r.pulled)} pulled`),
    tile("Refused", format.number(r.backed_out + r.dead_lettered), `${format.number(r.dead_lettered)} dead-lettered`)),
  r.last_error && h("pre", null, "Latest error, ", when(r.last_error_at), ": ", r.last_error)));

const bridge = (b) => card(["Existing broker ", condition(b, true)], facts([["at", b.url]]), h("div.padded", null,
  h("div.columns.tiles", null, tile("Backlog", format.number(b.backlog), "publishes and replies")),
  b.problem && !b.connected && h("pre", null, b.problem)));

export const remotes = () => ({
  title: "Remotes",
  async load() {
    const list = await get("remotes");
    if (!list.bridge && list.remotes.length === 0) return card(null, null, empty("The config names no remote and no existing broker."));
    return [list.bridge && bridge(list.bridge), list.remotes.map(remote)];
  },
});
