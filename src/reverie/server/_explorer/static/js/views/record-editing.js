// A record's text, with controls to correct, restore and forget it.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { clip, counted } from "../format.js";
import { action, confirmed, field } from "../parts/forms.js";
import { whole } from "../parts/layout.js";
import { changed, to } from "../place.js";
import { may } from "../rights.js";

export function editable(record, versions) {
  const card = h("div.card");
  const current = versions.findLast(({ status }) => status === "current");

  function read() {
    const text = whole("p.stored.lead", record.text);
    text.dir = "auto";
    const newer = current && h("a", { href: to("record", { id: current.id }) }, "Open the current version");
    const change =
      record.status === "current"
        ? h("button.primary", { type: "button", onclick: edit }, "Correct")
        : h("button.primary", { value: "restore" }, "Restore");
    const act = (choice) => (choice === "restore" ? restore(record) : forget(record));
    const ended =
      record.status !== "current" &&
      h("p.notice.warn", `This is ${record.status}, so it is no longer recalled. `, newer);
    const buttons = [
      may("write", record) && change,
      may("delete", record) && h("button.danger", { value: "forget" }, "Forget"),
    ];
    fill(card, action(".stack", act, text, ended, buttons.some(Boolean) && h("div.row", buttons)));
  }

  function edit() {
    const cancel = () => (read(), card.querySelector("button").focus());
    const onkeydown = (event) => event.key === "Escape" && cancel();
    const box = h("textarea", { name: "text", required: true, dir: "auto", onkeydown }, record.text);
    const buttons = h(
      "div.row",
      h("button.primary", "Save correction"),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
    );
    const note = h("p.quiet", "The old text is kept as an earlier version.");
    fill(
      card,
      action(".stack", (_, { text }) => correct(record, text), field("Corrected text", box), note, buttons),
    );
    box.focus();
  }

  read();
  return card;
}

async function correct({ id, text: before }, text) {
  if (text === before) throw new Error("the text is as it was; change it, or cancel");
  const saved = await call("update", { id, text });
  history.pushState(null, "", changed({ id: saved.id }));
  return saved.redacted.length ? `Corrected, with this redacted: ${saved.redacted.join(", ")}.` : "Corrected.";
}

async function restore({ id }) {
  await call("restore", { id });
  return "Restored. It is current again.";
}

async function forget({ id, text, derived }) {
  const request = { id, sources: derived };
  const count = await call("forget", { ...request, dry_run: true });
  const extent = derived
    ? "It was derived, so it can only be erased with the records that it was made from, and all else that they say."
    : "What was derived from it goes too, as do the versions that it explicitly replaced.";
  const isSure = await confirmed(
    "Forget this for good?",
    `Forget ${counted(count, "record")}`,
    h("blockquote.stored", clip(text, 240)),
    h("p.quiet", `${extent} This cannot be undone.`),
  );
  if (!isSure) return null;
  const erased = await call("forget", request);
  history.replaceState(null, "", to("records"));
  return `Forgot ${counted(erased, "record")}.`;
}
