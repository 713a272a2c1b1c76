// Joins the two polls to the parts of the page.

import { showAlerts } from "./alerts.js";
import { loadPlotly } from "./chart.js";
import { showChecklist } from "./checklist.js";
import { enableCopying } from "./copy.js";
import { DepthCharts } from "./depth.js";
import { byId } from "./dom.js";
import { labels, moment } from "./format.js";
import { showMachine } from "./machine.js";
import { Unreachable, getJson, poll } from "./poll.js";
import { currentQuery, enableRanges, zoomTo } from "./range.js";
import { showRequests } from "./requests.js";
import { Timeline } from "./timeline.js";

const timeline = new Timeline(zoomTo);
const depthCharts = new DepthCharts();
const plotly = loadPlotly();

function showPresent(overview) {
  for (const { name, label } of overview.status?.servers ?? []) labels[`server:${name}`] = label;
  showAlerts(overview);
  showMachine(overview.status);
  showChecklist(overview);
  byId("updated").textContent = overview.status ? `Live, as of ${moment(overview.status.time, true)}` : "Not live";
}

/** An old "All is well" must not stay up. */
function failPresent({ message }) {
  const verdict = { level: "unknown", title: "This page has lost its connection", detail: message };
  showPresent({ verdict, alerts: [], checklist: [], status: null });
}

function showPast(history) {
  byId("timeline").classList.remove("loading");
  Object.assign(labels, { ...history.names, ...labels });
  timeline.show(history);
  depthCharts.show(history.models);
  showRequests(history.requests);
}

function failPast(error) {
  if (error instanceof Unreachable) return; // the past is still true
  timeline.clear(error.message);
  depthCharts.show([]);
  showRequests([]);
}

poll({ load: () => getJson("api/status"), show: showPresent, fail: failPresent, pause: () => 2 });

const reloadPast = poll({
  load: async () => (await Promise.all([getJson(`api/history?${currentQuery()}`), plotly]))[0],
  show: showPast,
  fail: failPast,
  pause: (history) => (history?.curves.length ? Math.min(60, Math.max(5, history.step)) : 5),
});

enableCopying();
enableRanges(() => {
  byId("timeline").classList.add("loading");
  reloadPast();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", reloadPast);
