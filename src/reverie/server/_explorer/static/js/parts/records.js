// A record in brief, wherever one is listed.

import { recordOrNull } from "../api.js";
import { h } from "../dom.js";
import { clip, day, number } from "../format.js";
import { to } from "../place.js";
import { badge, list, meta } from "./layout.js";
import { later } from "./states.js";

const PREVIEW = 500;
/** Each record costs a request, and a procedure may have thousands of sources. */
const FETCHED_AT_ONCE = 10;

export const recordLink = (record, text = record.text) =>
  h("a.stored", { href: to("record", { id: record.id }), dir: "auto" }, clip(text, PREVIEW));

export const recordMeta = (record) =>
  meta(
    badge(record.kind),
    record.status !== "current" && badge(record.status),
    record.pinned && badge("pinned"),
    record.private && badge("private"),
    day(record.at),
    record.scope !== "/" && record.scope,
    record.speaker,
    record.source ? `from ${clip(record.source, 80)}` : `origin: ${record.origin}`,
  );

export const recordList = (records) => list(records.map((record) => h("li", recordLink(record), recordMeta(record))));

export const briefly = (record) =>
  record
    ? [recordLink(record), recordMeta(record)]
    : h("p.quiet", "A record that was forgotten, or is hidden from you.");

/** Show the records with these ids, a few at a time. */
export function quoted(ids) {
  const rest = ids.slice(FETCHED_AT_ONCE);
  const onclick = () => more.replaceWith(quoted(rest));
  const more =
    rest.length > 0 && h("div", h("button", { type: "button", onclick }, `Show more (${number(rest.length)})`));
  const fetched = Promise.all(ids.slice(0, FETCHED_AT_ONCE).map(recordOrNull));
  return later(fetched.then((records) => [records.map((record) => h("blockquote", briefly(record))), more]));
}
