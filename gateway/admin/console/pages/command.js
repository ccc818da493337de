import { request, url } from "../api.js";
import { h } from "../dom.js";
import { card, note } from "../parts.js";
import { exchange } from "./trace.js";

const keptExchanges = 50;

export function command() {
  // A name may never be used twice, so each example gets new ones.
  const fresh = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  let tx = fresh();
  const examples = {
    Put: () => `put id=${fresh()} queue=orders body=one coffee`,
    Batch: () => `batch id=${fresh()}\nput queue=orders body=one coffee\npublish topic=shop/sales body=3.20`,
    Get: () => `get tx=${(tx = fresh())} begin id=1 queue=orders`,
    Commit: () => `commit tx=${tx}`,
    Backout: () => `backout tx=${tx}`,
    JSON: () => JSON.stringify({ op: "put", id: fresh(), queue: "orders", body: { item: "coffee" } }),
  };

  const client = h("input", { name: "client", value: "console" });
  const text = h("textarea", {
    "aria-label": "Command", spellcheck: "false",
    onkeydown: (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send();
    },
  }, examples.Put());
  const log = h("section.card", { hidden: true });

  async function send() {
    const sent = text.value;
    let reply, failed;
    try {
      const response = await request(url("commands/" + encodeURIComponent(client.value || "console")), { method: "POST", body: sent });
      [reply, failed] = [(await response.text()).trimEnd(), !response.ok];
    } catch (error) {
      [reply, failed] = [error.message, true];
    }
    log.hidden = false;
    log.prepend(h("div.message", null, exchange(sent.replace(/\b(pass"?\s*[=:]).*/is, "$1…"), reply.slice(0, 8192), failed)));
    log.children[keptExchanges]?.remove();
  }

  const choose = ([name, example]) => h("button.quiet", { onclick: () => (text.value = example()) }, name);
  return {
    title: "Try a command",
    fixed: [
      card("Command", h("div.row", null, note("Examples"), Object.entries(examples).map(choose)), h("div.padded", null, text, h("div.row", null,
        h("button.primary.accent", { onclick: send }, "Send"), h("label", null, "as client", client),
        note("It really runs, with your own rights. Ctrl+Enter also sends.")))),
      log,
    ],
  };
}
