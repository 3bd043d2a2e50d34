// The page for someone with no key yet.

import { key, send } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { action, field, input } from "../parts/forms.js";
import { brand } from "../parts/icons.js";
import { refresh } from "../place.js";

async function useKey(_, fields) {
  const given = fields.key.trim();
  if (!/^[!-~]+$/.test(given)) throw new Error("that is not an API key; copy it again");
  key.set(given);
  try {
    await send("v1/whoami");
  } catch (failure) {
    key.clear();
    throw failure;
  }
  refresh();
}

const byKey = () =>
  action(
    ".stack",
    useKey,
    field("API key", input("key", "", { type: "password", required: true })),
    h("button.primary", "Sign in"),
    h("p.quiet", "It is kept until this tab closes. Whoever runs this server can make you one:"),
    h("pre", "reverie keys create USER"),
  );

const byLink = () => [
  h("p.quiet", "A sign-in link works once. For a new one, start the explorer again:"),
  h("pre", "reverie ui"),
];

export async function signIn(problem) {
  const { by } = await send("ui/sign-in");
  const notice = problem && h("p.notice.bad", { role: "alert" }, sentence(problem));
  return h("main.door", h("div.card.stack", brand(), h("h1", "Sign in"), notice, by === "link" ? byLink() : byKey()));
}
