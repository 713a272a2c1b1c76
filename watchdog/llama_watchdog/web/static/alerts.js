// The verdict, and the active alerts with their fixes.

import { byId, element, prose, show } from "./dom.js";
import { moment } from "./format.js";

const SEEN_NOW = {
  clearing: "it looks better now",
  paused: "not being tested right now",
  unknown: "cannot be checked right now",
};

export function showAlerts({ verdict, alerts, status }) {
  const details = [verdict.detail, ...(status?.daemon.problems ?? [])].filter(Boolean);
  const lines = details.map((text) => element("p", prose(text)));
  show(byId("verdict"), element(`div.verdict.${verdict.level}`, element("h1", verdict.title), lines));
  show(byId("alerts"), alerts.map(card));
  const isUnwell = ["warning", "critical"].includes(verdict.level);
  document.title = `${isUnwell ? alerts[0].title : verdict.title} · llama-watchdog`;
}

function card(alert) {
  const notes = [`since ${moment(alert.since)}`, SEEN_NOW[alert.seen_now], alert.silenced && "silenced"];
  const when = element("span.quiet", notes.filter(Boolean).join(", "), " ", element("span.badge", alert.severity));
  const evidence = [...alert.evidence, ...alert.symptoms.map((title) => `It also explains: ${title}.`)];
  return element(
    `article.card.alert.${alert.silenced ? "silenced" : alert.severity}`,
    element("div.bar", element("h2", alert.title), when),
    element("p", evidence.join(" ")),
    alert.advice.map((line) => advice(line, alert)),
  );
}

function advice({ text, is_command }, alert) {
  if (is_command) return command(text);
  if (!text.startsWith("More: ")) return element("p", text);
  // A fix that is no change of flags has only this command to offer.
  return alert.command ? element("p.quiet", text) : command(text.slice("More: ".length));
}

const command = (text) =>
  element("div.command", element("code", text), element("button", { type: "button", "data-copy": text }, "Copy"));
