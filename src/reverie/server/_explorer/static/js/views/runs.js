// A dataset's runs, newest first.

import { call } from "../api.js";
import { h } from "../dom.js";
import { clip, counted, moment, words } from "../format.js";
import { field, filters, select } from "../parts/forms.js";
import { badge, list, meta, page } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { changed, go, to } from "../place.js";

const STEP = 50;
const STATUSES = "waiting running open ready handed_off interrupted succeeded failed stopped cancelled".split(" ");

export async function runs({ dataset, status, limit = STEP }) {
  const found = await call("runs/list", { dataset, status: status && [status], limit: Number(limit) });
  const options = { "": "Any", ...Object.fromEntries(STATUSES.map((one) => [one, words(one)])) };
  const form = filters({ limit: null }, h("div.row", field("Status", select("status", status, options))));
  const onclick = () => go(changed({ limit: found.length + STEP }));
  const more = found.length === Number(limit) && h("div", h("button", { id: "more", onclick }, "Show older runs"));
  const content = found.length ? [list(found.map(row)), more] : nothing(status);
  return page("Runs", "Each execution of a workflow, with its steps.", h("div.stack", form, content));
}

const nothing = (status) =>
  status
    ? empty("runs", "No run has this status", h("a", { href: to("runs") }, "Show all runs"))
    : empty(
        "runs",
        "No runs yet",
        "Put an agent's work in a run, and its steps appear here.",
        'with memory.run("ticket-1", goal="Fix the sync") as run:\n    run.step("lookup", lookup, "A-42")',
      );

const row = (run) =>
  h(
    "li",
    h("div.row.apart", h("a.stored", { href: to("run", { id: run.id }) }, clip(run.goal, 300)), badge(run.status)),
    meta(h("code", run.id), run.agent, counted(run.steps.length, "step"), moment(run.started_at)),
  );
