// The inbox: what needs a person's decision in this dataset, and the runs that wait for this user in any other.

import { call } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { conflictCard } from "../parts/conflict.js";
import { action } from "../parts/forms.js";
import { badge, meta, page, section } from "../parts/layout.js";
import { pendingCard } from "../parts/pending.js";
import { quoted } from "../parts/records.js";
import { empty } from "../parts/states.js";
import { to } from "../place.js";
import { ifWriter } from "../rights.js";

const MOST_COUNTED = 100;
/** The most cards shown of each kind, since each card may make its own requests. */
const MOST_SHOWN = 10;

export async function unsettled(dataset) {
  const [waiting, conflicts, jobs] = await Promise.all([
    call("runs/waiting", { dataset }),
    call("conflicts", { dataset, limit: MOST_COUNTED }),
    call("jobs/list", { dataset, status: "failed", limit: MOST_COUNTED }),
  ]);
  const total = waiting.length + conflicts.length + jobs.length;
  return { waiting, conflicts, jobs, count: total < MOST_COUNTED ? total : `${MOST_COUNTED - 1}+` };
}

export async function inbox({ dataset }, shell) {
  const [{ waiting, conflicts, jobs, count }, everywhere] = await Promise.all([
    unsettled(dataset),
    call("runs/waiting"),
  ]);
  shell.showCount(count);
  const shown = new Set(waiting.map((pending) => pending.dataset));
  const elsewhere = everywhere.filter((pending) => pending.may_decide && !shown.has(pending.dataset));
  const sorts = [
    group(
      "Approvals and questions",
      waiting.filter(({ kind }) => kind !== "step"),
      pendingCard,
    ),
    group("Conflicts", conflicts, ({ first, second }) => conflictCard(first, second)),
    group(
      "Steps of unknown outcome",
      waiting.filter(({ kind }) => kind === "step"),
      pendingCard,
    ),
    group("Failed jobs", jobs, jobCard),
  ];
  const advice = "Conflicts, approvals, steps of unknown outcome and failed jobs in this dataset will appear here.";
  return page(
    "Inbox",
    `What only a person can settle in the dataset “${dataset}”.`,
    others(dataset, shell),
    count ? sorts : empty("done", `Nothing is waiting in “${dataset}”`, advice),
    group("Waiting on you in other datasets", elsewhere, pendingCard),
  );
}

/** Links to the other datasets' inboxes. Their counts are filled in one by one, so that the page need not wait. */
function others(dataset, { datasets }) {
  const names = datasets.map(({ name }) => name).filter((name) => name !== dataset);
  const links = names.slice(0, MOST_SHOWN).map((name) => h("a.chip", { href: to("inbox", { dataset: name }) }, name));
  async function count() {
    for (const [at, link] of links.entries()) {
      // That dataset's inbox shows the error.
      const { count } = await unsettled(names[at]).catch(() => ({ count: "?" }));
      link.append(` (${count})`);
    }
  }
  count();
  const more = names.length > MOST_SHOWN && h("span.quiet", `and ${names.length - MOST_SHOWN} more under Dataset`);
  const label = "Other inboxes";
  return links.length > 0 && h("nav.row", { "aria-label": label }, h("span.quiet", label), links, more);
}

function group(title, items, card) {
  const onclick = () => more.replaceWith(...items.slice(MOST_SHOWN).map(card));
  const more =
    items.length > MOST_SHOWN && h("div", h("button", { onclick }, `Show ${items.length - MOST_SHOWN} more`));
  return items.length > 0 && section(title, items.slice(0, MOST_SHOWN).map(card), more);
}

function jobCard({ id, status, attempts, error }) {
  async function settle(choice) {
    await call(`jobs/${choice}`, { id });
    return choice === "retry" ? "Queued. A process with an LLM will take it." : "Dropped. The record stays as it is.";
  }
  const buttons = h(
    "div.row",
    h("button", { value: "retry" }, "Retry"),
    h("button", { value: "cancel" }, "Drop the job"),
  );
  return action(
    ".card.stack",
    settle,
    h("div.row.apart", h("div.row", h("h3", "LLM review"), badge(status)), meta(counted(attempts, "attempt"))),
    quoted([id]),
    error && h("p.notice.bad", error),
    h("div.row.apart", h("p.quiet", "The record is stored and can be recalled either way."), ifWriter(buttons)),
  );
}
