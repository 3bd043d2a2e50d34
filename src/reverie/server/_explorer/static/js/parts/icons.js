// Line icons on a grid of 20, and the product's mark.

import { h, svg } from "../dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  search: `${ring(9, 9, 5.5)}M13.2 13.2 17 17`,
  records: "M4.5 3h11v14h-11zM7.5 7h5M7.5 10h5M7.5 13h2.5",
  graph: `${ring(5, 10, 2.2)}${ring(15, 4.5, 2.2)}${ring(15, 15.5, 2.2)}M7 9l6-3.5M7 11l6 3.5`,
  inbox: "M3 11l2.2-7h9.6L17 11v5H3zM3 11h4l1 2h4l1-2h4",
  runs: `${ring(10, 10, 7.2)}M8.5 7.2v5.6L13 10z`,
  procedures: "M3 16h4.5v-4H12V8h5M14 4.5 17.5 8 14 11.5",
  theme: `${ring(10, 10, 7)}M10 3v14M10 7l4-2.5M10 11l6.3-3.8M10 15l7-4.2`,
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  problem: `${ring(10, 10, 7.2)}M10 6.2v4.3M10 13.5v.1`,
  done: `${ring(10, 10, 7.2)}M7 10.2l2.2 2.2 4-4.6`,
  plus: "M10 4.5v11M4.5 10h11",
  minus: "M4.5 10h11",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

export const iconButton = (name, label, onclick) =>
  h("button.bare", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const brand = () => h("div.brand", h("img", { src: "ui/icon.svg", alt: "", width: 26, height: 26 }), "Reverie");
