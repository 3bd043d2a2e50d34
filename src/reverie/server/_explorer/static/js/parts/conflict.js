// Two facts that may not both be true, with controls to choose between them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { ifWriter, may } from "../rights.js";
import { action } from "./forms.js";
import { briefly } from "./records.js";

export function conflictCard(...pair) {
  async function settle(choice) {
    const ids = pair.map(({ id }) => id);
    const [keep, drop] = choice === "both" ? [ids, []] : [[choice], ids.filter((id) => id !== choice)];
    await call("resolve", { keep, drop });
    return drop.length ? "Settled. The other is kept as history, and can be restored." : "Settled. Both stay current.";
  }
  const sides = pair.map((record) =>
    h(
      "div",
      { role: "group", "aria-label": record.text.slice(0, 200) },
      briefly(record),
      may("write", record) && h("button", { value: record.id }, "Keep this one"),
    ),
  );
  const both = h("button", { value: "both" }, "Both are true");
  const advice = h("p.quiet", "Until one is chosen, both are recalled together.");
  return action(".card.stack", settle, h("div.sides", sides), h("div.row.apart", advice, ifWriter(both, pair[0])));
}
