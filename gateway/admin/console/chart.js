import { h, morph } from "./dom.js";
import * as format from "./format.js";
import { card, dot } from "./parts.js";

const stretched = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
const line = (points) => "M" + points.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L");

// roundUp gives an axis its top, whose half is also a round number.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= Math.max(value, 2));
}

export const levels = (samples, key) => samples.map((sample) => sample[key] ?? 0);

// rates turns a running total into so many a second, over a few samples each.
export const rates = (samples, key) => samples.map((_, i) => {
  const [from, to] = [samples[Math.max(0, i - 3)], samples[Math.min(Math.max(i, 1), samples.length - 1)]];
  const seconds = (Date.parse(to.at) - Date.parse(from.at)) / 1000;
  return seconds > 0 ? Math.max(0, (to[key] ?? 0) - (from[key] ?? 0)) / seconds : 0;
});

// pointed has, by title, where the pointer is over a chart, from 0 to 100.
const pointed = new Map();

// chart draws series of {name, tone, values}, which have a value for each sample.
export function chart(title, samples, series) {
  const times = samples.map((sample) => Date.parse(sample.at));
  const span = Math.max(30000, (times.at(-1) ?? 0) - (times[0] ?? 0));
  const xs = times.map((at) => 100 - ((times.at(-1) - at) / span) * 100);
  const top = roundUp(Math.max(0, ...series.flatMap(({ values }) => values)));
  const at = pointed.has(title) ? Math.max(0, xs.findLastIndex((x) => x <= pointed.get(title))) : xs.length - 1;

  const point = (event, x) => {
    if (x === undefined) pointed.delete(title);
    else pointed.set(title, x);
    morph(event.currentTarget.closest(".card"), chart(title, samples, series));
  };
  const draw = ({ tone, values }) => {
    const path = line(values.map((value, i) => [xs[i], 100 - (value / top) * 100]));
    return [h(`path.area.${tone}`, { d: `${path}V100H${xs[0]}Z` }), h(`path.line.${tone}`, { d: path })];
  };
  const legend = h("div.legend", null,
    series.map(({ name, tone, values }) => h("span", null, dot(tone), name, h("b", null, format.short(values[at] ?? 0)))));
  const plot = h("svg", {
    ...stretched, role: "img", "aria-label": title,
    onpointermove: (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      point(event, ((event.clientX - box.left) / box.width) * 100);
    },
    onpointerleave: (event) => point(event),
  },
  h("path.rule", { d: "M0 0H100M0 50H100M0 100H100" }),
  samples.length > 0 && [series.map(draw), pointed.has(title) && h("path.rule.cursor", { d: `M${xs[at]} 0V100` })]);

  return card(title, legend, h("div.plot", null,
    h("div.y", null, [top, top / 2, 0].map((value) => h("span", null, format.short(value)))), plot,
    h("div.x", null, [`${format.duration(span / 1000)} ago`, pointed.has(title) && times[at] && format.time(times[at]), "now"].map((text) => h("span", null, text)))));
}

export const depthChart = (samples) => chart("Depth", samples, [{ name: "messages", tone: "accent", values: levels(samples, "depth") }]);

export const flowChart = (samples) => chart("Messages / s", samples, [
  { name: "in", tone: "accent", values: rates(samples, "put") },
  { name: "out", tone: "good", values: rates(samples, "consumed") },
]);

// sparkline shows a depth's last minute, in the warning colour if it grew.
export function sparkline(trend) {
  const values = trend ?? [0, 0];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const tone = !trend ? "plain" : values.at(-1) > values[0] ? "warning" : "good";
  const y = (value) => (high > low ? 100 - ((value - low) / (high - low)) * 100 : 50);
  return h("svg.spark", { ...stretched, "aria-hidden": true },
    h(trend ? `path.line.${tone}` : "path.rule", { d: line(values.map((value, i) => [(i / (values.length - 1)) * 100, y(value)])) }));
}

export const gauge = (share) => h(`svg.gauge.${share >= 1 ? "critical" : share >= 0.9 ? "warning" : "accent"}`,
  { ...stretched, role: "img", "aria-label": `${Math.floor(share * 100)}% of its limit` }, h("rect", { width: Math.min(100, share * 100), height: 100 }));
