// Signing in, and showing the view that the address names.

import { call, key, send } from "./api.js";
import { fill, h } from "./dom.js";
import { empty, failed, warn } from "./parts/states.js";
import { changed, go, here, to } from "./place.js";
import { learnRights } from "./rights.js";
import { Shell } from "./shell.js";
import { restoreTheme } from "./theme.js";
import { graph } from "./views/graph.js";
import { inbox } from "./views/inbox.js";
import { procedures } from "./views/procedures.js";
import { record } from "./views/record.js";
import { records } from "./views/records.js";
import { run } from "./views/run.js";
import { runs } from "./views/runs.js";
import { search } from "./views/search.js";
import { signIn } from "./views/sign-in.js";

const VIEWS = new Map(Object.entries({ search, records, record, graph, inbox, runs, run, procedures }));
const app = document.getElementById("app");
let shell = null;
let latest = 0;

const lost = () => empty("search", "There is no such page", h("a", { href: to("search") }, "Go to search"));

async function show({ stale = false } = {}) {
  const turn = ++latest;
  try {
    if (here().code) await redeem(here().code);
    if (!key.get()) return await showSignIn();
    if (!shell || stale) await load();
  } catch (failure) {
    if (failure.status !== 401) return fill(app, h("main", failed(failure)));
    return showSignIn(failure.message);
  }
  if (!here().dataset) history.replaceState(null, "", changed({ dataset: shell.firstDataset }));
  const place = here();
  shell.leaveFor(place, stale);
  const page = await Promise.resolve((VIEWS.get(place.view) ?? lost)(place, shell)).catch(failed);
  if (turn === latest) shell?.present(page);
}

async function redeem(code) {
  history.replaceState(null, "", changed({ code: null }));
  try {
    key.set((await send("ui/sign-in", { code })).key, { shared: true });
  } catch (failure) {
    if (!key.get()) throw failure; // Otherwise this browser may well be the one that used the link.
  }
}

async function load() {
  const identity = await send("v1/whoami");
  const datasets = await call("datasets");
  learnRights(identity, datasets);
  shell ??= new Shell(app, identity, signOut);
  shell.setDatasets(datasets);
}

async function showSignIn(problem) {
  shell = null;
  key.clear();
  document.title = "Sign in · Reverie";
  fill(app, await signIn(problem).catch((failure) => h("main", failed(failure))));
  app.querySelector("input")?.focus();
}

function signOut() {
  key.clear();
  show();
}

function searchShortcut(event) {
  const isTyping = event.target.closest("input, textarea, select");
  const isAsked = event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  if (!isAsked || !shell || document.querySelector("dialog")) return;
  event.preventDefault();
  const box = document.getElementById("question");
  if (box) box.select();
  else go(to("search"));
}

addEventListener("hashchange", () => show());
addEventListener("storechange", () => show({ stale: true }));
addEventListener("signedout", () => shell && showSignIn("your key is no longer accepted"));
addEventListener("warned", ({ detail }) => warn(detail));
addEventListener("keydown", searchShortcut);
restoreTheme();
show();
