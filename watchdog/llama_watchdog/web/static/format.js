// Values as the commands print them. What is unknown stays null.

export const GIB = 2 ** 30;

const digits = (value, most) => value.toLocaleString("en-US", { maximumFractionDigits: most });
const ifKnown = (format) => (value) => (value == null ? null : format(value));

export const count = ifKnown((value) => digits(value, 0));
export const number = ifKnown((value) => digits(value, value >= 100 ? 0 : value >= 1 ? 1 : 2));
export const rate = ifKnown((value) => `${number(value)} tok/s`);
export const seconds = ifKnown((value) => `${number(value)} s`);
export const duration = (value) =>
  value < 120 ? seconds(value) : value < 7200 ? `${number(value / 60)} min` : `${number(value / 3600)} h`;
export const energy = (joules) => (joules < 3.6e6 ? `${number(joules / 3600)} Wh` : `${number(joules / 3.6e6)} kWh`);
export const size = ifKnown((value) => `${digits(value / GIB, 1)} GiB`);
export const share = ifKnown((value) => `${count(value * 100)}%`);
export const whole = (value, unit) => (value == null ? null : `${count(value)} ${unit}`);
export const outOf = (part, total) => (part && total ? `${part.replace(/ \D+$/, "")} of ${total}` : part);
/** The words before a figure that is not exact. Each of `items` may list its key. */
export function mark(key, ...items) {
  const lists = (name) => items.some((item) => item[name]?.includes(key));
  return `${lists("at_least") ? "at least " : ""}${about(lists("estimated"))}`;
}
export const about = (isEstimate) => (isEstimate ? "about " : "");
/** One of an item's figures, with its mark. */
export const figure = (item, key, format) => (item[key] == null ? null : mark(key, item) + format(item[key]));

/** What people call each subject. The polls add to it. */
export const labels = {};
export const nameOf = (subject) => labels[subject] ?? subject.replace(/^(server|gpu):/, "");

/** The time of day, after the date unless that is today. */
export function moment(time, withSeconds = false) {
  const date = new Date(time * 1000);
  const clock = date.toTimeString().slice(0, withSeconds ? 8 : 5);
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock}`;
}
