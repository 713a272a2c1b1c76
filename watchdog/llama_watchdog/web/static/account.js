// Where the time went: as one bar, as bars over the range, and the energy.

import { byId, element, empty, show } from "./dom.js";
import { duration, energy, mark, share } from "./format.js";
import { colour, swatch } from "./subjects.js";
import { isShown } from "./view.js";

const PARTS = {
  load: "loading the model",
  queue: "waiting for other requests",
  cache: "saving and fetching chats",
  prefill: "reading new tokens",
  repeated: "reading tokens again",
  decode: "generating",
  other: "other",
};
const MOST_BARS = 60;

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const shownPart = (history, part) => history.account.filter(isShown).filter((each) => each.part === part);
const markIn = (history, key) => mark(key, ...history.marks.filter(isShown));

/** One bar and its key. `account` has the seconds of each part, and `markOf` gives a part's mark. */
export function accountBar(account, markOf) {
  const total = sum(Object.values(account));
  const parts = Object.keys(PARTS).filter((part) => account[part] / total >= 0.005);
  const pieces = parts.map((part) => {
    const piece = element("span", { title: PARTS[part] });
    Object.assign(piece.style, { flexGrow: account[part] / total, background: colour(`part-${part}`) });
    return piece;
  });
  const key = parts.map((part) => {
    const figures = element("span.quiet", ` ${markOf(part)}${duration(account[part])}, ${share(account[part] / total)}`);
    return element("span", swatch(colour(`part-${part}`)), PARTS[part], figures);
  });
  return [element("div.stacked", pieces), element("div.key", key)];
}

export function showAccount(history) {
  const seconds = (part) => sum(shownPart(history, part).flatMap(({ values }) => values));
  const account = Object.fromEntries(Object.keys(PARTS).map((part) => [part, seconds(part)]));
  const total = sum(Object.values(account));
  const nothing = history.account.some((each) => !isShown(each)) ? "Only hidden servers had requests." : "No request was timed in this range.";
  byId("account-total").textContent = total ? `Requests took ${markIn(history, "duration")}${duration(total)}` : "";
  show(byId("account"), total ? accountBar(account, (part) => markIn(history, `account.${part}`)) : empty(nothing), energyLine(history.energy.filter(isShown)));
}

function energyLine(gpus) {
  const [all, idle] = ["joules", "idle"].map((key) => sum(gpus.map((gpu) => gpu[key])));
  return all && element("p", `The GPU${gpus.length > 1 ? "s" : ""} drew ${energy(all)}, ${energy(idle)} of it while idle.`);
}

/** Several steps make one bar. `localTime` gives a time as the axis takes it. */
export function accountTraces(history, localTime) {
  const steps = Math.ceil(history.times.length / MOST_BARS);
  const barOf = (index) => Math.floor(history.times[index] / history.step / steps); // on round times, so none flickers
  const bars = history.times.map((_, index) => barOf(index));
  const length = steps * history.step;
  return Object.keys(PARTS).flatMap((part) => {
    const totals = new Map();
    for (const { values } of shownPart(history, part)) {
      values.forEach((value, index) => value && totals.set(bars[index], (totals.get(bars[index]) ?? 0) + value));
    }
    const x = [...totals.keys()].map((bar) => localTime((bar + 0.5) * length));
    const look = { type: "bar", width: 900 * length, marker: { color: colour(`part-${part}`) }, hoverinfo: "skip" };
    const name = `${part} ${markIn(history, `account.${part}`).replace("about ", "~")}`; // short, so that all fit one line
    const readings = bars.map((bar) => totals.has(bar) && `${name}${duration(totals.get(bar))}`);
    return totals.size ? [{ x, y: [...totals.values()], name: part, ...look, meta: { readings, color: look.marker.color } }] : [];
  });
}
