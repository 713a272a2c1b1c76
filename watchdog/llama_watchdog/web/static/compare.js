// Each model's speeds under its builds, drivers and flags, and what `tune` found.

import { byId, element, empty, prose, show } from "./dom.js";
import { about, count, figure, moment, rate } from "./format.js";
import { table } from "./table.js";

const VERDICTS = { false: "within the noise", null: "too few to tell" };
const TUNED = { faster: (speedup) => (speedup ? `${speedup.toFixed(2)} times as fast` : "it starts"), same: () => "none", unconfirmed: () => "unconfirmed" };

const VARIANTS = {
  From: ({ since }) => moment(since),
  Requests: (variant) => figure(variant, "requests", count),
  Prefill: (variant) => speed(variant, "prefill"),
  Decode: (variant) => speed(variant, "decode"),
  Change: ({ changes, isFirst }) => element("span.wrapped", prose(isFirst ? "at first" : changes.join(", ") || "not recorded")),
};
const TUNINGS = {
  Tuned: ({ time, model }) => `${moment(time)}, ${model}`,
  Gain: ({ verdict, speedup }) => TUNED[verdict](speedup),
  Prefill: (tuning) => fromTo(tuning, "prefill_rate"),
  Decode: (tuning) => fromTo(tuning, "decode_rate"),
  Change: ({ flags, verdict }) => element("span.wrapped", prose(flags || (verdict === "same" ? "your settings are as good as any" : "not all other settings were measured"))),
};

export function showComparison({ models, tunings }) {
  const tables = models.flatMap(({ model, variants }) => {
    return [element("h3", model), table(VARIANTS, variants.map((each, index) => ({ ...each, isFirst: !index })))];
  });
  const nothing = !models.length && !tunings.length && empty("No model that is shown ran with a second build, driver or set of flags in this range.");
  const how = models.length && element("p.quiet", "A speed is the median of all. Its change is at a depth that both rows have served.");
  show(byId("comparison"), tables, how, tunings.length && table(TUNINGS, tunings), nothing);
}

const fromTo = ({ before, after }, key) => `${rate(before[key]) ?? "no start"} to ${rate(after[key])}`;

function speed(variant, phase) {
  const text = figure(variant, `${phase}_rate`, rate);
  if (!text || !variant[phase]) return text;
  const { before, after, estimated, exceeds_noise: isReal } = variant[phase];
  const change = `${about(estimated.length)}${after >= before ? "+" : "−"}${count(100 * Math.abs(after / before - 1))}%`;
  const tone = isReal ? (after > before ? "fine" : "warning") : "unknown";
  return element("span", `${text} `, element(`span.badge.${tone}`, isReal ? change : `${change}, ${VERDICTS[isReal]}`));
}
