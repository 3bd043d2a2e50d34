// The current view and its parameters, kept in the URL's fragment so that any view can be linked to and none is logged.

export function here() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { ...Object.fromEntries(new URLSearchParams(query.join("?"))), view: path || "search" };
}

/** Return the URL of a view, in the dataset that is open unless another is named. */
export function to(view, parameters = {}) {
  const given = Object.entries({ dataset: here().dataset, ...parameters }).filter(([, value]) => value);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/** Return this view's URL with some parameters changed. */
export function changed(changes) {
  const { view, ...parameters } = here();
  return to(view, { ...parameters, ...changes });
}

/** Draw the view again, after something in the store has changed. */
export const refresh = () => dispatchEvent(new Event("storechange"));

export function go(address) {
  if (address === location.hash) refresh();
  else location.hash = address;
}
