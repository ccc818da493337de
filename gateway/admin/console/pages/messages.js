import { get, post, queuePath } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { action, badge, confirmed, empty, facts, pager, toast, when } from "../parts.js";

// A selection is the id, origin or reason that narrows an action.
export const purgeButton = (view, queue, selection, label) => action(view, "critical", label, async () => {
  const path = queuePath(queue) + "/purge";
  const plan = await post(path, { ...selection, dry_run: true });
  if (plan.messages === 0) return "There is nothing to delete.";
  const text = `${format.count(plan.messages, "message")} (${format.bytes(plan.bytes)}) will be gone for good.`;
  if (!(await confirmed(`Delete from ${queue}?`, text, "Delete"))) return "";
  const done = await post(path, { ...selection, limit: plan.messages });
  return `Deleted ${format.count(done.messages, "message")} from ${queue}.`;
});

export const redriveButton = (view, queue, selection, label) => action(view, "", label, async () => {
  const done = await post(queuePath(queue) + "/redrive", selection);
  for (const kept of done.kept.slice(0, 3)) toast("warning", `${format.count(kept.count, "message")} stayed. ${kept.reason}`);
  return (done.messages > 0 || done.kept.length === 0) && `Redrove ${format.count(done.messages, "message")}.`;
});

function hexDump(base64) {
  const hex = [...atob(base64)].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"));
  return hex.map((pair, i) => pair + (i % 32 === 31 ? "\n" : " ")).join("").trimEnd();
}

const wholeBytes = 256 * 1024;

// browser pages through a queue's messages.
export function browser(view) {
  const pages = pager(view);
  let expanded;

  function message(queue, m) {
    const selection = { id: m.message_id, origin: m.origin, reason: m.reason };
    const shown = expanded?.message_id === m.message_id ? expanded : m;
    const expand = async () => {
      [expanded] = (await get(queuePath(queue) + "/messages", { ...selection, limit: 1, max: wholeBytes })).messages;
    };
    return h("article.message", null,
      h("div.row", null,
        h("div.row", null, h("code.soft", null, m.message_id), m.origin && badge("warning", `from ${m.origin}`), m.reason, m.body64 && badge("plain", "binary")),
        h("div.row", null,
          m.more && shown === m && action(view, "", m.size > wholeBytes ? "Show more" : "Show all", expand),
          m.origin && redriveButton(view, queue, { ...selection, limit: 1 }, "Redrive"),
          purgeButton(view, queue, { ...selection, limit: 1 }, "Delete"))),
      facts([
        ["committed", when(m.committed)], ["by", m.from], ["size", format.bytes(m.size)], ["topic", m.topic], ["to", m.to], ["type", m.type],
        ["priority", m.priority !== 4 && String(m.priority)], ["deliveries", m.deliveries], ["session", m.session], ["corr", m.corr],
        ["reply_to", m.reply_to], ["due", m.due && when(m.due)], ["expires", m.expires && when(m.expires)],
        ...(m.props ?? []).map((p) => [`p.${p.name}`, p.value || "(empty)"]),
      ]),
      m.size > 0 && h("pre", null, shown.body ?? hexDump(shown.body64), shown.more && h("span.soft", null, " …")));
  }

  return {
    reset: pages.reset,
    async load(queue, selection = {}) {
      const page = await get(queuePath(queue) + "/messages", { ...selection, cursor: pages.cursor(), limit: 20, max: 512 });
      const none = page.messages.length === 0 && empty("No message waits here. Those out with a consumer are not shown.");
      return [none, page.messages.map((m) => message(queue, m)), pages.footer(page.next)];
    },
  };
}
