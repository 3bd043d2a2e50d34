// Entities and links as SVG.

import { svg } from "../dom.js";
import { clip, words } from "../format.js";
import { changed } from "../place.js";
import { BEND, NODE_HEIGHT } from "./layout.js";

const TONES = { person: "good", organization: "cool", place: "warn" };
const ruler = document.createElement("canvas").getContext("2d");

function measured(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

const nameOf = ({ name }) => clip(name, 24);

/** Return a link's label: its strongest relation. The tooltip lists them all. */
function labelOf({ relations }) {
  const stated = relations.filter((relation) => relation.stated);
  return stated.length
    ? clip(words(stated[0].predicate), 18) + (stated.length > 1 ? ` +${stated.length - 1}` : "")
    : "";
}

export const nodeWidth = (entity) => measured(nameOf(entity), "600 13px") + 26;
export const labelWidth = (link) => measured(labelOf(link), "11px") + 22;
export const toneOfType = (type) => (Object.hasOwn(TONES, type) ? TONES[type] : "plain");

export const arrowhead = () =>
  svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 8,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto-start-reverse",
    },
    svg("path", { d: "M0 .5 8 4 0 7.5z" }),
  );

export function drawNode(node) {
  const { name, type, x, y, width, parent, link } = node;
  const way = parent ? `; ${said(link.relations[0])}` : "";
  return svg(
    `a.node.${parent ? toneOfType(type) : "centre"}`,
    { href: changed({ entity: name }), tabindex: parent ? -1 : 0, "aria-label": `${name}, ${type}${way}` },
    svg("title", `${name} (${type})`),
    svg("rect", { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: NODE_HEIGHT / 2 }),
    svg("text", { x, y }, nameOf(node)),
  );
}

const said = ({ subject, predicate, object }) => `${subject} ${words(predicate)} ${object}`;

export function drawLink(link) {
  const { relations, child } = link;
  const sorts = [
    !child && "cross",
    !relations[0].stated && "loose",
    relations.some((one) => one.disputed) && "disputed",
  ];
  const title = svg("title", relations.map(said).join("\n"));
  return svg(["g.link", ...sorts.filter(Boolean)].join("."), title, child ? branch(link) : crossing(link));
}

function branch(link) {
  const { parent, side, x, y, width, fork } = link.child;
  const [start, bent, end] = [parent.x + (side * parent.width) / 2, fork + side * BEND, x - (side * width) / 2];
  const middle = (fork + bent) / 2;
  const curve = svg("path", { d: `M${start} ${parent.y}H${fork}C${middle} ${parent.y} ${middle} ${y} ${bent} ${y}` });
  // The arrow is on the link's own straight part, since its start is shared with its siblings.
  const head = link.relations[0].stated && { [link.to === link.child ? "marker-end" : "marker-start"]: "url(#arrow)" };
  const label = svg("text", { x: (bent + end) / 2, y: y - 6, "text-anchor": "middle" }, labelOf(link));
  return [curve, svg("path", { d: `M${bent} ${y}H${end}`, ...head }), label];
}

function crossing({ from, to }) {
  const isSameColumn = from.side === to.side && from.depth === to.depth;
  const way = Math.sign(to.x - from.x);
  const [out, into] = isSameColumn ? [from.side, from.side] : [way, -way];
  const [start, end] = [from.x + (out * from.width) / 2, to.x + (into * to.width) / 2];
  const pull = isSameColumn ? 24 : Math.abs(end - start) / 2;
  return svg("path", {
    d: `M${start} ${from.y}C${start + out * pull} ${from.y} ${end + into * pull} ${to.y} ${end} ${to.y}`,
  });
}
