// "Why was this not found?", beside a search's results.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { action, field, input } from "../parts/forms.js";
import { badge, panel } from "../parts/layout.js";
import { to } from "../place.js";

export function diagnosis(recall) {
  const verdict = h("div.stack", { role: "status", hidden: true });
  async function diagnose(_, { expect }) {
    const { stage, explanation, advice, record } = await call("diagnose", { recall, expect });
    fill(
      verdict,
      h("div", badge(stage, stage === "found" ? "good" : "warn")),
      h("p", explanation),
      h("p.quiet", advice),
      record && h("a", { href: to("record", { id: record.id }) }, "Open the record"),
    ).hidden = false;
  }
  const expected = input("expect", "", { required: true, placeholder: "Its words, or its id" });
  const form = action(".stack", diagnose, field("What you expected", expected), h("button", "Explain"));
  return panel("Why was this not found?", form, verdict);
}
