// The frame around every view: the dataset, the navigation, and where the focus goes.

import { fill, h } from "./dom.js";
import { field } from "./parts/forms.js";
import { brand, icon, iconButton } from "./parts/icons.js";
import { go, to } from "./place.js";
import { switchTheme } from "./theme.js";
import { unsettled } from "./views/inbox.js";

const SECTIONS = {
  search: "Search",
  records: "Records",
  graph: "Graph",
  inbox: "Inbox",
  runs: "Runs",
  procedures: "Procedures",
};
const PARENTS = { record: "records", run: "runs" };

export class Shell {
  #main = h("main", { tabindex: -1 });
  #nav = h("nav", { "aria-label": "Views" });
  #count = h("span.count", { hidden: true });
  #picker = h("select", { "aria-label": "Dataset", onchange: () => this.#switchDataset() });
  #place = {};
  #shown = null;

  constructor(root, { user, read_only }, signOut) {
    this.user = user;
    const skip = h("button.skip", { onclick: () => this.#main.focus() }, "Skip to content");
    const footer = h(
      "footer",
      h("span", { title: `Signed in as ${user}` }, user, read_only && " (read-only)"),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", signOut),
    );
    const side = h("header.side", h("div", brand(), field("Dataset", this.#picker), this.#nav, footer));
    fill(root, h("div.shell", skip, side, this.#main));
  }

  /** Return the name by which this user refers to a dataset in the API. */
  nameOf(name, owner) {
    return owner === this.user ? name : `${owner}/${name}`;
  }

  setDatasets(datasets) {
    this.datasets = datasets.map((dataset) => ({ ...dataset, name: this.nameOf(dataset.name, dataset.owner) }));
  }

  get firstDataset() {
    return (this.datasets.find(({ name }) => name === "main") ?? this.datasets[0])?.name ?? "main";
  }

  leaveFor(place, stale) {
    if (stale || place.dataset !== this.#place.dataset) this.#recount(place.dataset);
    this.#place = place;
    this.#main.ariaBusy = true;
    const names = new Set([...this.datasets.map(({ name }) => name), place.dataset]);
    fill(
      this.#picker,
      [...names].map((name) => h("option", { value: name, selected: name === place.dataset }, name)),
    );
    const extras = { search: h("kbd", { "aria-hidden": "true" }, "/"), inbox: this.#count };
    const links = Object.entries(SECTIONS).map(([view, label]) =>
      h("a", { href: to(view), "aria-current": view === this.#section && "page" }, icon(view), label, extras[view]),
    );
    fill(this.#nav, links);
  }

  /** Show `page`. Within a view the focus stays on the same control, and a new view starts at its top. */
  present(page) {
    const focused = document.activeElement;
    const shown = [this.#place.view, this.#place.id].join();
    document.querySelector("dialog")?.close();
    fill(this.#main, page).ariaBusy = false;
    const title = this.#main.querySelector("h1");
    document.title = [SECTIONS[this.#section], "Reverie"].filter(Boolean).join(" · ");
    if (shown !== this.#shown) scrollTo(0, 0);
    const kept = focused === this.#picker ? focused : shown === this.#shown && document.getElementById(focused.id);
    (kept || this.#main.querySelector("[data-focus]") || title || this.#main).focus({ preventScroll: true });
    this.#shown = shown;
  }

  showCount(count) {
    fill(this.#count, count).hidden = !count;
  }

  get #section() {
    return PARENTS[this.#place.view] ?? this.#place.view;
  }

  #switchDataset() {
    go(to(this.#section, { dataset: this.#picker.value }));
  }

  async #recount(dataset) {
    // The inbox view shows the error, so this count does not.
    const count = await unsettled(dataset).then(
      ({ count }) => count,
      () => "?",
    );
    if (dataset === this.#place.dataset) this.showCount(count);
  }
}
