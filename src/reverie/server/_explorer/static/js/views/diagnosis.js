// "Why was this not found?", beside a search's results.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import { action, field, input } from "../parts/forms.js";
import { badge, panel } from "../parts/layout.js";
import { to } from "../place.js";

/** The library's advice names Python calls, so it is reworded for this page's controls. */
const RESTORE = "If it is still true, open it and restore it. To see what held then, set As of.";
const ADVICE = {
  superseded: RESTORE,
  expired: RESTORE,
  other_scope: "Clear or widen Scope.",
  other_dataset: "Have the agent search that dataset too, or choose it in this page.",
};
const TIME = /(?<=from |until |as_of=)\d{4}-\d\d-\d\dT[\d:.]+\+00:00/g;
const ID = /(?<=") \([0-9a-f-]{36}\)/g;

const readable = (explanation) =>
  explanation.replace(ID, "").replace(TIME, (time) => (Date.parse(time) ? moment(time) : time));

export function diagnosis(recall) {
  const verdict = h("div.stack", { role: "status", hidden: true });
  async function diagnose(_, { expect }) {
    const { stage, explanation, advice, record } = await call("diagnose", { recall, expect });
    fill(
      verdict,
      h("div", badge(stage, stage === "found" ? "good" : "warn")),
      h("p", readable(explanation)),
      h("p.quiet", ADVICE[stage] ?? advice),
      record && h("a", { href: to("record", { id: record.id }) }, "Open the record"),
    ).hidden = false;
  }
  const expected = input("expect", "", { required: true, placeholder: "Its words, or its id" });
  const form = action(".stack", diagnose, field("What you expected", expected), h("button", "Explain"));
  return panel("Why was this not found?", form, verdict);
}
