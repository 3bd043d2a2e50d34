// Empty, loading and error states.

import { fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { refresh } from "../place.js";
import { icon } from "./icons.js";

const ADVICE = {
  unreachable: "Check that reverie ui or reverie serve is still running.",
  not_found: "It may have been forgotten, or be in a dataset that is not shared with you.",
  permission_denied: "Ask the dataset's owner for the right to do this.",
  invalid_input: "Change what you entered, or go back.",
};
const TOAST_MILLISECONDS = 5000;

export const empty = (picture, title, advice, command) =>
  h("div.empty", icon(picture), h("h2", title), h("p", advice), command && h("pre", command));

export function failed(failure) {
  if (!(failure.code || failure.status)) reportError(failure);
  return h(
    "div.empty.bad",
    { role: "alert" },
    icon("problem"),
    h("h2", sentence(failure.message)),
    h("p", ADVICE[failure.code] ?? "If it happens again, reverie doctor checks the store."),
    h("button", { onclick: refresh }, "Try again"),
  );
}

/** Return a placeholder that is replaced when `content` has loaded. */
export function later(content, note = "Loading…") {
  const slot = h("div.stack", { "aria-busy": "true" }, h("p.waiting", { role: "status" }, note));
  content.catch(failed).then((ready) => (fill(slot, ready).ariaBusy = false));
  return slot;
}

/** Show a warning, such as that a search ran without its model, until it is dismissed. */
export function warn(message) {
  const shown = document.getElementById("warnings");
  if ([...shown.querySelectorAll("p")].some((line) => line.textContent === sentence(message))) return;
  const card = h("div.card", h("p", sentence(message)), h("button", { onclick: () => card.remove() }, "Dismiss"));
  shown.append(card);
}

export function toast(message) {
  const line = h("p", message);
  fill(document.getElementById("toast"), line);
  setTimeout(() => line.remove(), TOAST_MILLISECONDS);
}
