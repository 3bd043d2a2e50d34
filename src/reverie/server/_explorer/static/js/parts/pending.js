// What a run waits for, with controls to settle it: an approval, a question, or a step of unknown outcome.

import { call, parse } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { refresh, to } from "../place.js";
import { action, field, input } from "./forms.js";
import { badge, facts, json, meta } from "./layout.js";
import { quoted } from "./records.js";
import { warn } from "./states.js";

/** Parse `text` as JSON, or return it unchanged if it is not JSON. */
function typed(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

const approval = {
  label: "approval",
  show: ({ action: proposed, reason, evidence, updates, approvers }) => ({
    Action: proposed !== null && json(proposed),
    Why: reason,
    Evidence: Object.keys(evidence).length > 0 && quoted(Object.keys(evidence)),
    "Now replaced or disputed by":
      Object.keys(updates).length > 0 && quoted([...new Set(Object.values(updates).flat())]),
    Approvers: approvers?.join(", "),
  }),
  controls: () => [
    field("Reason (optional)", input("reason", "", { placeholder: "If you reject, it becomes a lesson" }), {
      wide: true,
    }),
    h(
      "div.row",
      h("button.primary", { value: "approved" }, "Approve"),
      h("button.danger", { value: "rejected" }, "Reject"),
    ),
  ],
  reply: (outcome, { reason }) => ({ outcome, reason: reason.trim() || undefined }),
};

const ask = {
  label: "question",
  show: ({ question }) => ({ Asks: question }),
  controls: ({ options }) =>
    options?.length
      ? options.map((option, value) =>
          h("button", { value }, typeof option === "string" ? option : JSON.stringify(option)),
        )
      : [field("Answer", input("answer", "", { required: true }), { wide: true }), h("button.primary", "Answer")],
  reply: (choice, { answer }, { options }) => ({
    outcome: "answered",
    value: options?.length ? options[choice] : answer,
  }),
};

const step = {
  label: "outcome unknown",
  show: ({ action: given, reason, idempotency_key }) => ({
    Problem: "The step began, and may have had its effect. Find out what happened before the run goes on.",
    Why: reason !== "outcome unknown" && reason,
    Arguments: json(given),
    "Idempotency key": h("code", idempotency_key),
  }),
  controls: () => [
    field("Its result (text or JSON), or its error", input("told", ""), { wide: true }),
    h(
      "div.row",
      h("button", { value: "done" }, "It succeeded"),
      h("button", { value: "failed" }, "It failed"),
      h("button", { value: "rerun" }, "Run it again"),
    ),
  ],
  reply: (outcome, { told }) => ({
    outcome,
    ...(outcome === "done" && { value: told.trim() ? typed(told) : null }),
    ...(outcome === "failed" && { reason: told.trim() || "marked as failed in the explorer" }),
  }),
};

const KINDS = { approval, ask, step };
const SAID = { approved: "Approved", rejected: "Rejected", answered: "Answered" };

const notYours = ({ approvers }) =>
  h(
    "p.quiet",
    approvers
      ? `Only ${approvers.join(" or ")} can decide this, with the right to write to its dataset.`
      : "Someone who may write to this dataset can settle this.",
  );

async function stillWaits({ run, dataset, name }) {
  const { waiting } = await call("runs/get", { id: run, dataset });
  return waiting.some((pending) => pending.name === name);
}

export function pendingCard(pending) {
  const { run, dataset, name, number, voided, changed } = pending;
  const kind = KINDS[pending.kind];
  async function settle(choice, fields) {
    const reply = kind.reply(choice, fields, pending);
    try {
      await call("runs/reply", { id: run, dataset, name, number, ...reply });
    } catch (failure) {
      if (failure.code !== "conflict" || reply.outcome !== "approved" || !(await stillWaits(pending))) throw failure;
      // The card is out of date. Redrawing it fetches the current evidence and its number.
      warn(failure.message);
      refresh();
      return null;
    }
    return `${SAID[reply.outcome] ?? "Settled"}. The run goes on when its agent next enters it.`;
  }
  const where = meta(h("a", { href: to("run", { id: run, dataset }) }, run), dataset, moment(pending.since));
  return action(
    ".card.stack",
    settle,
    h("div.row.apart", h("div.row", h("h3", name), badge(kind.label, "warn")), where),
    voided && h("p.notice.warn", `Asked again, because ${voided}.`),
    changed && h("p.notice.warn", `Since this was asked, ${changed}. Approving first asks it again as it now stands.`),
    facts(kind.show(pending)),
    pending.may_decide ? h("div.fields", kind.controls(pending)) : notYours(pending),
  );
}
