// The range's alerts that are over, with what they cost and what cured them.

import { byId, element, empty, prose, show } from "./dom.js";
import { duration, figure, moment } from "./format.js";
import { isShown } from "./view.js";

const ENDINGS = { resolved: "resolved", expired: "lost from sight", ended: "over" };
const AT_FIRST = 5;

export function showEnded(alerts) {
  const ended = alerts.filter(({ ended, severity, explained_by }) => ended && severity !== "info" && !explained_by);
  const rows = ended.filter(isShown).reverse().map(row);
  const rest = rows.splice(AT_FIRST);
  const nothing = ended.length ? "Those of this range are hidden." : "No alert ended in this range.";
  const more = rest.length && element("details", element("summary", `${rest.length} earlier`), rest);
  show(byId("ended"), rows.length ? rows : empty(nothing), more);
}

function row(alert) {
  const { title, severity, since, ended, state, time_lost, cure } = alert;
  const when = `${moment(since)}, ${ENDINGS[state]} after ${duration(ended - since)}`;
  const cost = time_lost ? `; it cost ${figure(alert, "time_lost", duration)}` : "";
  const [first, ...rest] = cure;
  return element(
    `div.past-alert.${severity}`,
    element("div.bar", element("h3", title), element("span.quiet", when + cost)),
    first && element(first.startsWith("Fixed") ? "p.cure" : "p", prose(first)),
    rest.length && element("p.quiet", prose(rest.join(" "))),
  );
}
