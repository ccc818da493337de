import { url } from "../api.js";
import { h, patch } from "../dom.js";
import * as format from "../format.js";
import { badge, card, link, note, searchBox, table } from "../parts.js";

const keptEvents = 200;
const drawMilliseconds = 150;

export const exchange = (command, reply, failed) =>
  h("div.exchange", null, command && h("code", null, command), h(`code.toned.${failed ? "critical" : "good"}`, null, reply));

const columns = [
  ["Time", (e) => [format.time(e.at), e.skipped && note(`after ${format.number(e.skipped)} skipped`)], "short"],
  ["Client", (e) => [link("trace", { client: e.client }, e.client), note([e.user, e.door].filter(Boolean).join(" by "))], "name"],
  ["Command and reply", (e) => exchange(e.command, e.reply, e.code), "wide"],
];

export function trace(view) {
  const output = h("div");
  let [events, paused] = [[], false];
  let source, timer;

  function draw() {
    timer = undefined;
    const states = { [EventSource.CONNECTING]: ["plain", "connecting"], [EventSource.OPEN]: ["good", "live"], [EventSource.CLOSED]: ["critical", "stopped"] };
    const state = paused ? ["plain", "paused"] : states[source.readyState];
    patch(output, card([view.query.client ? `Client ${view.query.client} ` : "All clients ", badge(...state)], note("Passwords are removed"),
      table(columns, events, "Commands appear here as this gateway answers them, the latest first.")));
  }

  function listen() {
    source?.close();
    if (!paused) {
      source = new EventSource(url("trace", { client: view.query.client }));
      source.onopen = source.onerror = draw;
      source.onmessage = ({ data }) => {
        events = [JSON.parse(data), ...events.slice(0, keptEvents - 1)];
        timer ??= setTimeout(draw, drawMilliseconds);
      };
    }
    draw();
  }

  const pause = h("button", {
    onclick: () => {
      paused = !paused;
      pause.textContent = paused ? "Resume" : "Pause";
      listen();
    },
  }, "Pause");
  view.left.addEventListener("abort", () => source.close());
  listen();
  return {
    title: "Trace",
    tools: [searchBox(view, "A client's whole name", "client"), pause],
    fixed: [output],
    changed() {
      events = [];
      listen();
    },
  };
}
