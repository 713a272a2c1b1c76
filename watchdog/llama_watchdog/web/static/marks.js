// Alerts and starts on the time axis.

import { colour, plain } from "./chart.js";
import { moment, nameOf } from "./format.js";

export const LANES = 3;
const MOST_BEHIND = 30; // more would hide the curves, and are left to the strip

/** plotly knows no time zones, so it is given the local time. */
export function localTime(time) {
  const offset = new Date(time * 1000).getTimezoneOffset() * 60;
  return new Date((time - offset) * 1000).toISOString().slice(0, -1).replace("T", " ");
}

/** Behind every panel's curves. */
export function shapes({ alerts, starts, until }) {
  const span = (from, to) => ({ x0: localTime(from), x1: localTime(to), yref: "paper", y0: 0, y1: 1, layer: "below" });
  const bands = alerts.filter(({ severity }) => severity !== "info").map(({ since, ended, severity }) => (
    { ...span(since, ended ?? until), type: "rect", fillcolor: colour(severity), opacity: 0.1, line: { width: 0 } }
  ));
  const lines = starts.map(({ time }) => (
    { ...span(time, time), type: "line", line: { color: colour("quiet"), width: 1, dash: "dot" } }
  ));
  return [bands, lines].filter(({ length }) => length <= MOST_BEHIND).flat();
}

/** The strip above the panels, which names them on hover. Starts are in lane 0. */
export function stripTraces(history) {
  const alerts = inLanes(history.alerts);
  const traces = ["info", "warning", "critical"].map((severity) => {
    const points = alerts.filter((alert) => alert.severity === severity).flatMap((alert) => bar(alert, history));
    const color = colour(severity);
    return trace(points, { mode: "lines+markers", line: { color, width: 5 }, marker: { color, size: 5 } });
  });
  const starts = history.starts.map(({ time, subject }) => {
    return { x: localTime(time), y: 0, text: `${plain(nameOf(subject))} started, ${moment(time)}` };
  });
  const marker = { symbol: "triangle-down", color: colour("quiet"), size: 8 };
  return [...traces, trace(starts, { mode: "markers", marker })].filter(({ x }) => x.length);
}

/** Alerts that stood at one time lie under each other, while there is room. */
function inLanes(alerts) {
  const takenUntil = Array(LANES).fill(0);
  return alerts.map((alert) => {
    const free = takenUntil.findIndex((time) => time <= alert.since);
    const index = free < 0 ? LANES - 1 : free;
    takenUntil[index] = Math.max(takenUntil[index], alert.ended ?? Infinity);
    return { ...alert, lane: index + 1 };
  });
}

/** With a point at each step, since only points can be hovered over. */
function bar(alert, { times, since, until }) {
  const [from, to] = [Math.max(alert.since, since), alert.ended ?? until];
  const text = `${plain(alert.title)}<br>${moment(alert.since)} to ${alert.ended ? moment(alert.ended) : "now"}`;
  const inside = [from, ...times.filter((time) => time > from && time < to), to];
  return [...inside.map((time) => ({ x: localTime(time), y: alert.lane, text })), { x: null, y: null, text }];
}

function trace(points, look) {
  const [x, y, text] = ["x", "y", "text"].map((key) => points.map((point) => point[key]));
  return { x, y, text, hovertemplate: "%{text}<extra></extra>", ...look };
}
