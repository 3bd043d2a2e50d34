// Fields, forms that change the address, and forms that change the store.

import { fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { changed, go, refresh } from "../place.js";
import { toast } from "./states.js";

export const field = (label, control, { wide = false } = {}) =>
  h(wide ? "label.field.wide" : "label.field", h("span", label), control);

export const input = (name, value, more = {}) => h("input", { name, value, autocomplete: "off", ...more });

/** `options` maps each value to its label. */
export const select = (name, value, options) =>
  h(
    "select",
    { name, id: name },
    Object.entries(options).map(([own, label]) => h("option", { value: own, selected: own === (value ?? "") }, label)),
  );

/** Return a form that edits the URL's parameters. A change clears the parameters named in `reset`. */
export function filters(reset, ...content) {
  const apply = (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    go(changed({ ...reset, ...Object.fromEntries(given) }));
  };
  const onchange = (event) => event.target.matches("select") && apply(event);
  const form = h("form.stack", { onsubmit: apply, onchange }, content);
  return form;
}

/**
 * A form that calls `act(choice, fields)` once at a time, where `choice` is the value of the button that was pressed.
 * If that returns a message, it is announced and the view is drawn again. A failure is shown in the form.
 */
export function action(selector, act, ...content) {
  const problem = h("p.notice.bad", { role: "alert", hidden: true });
  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = problem.hidden = true;
    try {
      const message = await act(event.submitter?.value, Object.fromEntries(new FormData(form)));
      if (message) {
        toast(message);
        refresh();
      }
    } catch (failure) {
      fill(problem, sentence(failure.message)).hidden = false;
    }
    form.ariaBusy = false;
  }
  // Enter in a field presses a form's first button. A disabled first button stops that from making a choice.
  const isChoice = h("div", content).querySelectorAll("button[value]").length > 1;
  const form = h(`form${selector}`, { onsubmit }, isChoice && h("button", { disabled: true, hidden: true }), content);
  form.append(problem);
  return form;
}

/** Ask the user to confirm an action that cannot be undone. The focus starts on the cancel button. */
export function confirmed(title, verb, ...content) {
  const answer = (value) => ({ type: "button", onclick: () => dialog.close(value) });
  const buttons = [h("button", answer(""), "Keep it"), h("button.primary.danger", answer("yes"), verb)];
  const dialog = h("dialog", { "aria-label": title }, h("div.stack", h("h2", title), content, h("div.row", buttons)));
  document.body.append(dialog);
  dialog.showModal();
  buttons[0].focus();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
