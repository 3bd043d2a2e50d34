// Datasets, their scopes, and their records a page at a time.

import { call } from "../api.js";
import { h } from "../dom.js";
import { endOfDay, number } from "../format.js";
import { field, filters, input, select } from "../parts/forms.js";
import { page, section } from "../parts/layout.js";
import { recordList } from "../parts/records.js";
import { empty, failed } from "../parts/states.js";
import { changed, go, to } from "../place.js";

const PAGE = 25;
const KINDS = ["fact", "decision", "lesson", "message", "passage", "trace", "episode", "procedure", "summary"];
const STATUSES = { "": "Current", superseded: "Superseded", expired: "Expired", all: "All" };
/** In a tree with more scopes than this, only the path to the selected scope is expanded. */
const UNFOLDED_SCOPES = 40;

export async function records(place, { datasets }) {
  const { dataset, scope = "/", kind, status, containing, category, since } = place;
  // `trail` holds the start of each page up to this one, which is what lets a reader go back.
  const trail = place.trail?.split(".").map(Number) ?? [];
  const wanted = {
    kinds: kind && [kind],
    categories: category && [category],
    status,
    containing,
    since,
    before: endOfDay(place.to),
  };
  const isFiltered = scope !== "/" || trail.length > 0 || Object.values(wanted).some(Boolean);
  const listing = call("browse", { dataset, scope, ...wanted, after: trail.at(-1), limit: PAGE }).then((found) =>
    found.records.length ? [recordList(found.records), pager(trail, found.after)] : nothing(isFiltered),
  );
  const [tree, content] = await Promise.all([call("tree", { dataset }), listing.catch(failed)]);
  const places = datasets.map(({ name, records }) =>
    entry(name, records, to("records", { dataset: name }), name === dataset),
  );
  const side = h(
    "aside.stack.loose",
    places.length > 0 && section("Datasets", h("ul.tree", places)),
    section("Scopes", h("ul.tree", branch(tree, scope, size(tree) <= UNFOLDED_SCOPES))),
  );
  return page(
    "Records",
    "All that is stored, the last written first.",
    h("div.columns.browser", side, h("div.stack", form(place), content)),
  );
}

const form = (place) =>
  filters(
    { trail: null },
    h(
      "div.fields",
      field("Containing", input("containing", place.containing, { id: "containing", type: "search" }), { wide: true }),
      field(
        "Kind",
        select("kind", place.kind, { "": "Any", ...Object.fromEntries(KINDS.map((kind) => [kind, kind])) }),
      ),
      field("Status", select("status", place.status, STATUSES)),
    ),
    h(
      "div.fields",
      field("From", input("since", place.since, { id: "since", type: "date" })),
      field("To", input("to", place.to, { id: "to", type: "date" })),
      field("Category", input("category", place.category, { id: "category" })),
      h("button", { id: "filter" }, "Filter"),
    ),
  );

const nothing = (isFiltered) =>
  isFiltered
    ? empty("records", "No record matches", h("a", { href: to("records") }, "Clear the filters"))
    : empty(
        "records",
        "This dataset has no current records",
        "Store a note, or a folder of documents.",
        "reverie ingest ./docs",
      );

const size = (tree) => tree.children.reduce((sum, child) => sum + size(child), 1);

const entry = (name, count, href, isChosen, below) =>
  h("li", h("a", { href, "aria-current": isChosen && "true" }, h("bdi", name), h("span.quiet", number(count))), below);

function branch({ scope, records, children }, chosen, isUnfolded) {
  const isOpen = isUnfolded || scope === "/" || `${chosen}/`.startsWith(`${scope}/`);
  const name = (scope.split("/").at(-1) || "All") + (children.length && !isOpen ? " ›" : "");
  const below =
    isOpen &&
    children.length > 0 &&
    h(
      "ul",
      children.map((child) => branch(child, chosen, isUnfolded)),
    );
  return entry(name, records, changed({ scope, trail: null }), scope === chosen, below);
}

function pager(trail, after) {
  const turn = (label, pages, disabled) =>
    h("button", { disabled, onclick: () => (go(changed({ trail: pages.join(".") })), scrollTo(0, 0)) }, label);
  const buttons = [turn("Newer", trail.slice(0, -1), !trail.length), turn("Older", [...trail, after], after === null)];
  return h(
    "nav.row.apart",
    { "aria-label": "Pages" },
    h("span.quiet", `Page ${trail.length + 1}`),
    h("div.row", buttons),
  );
}
