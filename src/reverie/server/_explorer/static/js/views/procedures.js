// What has been learned from episodes, with each procedure's successes and failures.

import { call } from "../api.js";
import { h } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { field, filters, input } from "../parts/forms.js";
import { badge, bar, meta, page } from "../parts/layout.js";
import { quoted } from "../parts/records.js";
import { empty, later } from "../parts/states.js";
import { to } from "../place.js";

const MOST = 200;

export function procedures({ dataset, goal }) {
  const box = input("goal", goal, { id: "goal", type: "search", placeholder: "See what an agent would be offered" });
  const form = filters(
    {},
    h("div.fields", field("For a goal", box, { wide: true }), h("button", { id: "find" }, "Find")),
  );
  const found = call("procedures", { dataset, goal, limit: MOST }).then((all) => [
    all.length ? all.map((procedure) => card(procedure, goal)) : nothing(goal),
    all.length === MOST && h("p.quiet", `The first ${MOST} are shown. Give a goal to find others.`),
  ]);
  return page("Procedures", "Ways of doing things, learned from the episodes that succeeded.", form, later(found));
}

const nothing = (goal) =>
  goal
    ? empty("procedures", "No procedure fits this goal", h("a", { href: to("procedures") }, "Show them all"))
    : empty(
        "procedures",
        "Nothing has been learned yet",
        "Once two similar runs have succeeded, learn from them:",
        "reverie improve",
      );

function card(procedure, goal) {
  const { id, name, description, version, steps, prerequisites, pitfalls, episodes } = procedure;
  const flags = [procedure.subroutine && badge("sub-routine"), procedure.retired && badge("retired", "warn")];
  const about = meta(
    flags,
    `version ${version}`,
    goal && `fit ${percent(procedure.score)}`,
    h("a", { href: to("record", { id }) }, "Open the record"),
  );
  const ontoggle = () => sources.childElementCount === 1 && sources.append(quoted(episodes));
  const sources = h("details", { ontoggle }, h("summary", `Learned from ${counted(episodes.length, "episode")}`));
  const how = h(
    "div.stack",
    h("div", h("h2", name), about),
    description && h("p", description),
    h("ol.calls", steps.map(step)),
    pitfalls.map((pitfall) => h("p.notice.warn", `Watch out: ${pitfall}`)),
    sources,
  );
  const needs = prerequisites.length > 0 && h("p.quiet", `Needs: ${prerequisites.join(", ")}`);
  return h("article.card.columns", how, h("div.stack", trackRecord(procedure), needs));
}

function trackRecord({ successes, failures }) {
  const share = successes / (successes + failures || 1);
  const tally = h("span.quiet", `${number(successes)} succeeded, ${number(failures)} failed`);
  return [h("div.row.apart", h("span.figure", percent(share)), tally), bar(share, share < 0.5 ? "bad" : "good")];
}

const step = ({ tool, args, optional, repeats, finds }) =>
  h(
    "li",
    h(
      "code",
      h("strong", tool),
      `(${Object.entries(args)
        .map((pair) => pair.join("="))
        .join(", ")})`,
    ),
    meta(
      finds.length > 0 && `to find ${finds.join(", ")}`,
      optional && badge("if needed"),
      repeats && badge("repeat as needed"),
    ),
  );
