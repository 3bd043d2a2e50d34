// A subgraph that can be zoomed, and navigated with a pointer or the arrow keys.

import { h, svg } from "../dom.js";
import { iconButton } from "../parts/icons.js";
import { badge, meta } from "../parts/layout.js";
import { arrowhead, drawLink, drawNode, labelWidth, nodeWidth, toneOfType } from "./drawing.js";
import { layOut } from "./layout.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM = { step: 1.25, least: 0.3, most: 2.5 };
/** The smallest scale at which names are readable. A picture that needs less scrolls instead. */
const LEGIBLE = 0.8;
const ONE_SIDED_BELOW = 640;
/** Set when an entity is chosen in the picture, so that the next picture gets the focus. */
let wasWalked = false;

/** Return the nearest node in a direction. Sideways distance counts double. */
function toward([dx, dy], from, nodes) {
  const along = (node) => (node.x - from.x) * dx + (node.y - from.y) * dy;
  const cost = (node) => along(node) + 2 * Math.abs((node.x - from.x) * dy + (node.y - from.y) * dx);
  const isAhead = (node) => along(node) > 0 && (dy || node.depth !== from.depth || node.side !== from.side);
  return nodes.filter(isAhead).sort((one, other) => cost(one) - cost(other))[0];
}

export function picture(subgraph) {
  const { nodes, links, box } = layOut(subgraph, { nodeWidth, labelWidth, isOneSided: innerWidth < ONE_SIDED_BELOW });
  for (const link of links) link.element = drawLink(link);
  for (const node of nodes) {
    const light = (isOn) => () => {
      for (const { from, to, element } of links)
        element.classList.toggle("lit", isOn && (from === node || to === node));
    };
    node.element = drawNode(node);
    for (const name of ["pointerenter", "focus"]) node.element.addEventListener(name, light(true));
    for (const name of ["pointerleave", "blur"]) node.element.addEventListener(name, light(false));
    node.element.addEventListener("click", () => (wasWalked = true));
  }

  let scale = 1;
  function zoom(by) {
    scale = Math.min(ZOOM.most, Math.max(ZOOM.least, scale * by));
    drawing.setAttribute("width", box.width * scale);
    drawing.setAttribute("height", box.height * scale);
    canvas.scrollTo(-box.left * scale - canvas.clientWidth / 2, -box.top * scale - canvas.clientHeight / 2);
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const from = nodes.find(({ element }) => element === event.target);
    if (from && event.key in DIRECTIONS) toward(DIRECTIONS[event.key], from, nodes)?.element.focus();
    else if ("+=-".includes(event.key)) zoom(event.key === "-" ? 1 / ZOOM.step : ZOOM.step);
    else return;
    event.preventDefault();
  }

  const drawing = svg(
    "svg",
    { viewBox: Object.values(box).join(" "), role: "group", "aria-label": `Entities around ${subgraph.centre.name}` },
    arrowhead(),
    [...links, ...nodes].map(({ element }) => element),
  );
  const canvas = h("div.canvas", { onkeydown }, drawing);
  requestAnimationFrame(() => {
    const tallest = parseFloat(getComputedStyle(canvas).maxHeight);
    const fitting = Math.min((canvas.clientWidth - 1) / box.width, (tallest - 1) / box.height);
    if (canvas.isConnected) zoom(Math.min(1, Math.max(LEGIBLE, fitting)));
    if (wasWalked) nodes[0].element.focus({ preventScroll: true });
    wasWalked = false;
  });
  const zooming = h(
    "div",
    iconButton("minus", "Zoom out", () => zoom(1 / ZOOM.step)),
    iconButton("plus", "Zoom in", () => zoom(ZOOM.step)),
  );
  return h("div.card.picture", canvas, h("div.row.apart", legend(nodes.slice(1), links, subgraph.complete), zooming));
}

const legend = (others, links, isComplete) =>
  meta(
    [...new Set(others.map(({ type }) => type))].map((type) => badge(type, toneOfType(type))),
    links.some(({ relations }) => !relations[0].stated) && "Dashed: only mentioned together.",
    !isComplete && "There is more than is drawn.",
    others.length ? "Choose an entity to go on from it; arrow keys move." : "Nothing is related to it yet.",
  );
