// The graph view: an entity and its neighbours, as a picture and as text.

import { call } from "../api.js";
import { h } from "../dom.js";
import { counted, endOfDay, period, sentence, words } from "../format.js";
import { toneOfType } from "../graph/drawing.js";
import { picture } from "../graph/picture.js";
import { field, filters, input, select } from "../parts/forms.js";
import { badge, list, meta, page, section } from "../parts/layout.js";
import { recordList } from "../parts/records.js";
import { empty, later } from "../parts/states.js";
import { changed, to } from "../place.js";

/** These bound what is fetched and drawn, however large the store is. */
const MOST_DRAWN = 36;
const MOST_LISTED = 20;
const MOST_SUGGESTED = 7;

const entityLink = (name, selector = "a") => h(selector, { href: changed({ entity: name }) }, name);

export function graph(place) {
  const part = { dataset: place.dataset, as_of: endOfDay(place.as_of) };
  const form = filters(
    {},
    h(
      "div.fields",
      field(
        "Entity",
        input("entity", place.entity, { id: "entity", type: "search", placeholder: "A name, or part of one" }),
        { wide: true },
      ),
      field("Reach", select("depth", place.depth, { 1: "One step", "": "Two steps" })),
      field("As of", input("as_of", place.as_of, { id: "as_of", type: "date" })),
      h("button", { id: "explore" }, "Explore"),
    ),
  );
  const content = later(place.entity ? named(place, part) : mostMentioned(place, part), "Reading the graph…");
  return page(
    "Graph",
    "The people, places and things that records name, and how they are related.",
    h("div.stack", form, content),
  );
}

const chips = (title, entities) =>
  h(
    "nav.row",
    { "aria-label": title },
    h("span.quiet", title),
    entities.map(({ name }) => entityLink(name, "a.chip")),
  );

async function mostMentioned(place, part) {
  const { entities } = await call("graph/entities", { ...part, limit: MOST_SUGGESTED });
  if (entities.length) return [chips("Most mentioned", entities), await around(entities[0].name, place, part)];
  return empty(
    "graph",
    "No entities yet",
    "They appear when records name people, places or things.",
    'reverie remember "Priya works at Initech."',
  );
}

async function named(place, part) {
  try {
    return await around(place.entity, place, part);
  } catch (failure) {
    if (failure.code !== "not_found") throw failure;
    const { entities } = await call("graph/entities", { ...part, search: place.entity, limit: MOST_SUGGESTED });
    const start = h("a", { href: changed({ entity: null }) }, "Start from the most mentioned.");
    return entities.length
      ? chips("Did you mean", entities)
      : empty("graph", "No entity has this name", [sentence(failure.message), " ", start]);
  }
}

async function around(name, { depth = 2 }, part) {
  const [subgraph, profile] = await Promise.all([
    call("graph/neighbours", { ...part, name, depth: Number(depth), limit: MOST_DRAWN }),
    call("graph/entity", { ...part, name, limit: MOST_LISTED }),
  ]);
  return h("div.stack.loose", picture(subgraph), described(profile));
}

function described({ entity, outgoing, incoming, records, complete }) {
  const relations = [...outgoing, ...incoming].map((relation) => statement(relation, entity.name));
  const attributes = Object.entries(entity.attributes).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const aliases = entity.aliases.length > 0 && `also ${entity.aliases.join(", ")}`;
  const mentions = (complete ? "" : "at least ") + counted(entity.mentions, "mention");
  const rest = h("a", { href: to("records", { containing: entity.name }) }, "List all that hold this name");
  return h(
    "div.columns.halves",
    section(
      `About ${entity.name}`,
      list([h("li", meta(badge(entity.type, toneOfType(entity.type)), mentions, aliases, attributes)), relations]),
    ),
    section("Records that mention it", recordList(records), !complete && h("p.quiet", "These are the newest. ", rest)),
  );
}

function statement({ subject, predicate, object, is_value, since, until, evidence, disputed }, centre) {
  const end = (name, isValue) => (isValue || name === centre ? h("bdi", name) : entityLink(name));
  const source = h(
    "a",
    { href: to("record", { id: evidence.at(-1) }) },
    evidence.length > 1 ? `newest of ${evidence.length} sources` : "source",
  );
  return h(
    "li",
    h("p", end(subject), h("span.quiet", ` ${words(predicate)} `), end(object, is_value)),
    meta(disputed && badge("disputed"), period(since, until), source),
  );
}
