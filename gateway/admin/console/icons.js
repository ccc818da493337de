import { h } from "./dom.js";

const paths = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  queues: "M4 6h16M4 12h16M4 18h10",
  dead: "M4 6h16v12H4zM4 7l8 6 8-6",
  transactions: "M4 8h15l-4-4M20 16H5l4 4",
  clients: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  refusals: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM6.5 6.5l11 11",
  remotes: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  trace: "M3 12h4l3-7 4 14 3-7h4",
  command: "M5 7l5 5-5 5M13 17h6",
  good: "M5 12.5l4.5 4.5L19 7.5",
  warning: "M12 4l9 16H3zM12 10v4M12 17h.01",
  critical: "M6 6l12 12M18 6L6 18",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: paths[name] }));
