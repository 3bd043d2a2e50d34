// What the reader may do, so that nothing is offered that would be refused. The server still decides.

import { h } from "./dom.js";
import { here } from "./place.js";

let reader = {};
let known = [];

export function learnRights(identity, datasets) {
  [reader, known] = [identity, datasets];
}

/** Return whether the user has `right` on `where`: a record, or by default the open dataset. */
export function may(right, where = { dataset: here().dataset }) {
  const full = where.dataset?.includes("/") ? where.dataset : `${where.owner ?? reader.user}/${where.dataset}`;
  const found = known.find(({ owner, name }) => `${owner}/${name}` === full);
  return found ? found.rights.includes(right) : !reader.read_only;
}

/** Return `controls` if the user may write, and otherwise a note that says that they may not. */
export const ifWriter = (controls, where) =>
  may("write", where) ? controls : h("p.quiet", "Someone who may write to this dataset can settle this.");
