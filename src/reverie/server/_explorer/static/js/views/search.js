// The search view: what an agent would recall, and why.

import { call } from "../api.js";
import { h } from "../dom.js";
import { clip, counted, endOfDay, percent } from "../format.js";
import { field, filters, input, select } from "../parts/forms.js";
import { bar, list, page, panel, section } from "../parts/layout.js";
import { recordLink, recordList, recordMeta } from "../parts/records.js";
import { empty, later } from "../parts/states.js";
import { diagnosis } from "./diagnosis.js";

const LENSES = { "": "Default", relevance: "Relevance only", planner: "Planner", executor: "Executor" };
const DEPTHS = { "": "Auto", fast: "Fast", deep: "Deep" };
const LIMITS = { 3: "3", "": "10", 25: "25", 100: "100" };
/** The label for each confidence threshold. */
const VERDICTS = [
  [0.7, "good", "The results very likely bear on the question."],
  [0.35, "warn", "The results may not hold what was asked for."],
  [0, "bad", "This is probably not known."],
];
/** A smaller part of a score would be shown as 0.00. */
const SMALLEST_REASON = 0.005;

export function search(place) {
  const about = { id: "question", type: "search", "aria-label": "Question", "data-focus": true };
  const form = filters(
    {},
    h(
      "div.ask",
      input("q", place.q, { ...about, placeholder: "Ask what your agent asked" }),
      h("button.primary", { id: "ask" }, "Search"),
    ),
    h(
      "div.fields",
      field("Lens", select("lens", place.lens, LENSES)),
      field("As of", input("as_of", place.as_of, { id: "as_of", type: "date" })),
      field("Scope", input("scope", place.scope, { id: "scope", placeholder: "/" })),
      field("Depth", select("depth", place.depth, DEPTHS)),
      field("Results", select("limit", place.limit, LIMITS)),
    ),
  );
  const content = place.q
    ? later(results(place), "Searching… The first search also loads the model.")
    : later(start(place));
  return page("Search", "What an agent would recall, and the reasons for it.", form, content);
}

async function start({ dataset }) {
  const { records } = await call("browse", { dataset, limit: 5 });
  if (records.length) return section("Written last", recordList(records));
  return empty(
    "records",
    "Nothing is remembered here yet",
    "Store something, then ask about it.",
    'reverie remember "The spare key is with Marta."',
  );
}

async function results(place) {
  const { q: question, dataset, lens, scope, depth } = place;
  const limit = place.limit && Number(place.limit);
  const recall = { question, datasets: [dataset], lens, scope, depth, limit, as_of: endOfDay(place.as_of) };
  const found = await call("recall", recall);
  const longest = Math.max(...found.matches.flatMap((match) => Object.values(match.reasons).map(Math.abs)));
  const matches = found.matches.length
    ? list(found.matches.map((match) => result(match, longest)))
    : empty(
        "search",
        "Nothing was found",
        "Try other words or a wider scope. If you expected something, ask why it was not found.",
      );
  return h(
    "div.columns.found",
    confidence(found),
    h("section", { "aria-label": "Results" }, matches),
    diagnosis(recall),
  );
}

function confidence({ confidence: share, gaps, matches }) {
  const [, tone, verdict] = VERDICTS.find(([least]) => share >= least);
  return panel(
    "Confidence",
    h(
      "div.row.apart",
      { role: "status" },
      h("span.figure", percent(share)),
      h("span.quiet", counted(matches.length, "result")),
    ),
    bar(share, tone),
    h("p.quiet", verdict),
    gaps.length > 0 &&
      h(
        "div.row",
        h("span", "Nothing supports"),
        gaps.map((gap) => h("span.badge.warn", gap)),
      ),
  );
}

function result(match, longest) {
  const conflicts = match.conflicts.map((other) => h("p.notice.warn", "Disputed by: ", clip(other.text, 200)));
  const outdated = match.outdated.map((text) => h("p.notice.warn", "Since superseded: ", clip(text, 200)));
  const text = h("div.stack", recordLink(match, match.excerpt), recordMeta(match), conflicts, outdated);
  return h("li.match", text, reasons(match, longest));
}

function reasons({ score, reasons: parts }, longest) {
  const shown = Object.entries(parts).filter(([, part]) => Math.abs(part) >= SMALLEST_REASON);
  const rows = shown
    .sort(([, one], [, other]) => other - one)
    .map(([name, part]) => [
      h("dt", name),
      h(
        "dd",
        bar(Math.abs(part) / longest, part < 0 ? "bad" : "accent"),
        h("span", `${part < 0 ? "−" : "+"}${Math.abs(part).toFixed(2)}`),
      ),
    ]);
  return h("dl.reasons", h("dt.total", "score"), h("dd.total", h("span", score.toFixed(2))), rows);
}
