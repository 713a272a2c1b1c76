// Joins the polls and the choices to the parts of the page.

import { showAccount } from "./account.js";
import { showAlerts } from "./alerts.js";
import { loadPlotly } from "./chart.js";
import { showChecklist } from "./checklist.js";
import { showComparison } from "./compare.js";
import { enableCopying } from "./copy.js";
import { DepthCharts } from "./depth.js";
import { byId, empty, show } from "./dom.js";
import { showEnded } from "./ended.js";
import { labels, moment } from "./format.js";
import { showMachine } from "./machine.js";
import { Unreachable, getJson, poll } from "./poll.js";
import { enableRequests, showRequests } from "./requests.js";
import { showSpeeds } from "./speeds.js";
import { enableSubjects, showSubjects } from "./subjects.js";
import { Timeline } from "./timeline.js";
import { enableRanges, follow, queryOf } from "./view.js";
import { enableWhy } from "./why.js";

const timeline = new Timeline();
const depthCharts = new DepthCharts();
const plotly = loadPlotly();
let present, past; // the last answers, which a choice draws anew

function presentSubjects() {
  const { servers = [], gpus = [] } = present?.status ?? {};
  const named = (subject, { label, name }) => [subject, label ?? name];
  return [...servers.map((each) => named(`server:${each.name}`, each)), ...gpus.map((each) => named(`gpu:${each.id}`, each))];
}

function drawSubjects() {
  const named = presentSubjects();
  Object.assign(labels, past?.names, Object.fromEntries(named.filter(([, name]) => name)));
  const alerted = (present?.alerts ?? []).map(({ subject }) => subject); // a server's alert outlasts it
  showSubjects([...Object.keys(past?.names ?? {}), ...named.map(([subject]) => subject), ...alerted], past?.served_as);
}

function drawPresent() {
  if (!present) return;
  drawSubjects();
  showAlerts(present);
  showSpeeds(present.status);
  showMachine(present.status);
  showChecklist(present);
  const last = present.last_reading && moment(present.last_reading, true);
  byId("updated").textContent = present.status ? `Live, as of ${last}` : `Not live${last ? `; last reading at ${last}` : ""}`;
}

function drawPast() {
  if (!past) return;
  byId("past").classList.remove("loading", "failed");
  show(byId("range-note"));
  drawSubjects();
  showAccount(past);
  timeline.show(past);
  depthCharts.show(past.models);
  showEnded(past.alerts);
}

function showPresent(overview) {
  present = overview;
  drawPresent();
}

/** An old "All is well" must not stay up. */
function failPresent({ message }) {
  const verdict = { level: "unknown", title: "This page has lost its connection", detail: message };
  showPresent({ verdict, alerts: [], checklist: [], status: null, last_reading: present?.last_reading });
}

function showPast(history) {
  past = history;
  drawPast();
}

/** The sections are taken away, since empty ones would say that nothing happened. */
function failPast(error) {
  if (error instanceof Unreachable) return; // the past is still true
  past = undefined;
  byId("past").classList.add("failed");
  show(byId("range-note"), empty(error.message));
}

/** A section with a route of its own, which is asked again when one of its choices changes. */
function section(id, route, keys, showIt, seconds) {
  const fail = (error) => error instanceof Unreachable || show(byId(id), empty(error.message));
  const query = () => queryOf(...keys);
  follow(query, poll({ load: () => getJson(`api/${route}?${query()}`), show: showIt, fail, pause: () => seconds }));
}

poll({ load: () => getJson("api/status"), show: showPresent, fail: failPresent, pause: () => 2 });

const reloadPast = poll({
  load: async () => (await Promise.all([getJson(`api/history?${queryOf()}`), plotly]))[0],
  show: showPast,
  fail: failPast,
  pause: (history) => (history?.curves.length ? Math.min(60, Math.max(5, history.step)) : 5),
});
section("requests", "requests", ["hide", "sort", "page"], showRequests, 5);
section("comparison", "compare", ["hide"], showComparison, 20);

enableCopying();
enableRanges();
enableRequests();
enableSubjects();
enableWhy();
follow(queryOf, () => {
  byId("past").classList.add("loading");
  reloadPast();
});
const drawAll = () => [drawPresent(), drawPast()];
follow(() => queryOf("hide", "model").replace(queryOf(), ""), drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
