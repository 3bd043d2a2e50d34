// Where entities go: a tree that spreads to both sides of the centre. Each leaf has a row, so no two names overlap.

export const NODE_HEIGHT = 28;
const ROW = 36;
const MARGIN = 24;
/** The room between two columns for the bend of a link, before its label. */
export const BEND = 44;
/** One side may exceed half of the rows by this many, so that relations can read from left to right. */
const IMBALANCE = 2;

/** Return one link for each pair of entities, with all the relations between them. */
function linksOf(relations, nodes) {
  const links = new Map();
  for (const relation of relations) {
    const [from, to] = [nodes.get(relation.subject), nodes.get(relation.object)];
    if (relation.is_value || !from || !to || from === to) continue;
    const pair = JSON.stringify([from.name, to.name].sort());
    if (!links.has(pair)) links.set(pair, { from, to, relations: [] });
    links.get(pair).relations.push(relation);
  }
  return [...links.values()];
}

/** Build the tree breadth first, so each entity is on a shortest path from the centre. Other links cross it. */
function grow(root, links) {
  const reached = [root];
  for (const parent of reached) {
    for (const link of links) {
      const child = link.from === parent ? link.to : link.to === parent && link.from;
      if (!child || reached.includes(child)) continue;
      Object.assign(child, { parent, link, depth: parent.depth + 1 });
      link.child = child;
      parent.children.push(child);
      reached.push(child);
    }
  }
  return reached;
}

const rows = (nodes) => nodes.reduce((sum, node) => sum + (rows(node.children) || 1), 0);

function sides(root, isOneSided) {
  const [left, right] = [[], []];
  const most = rows(root.children) / 2 + IMBALANCE;
  for (const child of root.children) {
    const [natural, other] = child.link.from === root ? [right, left] : [left, right];
    const fits = rows([...natural, child]) <= most || rows(natural) <= rows(other);
    (isOneSided ? right : fits ? natural : other).push(child);
  }
  return [left, right];
}

/** Place one column, and then the next further out. */
function spread(column, side, edge, labelWidth) {
  if (!column.length) return;
  const start = edge + BEND + Math.max(...column.map((node) => labelWidth(node.link)));
  for (const node of column) Object.assign(node, { side, x: side * (start + node.width / 2), fork: side * edge });
  const end = start + Math.max(...column.map((node) => node.width));
  spread(
    column.flatMap((node) => node.children),
    side,
    end,
    labelWidth,
  );
}

function stack(nodes, top) {
  for (const node of nodes) {
    const height = rows([node]) * ROW;
    node.y = top + height / 2;
    stack(node.children, top);
    top += height;
  }
}

export function layOut({ centre, entities, relations }, { nodeWidth, labelWidth, isOneSided }) {
  const all = new Map([centre, ...entities].map((one) => [one.name, { ...one, width: nodeWidth(one), children: [] }]));
  const root = Object.assign(all.get(centre.name), { x: 0, y: 0, depth: 0 });
  const links = linksOf(relations, all);
  const nodes = grow(root, links);
  sides(root, isOneSided).forEach((column, at) => {
    spread(column, at ? 1 : -1, root.width / 2, labelWidth);
    stack(column, (-rows(column) * ROW) / 2);
  });
  const left = Math.min(...nodes.map(({ x, width }) => x - width / 2)) - MARGIN;
  const right = Math.max(...nodes.map(({ x, width }) => x + width / 2)) + MARGIN;
  const reach = Math.max(...nodes.map(({ y }) => Math.abs(y))) + NODE_HEIGHT / 2 + MARGIN;
  const box = { left, top: -reach, width: right - left, height: 2 * reach };
  return { nodes, links: links.filter(({ from }) => nodes.includes(from)), box };
}
