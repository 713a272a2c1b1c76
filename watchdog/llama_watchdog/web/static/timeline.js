// The panels on the shared time axis. Pointing at one reads them all.

import { accountTraces } from "./account.js";
import { MARGIN, Panel, axis } from "./chart.js";
import { byId, empty, show } from "./dom.js";
import { about, moment, number } from "./format.js";
import { localTime, shapes, stripTraces } from "./marks.js";
import { PANELS, SIGNS, styleOf } from "./panels.js";
import { colourOf } from "./subjects.js";
import { isShown, zoomTo } from "./view.js";

const DAY = 86400;
const CAN_ZOOM = matchMedia("(pointer: fine)").matches; // a finger has to scroll the page
const LANE_HEIGHT = 9;

export class Timeline {
  #strip = new Panel(byId("panels"), "marks", "Alerts and starts", zoomTo);
  #account = new Panel(byId("panels"), "account", "Where the time went, s", zoomTo);
  #panels = PANELS.map((spec) => new Panel(byId("panels"), spec.id, `${spec.title}, ${spec.unit}`, zoomTo));
  #history;

  constructor() {
    for (const name of ["pointermove", "pointerdown"]) byId("panels").addEventListener(name, (event) => this.#point(event));
    byId("panels").addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && this.#read(null));
  }

  show(history) {
    this.#history = history;
    const isEmpty = !history.curves.length && !history.alerts.length;
    const hasGpu = Object.keys(history.names).some((subject) => subject.startsWith("gpu:"));
    const nothing = isEmpty && "Nothing was recorded in this range. The daemon saves its history every 20 seconds.";
    const note = nothing || (!hasGpu && "No GPU was read in this range, so its panels are left out.");
    show(byId("timeline-note"), note && empty(note));
    byId("panels").hidden = isEmpty;
    if (isEmpty) return;
    const watched = history.times.map((_, index) => history.curves.some(({ values }) => values[index] != null));
    const [alerts, starts] = [history.alerts, history.starts].map((all) => all.filter(isShown));
    this.#draw({ ...history, alerts, starts, watched });
  }

  #draw(history) {
    const marks = stripTraces(history);
    const lanes = Math.max(1, ...marks.flatMap(({ y }) => y));
    const strip = { height: MARGIN.t + MARGIN.b + LANE_HEIGHT * (lanes + 1.4), yaxis: axis({ visible: false, range: [lanes + 0.7, -0.7] }) };
    this.#strip.draw(marks, { ...layoutOf(history), ...strip }, "▬ alert  ▼ server started");
    const yaxis = (isZeroless) => axis({ rangemode: isZeroless ? "normal" : "tozero", nticks: 4, exponentformat: "SI" });
    const bars = { ...layoutOf(history), yaxis: yaxis(false), barmode: "stack" };
    this.#account.draw(accountTraces(history, localTime), bars, "in the colours above");
    const x = history.times.map((time) => localTime(Math.min(time + history.step / 2, history.until)));
    const behind = shapes(history);
    PANELS.forEach((spec, index) => {
      const traces = tracesOf(spec, history, x);
      const key = [...new Set(traces.map((trace) => trace.legendgroup))].join("\u2003");
      const isHidden = history.curves.some((curve) => spec.curves.some(([signal]) => signal === curve.signal));
      const otherwise = spec.otherwise && (isHidden ? "All that it shows is hidden." : spec.otherwise);
      this.#panels[index].draw(traces, { ...layoutOf(history), yaxis: yaxis(spec.isZeroless), shapes: behind }, key, otherwise);
    });
  }

  #point({ clientX }) {
    const { left, width } = byId("panels").getBoundingClientRect();
    const share = (clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r);
    this.#read(share >= 0 && share <= 1 ? share : null);
  }

  /** The readings stand above each plot, where they cover nothing. */
  #read(share) {
    const { since, until, times, step } = this.#history;
    const time = since + share * (until - since);
    const pointer = share === null ? null : { share, index: Math.floor((time - times[0]) / step), when: moment(time, step < 60) };
    for (const panel of [this.#strip, this.#account, ...this.#panels]) panel.read(pointer);
  }
}

function layoutOf({ since, until }) {
  const length = until - since;
  const xaxis = axis({
    type: "date",
    range: [localTime(since), localTime(until)],
    fixedrange: !CAN_ZOOM,
    tickformat: length > 4 * DAY ? "%-d %b" : length > DAY ? "%a %H:%M" : length >= 600 ? "%H:%M" : "%H:%M:%S",
  });
  return { xaxis, dragmode: CAN_ZOOM && "zoom", barmode: "overlay", bargap: 0 };
}

/** A dot stands for its step's requests, and opens the one that took longest. */
function tracesOf({ curves, scale = 1 }, history, x) {
  return curves.flatMap(([signal, look, label]) =>
    history.curves.filter((curve) => curve.signal === signal && isShown(curve)).map(({ subject, values, is_estimate }) => {
      const y = values.map((value) => (value == null ? null : value / scale));
      // A request is a point, which a pointer seldom meets.
      const near = (index) => y[index] ?? (signal.startsWith("request.") ? y[index - 1] ?? y[index + 1] : null);
      const readings = y.map((_, index) => near(index) != null && `${label} ${about(is_estimate)}${number(near(index))}`);
      const click = look === "dots" ? { customdata: history.longest[subject], hoverinfo: "none" } : { hoverinfo: "skip" };
      const color = colourOf(subject);
      return { x, y, name: signal, legendgroup: `${SIGNS[look]} ${label}`, meta: { readings, color }, ...click, ...styleOf(look, color, y) };
    }),
  );
}
