// The buttons that hide a server or a GPU, and each one's colour.

import { byId, element, show } from "./dom.js";
import { nameOf } from "./format.js";
import { isShown, toggle } from "./view.js";

const SERIES_COLOURS = 8;
const MOST_NAMES = 4;
let indexes = new Map();

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const colourOf = (subject) => colour(indexes.has(subject) ? `series-${indexes.get(subject)}` : "quiet");

export function swatch(background) {
  const node = element("span.swatch");
  node.style.background = background;
  return node;
}

export function enableSubjects() {
  byId("subjects").addEventListener("click", ({ target }) => {
    const subject = target.closest("button")?.value;
    if (subject) toggle(subject);
  });
}

/** Servers first, and each kind by name, as the tiles are. `servedAs` has the names that each had in the range. */
export function showSubjects(all, servedAs = {}) {
  const subjects = [...new Set(all)].filter((subject) => subject !== "host");
  indexes = colourIndexes(subjects);
  const ofKind = (kind) => subjects.filter((subject) => subject.startsWith(kind)).sort(byName);
  show(byId("subjects"), [...ofKind("server:"), ...ofKind("gpu:")].map((subject) => chip(subject, servedAs[subject] ?? [])));
}

export const byName = (one, other) => nameOf(one).localeCompare(nameOf(other), "en", { numeric: true });

/** From the subject's own letters, so that it outlasts a reload. Of two that would share one, the later moves on. */
function colourIndexes(subjects) {
  const taken = new Map();
  for (const subject of [...subjects].sort()) {
    let index = [...subject].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 65521, 0) % SERIES_COLOURS;
    while (taken.size < SERIES_COLOURS && [...taken.values()].includes(index)) index = (index + 1) % SERIES_COLOURS;
    taken.set(subject, index);
  }
  return taken;
}

function chip(subject, former) {
  const attributes = { type: "button", value: subject, "aria-pressed": isShown({ subject }) };
  return element("button", attributes, swatch(colourOf(subject)), [...new Set([...former, nameOf(subject)])].slice(-MOST_NAMES).join(" / "));
}
