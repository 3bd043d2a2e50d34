// One run: what it waits for, its steps, and what it noted.

import { call } from "../api.js";
import { h } from "../dom.js";
import { clip, counted, moment, number, sentence } from "../format.js";
import { action, confirmed } from "../parts/forms.js";
import { badge, facts, json, meta, page, panel, section, toneOf } from "../parts/layout.js";
import { pendingCard } from "../parts/pending.js";
import { quoted } from "../parts/records.js";
import { to } from "../place.js";
import { may } from "../rights.js";

const runLink = (id) => h("div", h("a", { href: to("run", { id }) }, id));
const noted = (title, ids) => ids.length > 0 && section(title, h("div.card", quoted(ids)));

export async function run({ id, dataset }) {
  const own = await call("runs/get", { id, dataset });
  const ending = !own.waiting.length && (own.outcome ?? own.reason);
  const main = h(
    "div.stack.loose",
    ending && h(`p.notice.${toneOf(own.status)}`, sentence(ending)),
    own.waiting.length > 0 &&
      section("Waiting for you", own.waiting.map(pendingCard)),
    section(
      "Steps",
      own.steps.length ? h("ol.card.timeline", own.steps.map(step)) : h("p.quiet", "It has taken no step."),
    ),
    noted("Observations", own.observations),
    noted("Decisions", own.decisions),
    noted("Procedures that it followed", own.followed),
  );
  const side = h(
    "aside.stack",
    details(own, dataset),
    own.interventions.length > 0 && panel("What people did", own.interventions.map(intervention)),
    own.handoffs.length > 0 &&
      panel(
        "Handoffs",
        own.handoffs.map(({ sender, to, goal }) => h("p", `${sender} to ${to}: ${goal}`)),
      ),
    Object.keys(own.state).length > 0 && panel("State", json(own.state)),
  );
  return page(clip(own.goal, 200), meta(badge(own.status), h("code", id)), h("div.columns", main, side));
}

const step = ({ name, status, args, result, error, attempts, cost, started_at }) =>
  h(
    `li.${toneOf(status)}`,
    h(
      "div.row.apart",
      h("div.row", h("h3", name), badge(status)),
      meta(attempts > 1 && counted(attempts, "attempt"), cost > 0 && `cost ${cost}`, moment(started_at)),
    ),
    facts({ Given: Object.keys(args).length > 0 && json(args), Result: result !== null && json(result), Error: error }),
  );

const intervention = ({ kind, name, by, at, reason }) =>
  h("div", h("div.row", badge(kind), name), reason && h("p", reason), meta(`by ${by}`, moment(at)));

function details(own, dataset) {
  async function cancel() {
    const extent = h("p.quiet", "It and its children end for good. A step that is under way finishes.");
    if (!(await confirmed("Cancel this run?", "Cancel the run", extent))) return null;
    await call("runs/cancel", { id: own.id, dataset });
    return "Cancelled.";
  }
  return panel(
    "Details",
    facts({
      Agent: own.agent,
      "Started by": own.author,
      Started: moment(own.started_at),
      Updated: moment(own.updated_at),
      Active: `${number(own.seconds)} s`,
      Resumes: own.resumes,
      Cost: own.cost || null,
      Scope: own.scope,
      Parent: own.parent && runLink(own.parent),
      Children: own.children.length > 0 && own.children.map(runLink),
      Episode: own.episode && h("a", { href: to("record", { id: own.episode }) }, "Open the record"),
    }),
    !own.finished && may("write") && action(".stack", cancel, h("button.danger", "Cancel run")),
  );
}
