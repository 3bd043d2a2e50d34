// Headings, sections, badges, bars and tables of facts.

import { h, svg } from "../dom.js";
import { clip, words } from "../format.js";

const TONES = {
  good: ["current", "succeeded", "done", "verified", "approved"],
  warn: ["superseded", "waiting", "unknown", "disputed", "parked", "paused", "interrupted"],
  bad: ["failed", "stopped", "rejected"],
  cool: ["running", "ready", "open", "handed_off", "pinned"],
};
const LONGEST_VALUE = 20_000;

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export const badge = (text, tone = toneOf(text)) => h(`span.badge.${tone}`, words(text));

export const page = (title, about, ...content) =>
  h("div.stack.loose", h("div.heading", h("h1", { tabindex: -1 }, title), h("div.quiet", about)), content);

export const section = (title, ...content) => h("section.stack", { "aria-label": title }, h("h2", title), content);

export const panel = (title, ...content) => h("section.card.stack", { "aria-label": title }, h("h2", title), content);

export const list = (items) => h("ul.card.list", items);

export const meta = (...parts) =>
  h(
    "div.meta",
    parts.flat().map((part) => (part && typeof part === "string" ? h("bdi", part) : part)),
  );

export const bar = (share, tone) =>
  svg(`svg.bar.${tone}`, { "aria-hidden": "true" }, svg("rect", { width: `${share * 100}%`, height: "100%", rx: 3 }));

/** Return a list of names and values, leaving out the empty values. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** Bidirectional control characters. They reorder text, and could disguise an action that awaits approval. */
const OVERRIDES = /[\u202a-\u202e\u2066-\u2069]/g;

/** Show a JSON value, on one line if it is short. */
export function json(value) {
  const text = JSON.stringify(value, null, 2).replace(OVERRIDES, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
  const line = text.replace(/\n */g, " ");
  return whole("pre", line.length < 90 ? line : text);
}

/** Show the start of `text`, which may have millions of characters, and the rest only on request. */
export function whole(selector, text) {
  const element = h(selector, clip(text, LONGEST_VALUE));
  const more = h("button", { type: "button", onclick: () => (element.textContent = text) }, "Show all");
  if (text.length > LONGEST_VALUE) element.append(more);
  return element;
}
