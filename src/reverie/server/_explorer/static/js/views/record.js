// One record: its text, its sources, what was derived from it, and its versions.

import { call } from "../api.js";
import { h } from "../dom.js";
import { moment, percent, period } from "../format.js";
import { conflictCard } from "../parts/conflict.js";
import { badge, facts, json, meta, page, panel, section, toneOf } from "../parts/layout.js";
import { recordLink, recordList } from "../parts/records.js";
import { to } from "../place.js";
import { editable } from "./record-editing.js";

const MOST_LINKED = 100;
const ORIGINS = { record: "A system of record", user: "A user", tool: "A tool", agent: "An agent", model: "A model" };

export async function record({ id }, shell) {
  const [own, versions, { sources, derived, conflicts }] = await Promise.all([
    call("get", { id }),
    call("history", { id }),
    call("lineage", { id, limit: MOST_LINKED }),
  ]);
  const dataset = own.dataset && shell.nameOf(own.dataset, own.owner);
  const main = h(
    "div.stack.loose",
    editable(own, versions),
    conflicts.length > 0 &&
      section(
        "In conflict",
        conflicts.map((other) => conflictCard(own, other)),
      ),
    linked("Made from", sources),
    linked("Derived from it", derived),
    section("Versions", h("ol.card.timeline", versions.map((one, at) => version(one, versions[at - 1], id)).reverse())),
  );
  const badges = ["verified", "pinned", "private", "derived"].map((flag) => own[flag] && badge(flag));
  const title = own.title ?? own.kind.charAt(0).toUpperCase() + own.kind.slice(1);
  const side = h("aside.stack", source(own), details(own, dataset));
  return page(title, meta(badge(own.status), badges, period(own.at, own.until)), h("div.columns", main, side));
}

const linked = (title, records) =>
  records.length > 0 &&
  section(
    title,
    recordList(records),
    records.length === MOST_LINKED && h("p.quiet", `The newest ${MOST_LINKED} are shown.`),
  );

const source = (own) =>
  panel(
    "Source",
    facts({
      From: own.sources.length ? own.sources.map((name) => h("div", name)) : "No source was given",
      "Said by": ORIGINS[own.origin],
      Speaker: own.speaker,
      Thread: own.thread,
      "Written by": own.author,
      Recorded: moment(own.recorded_at),
    }),
  );

const details = (own, dataset) =>
  panel(
    "Details",
    facts({
      Dataset: dataset,
      Session: own.session,
      Scope: dataset ? h("a", { href: to("records", { dataset, scope: own.scope }) }, own.scope) : own.scope,
      Key: own.key,
      Categories: own.categories.join(", "),
      Importance: percent(own.importance),
      Confidence: percent(own.confidence),
      Votes: own.feedback || null,
      Expires: moment(own.expires),
      Id: h("code", own.id),
    }),
    Object.keys(own.metadata).length > 0 && h("details", h("summary", "Metadata"), json(own.metadata)),
  );

function version(one, before, shownId) {
  const link = recordLink(one);
  if (before) markNewWords(link, before.text);
  const about = meta(
    badge(one.status),
    period(one.at, one.until),
    `by ${one.author}`,
    one.source && `from ${one.source}`,
  );
  if (one.id === shownId) about.append(h("strong", "shown above"));
  return h(`li.${toneOf(one.status)}`, link, about);
}

function markNewWords(element, earlier) {
  const WORD = /([\p{L}\p{N}]+)/u;
  const known = new Set(earlier.split(WORD));
  const parts = element.textContent.split(WORD);
  element.replaceChildren(
    h(
      "span",
      parts.map((part, at) => (at % 2 && !known.has(part) ? h("mark", part) : part)),
    ),
  );
}
