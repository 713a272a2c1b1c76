// The panels on the shared time axis, and the buttons that hide a server or a GPU.

import { Panel, axis, colour, colourOf, plain } from "./chart.js";
import { byId, element, empty, show } from "./dom.js";
import { number } from "./format.js";
import { LANES, localTime, shapes, stripTraces } from "./marks.js";
import { PANELS, SIGNS, styleOf } from "./panels.js";

const DAY = 86400;
const CAN_ZOOM = matchMedia("(pointer: fine)").matches; // a finger has to scroll the page

export class Timeline {
  #hidden = new Set();
  #zoomable = new Set();
  #strip = new Panel(byId("panels"), "marks", "Alerts and starts");
  #panels = PANELS.map((spec) => new Panel(byId("panels"), spec.id, `${spec.title}, ${spec.unit}`));
  #history;
  #onZoom;

  /** `onZoom(since, until)` is called when a span is dragged out. */
  constructor(onZoom) {
    this.#onZoom = onZoom;
    byId("subjects").addEventListener("click", ({ target }) => {
      const subject = target.closest("button")?.value;
      if (!subject) return;
      if (!this.#hidden.delete(subject)) this.#hidden.add(subject);
      this.show(this.#history);
    });
  }

  clear(reason) {
    show(byId("subjects"));
    show(byId("timeline-note"), empty(reason));
    byId("panels").hidden = true;
  }

  show(history) {
    this.#history = history;
    if (!history.curves.length && !history.alerts.length) {
      return this.clear("Nothing was recorded in this range. The daemon saves its history every 20 seconds.");
    }
    byId("panels").hidden = false;
    const subjects = Object.keys(history.names).filter((subject) => subject !== "host");
    const [gpus, servers] = ["gpu:", "server:"].map((side) => subjects.filter((subject) => subject.startsWith(side)));
    show(byId("subjects"), [...servers, ...gpus].map((subject) => this.#chip(subject)));
    show(byId("timeline-note"), !gpus.length && empty("No GPU was read in this range, so its panels are left out."));
    const isShown = ({ subject }) => !this.#hidden.has(subject);
    const [curves, alerts, starts] = [history.curves, history.alerts, history.starts].map((all) => all.filter(isShown));
    this.#draw({ ...history, curves, alerts, starts });
  }

  #chip(subject) {
    const swatch = element("span.swatch");
    swatch.style.background = colourOf(subject);
    const attributes = { type: "button", value: subject, "aria-pressed": !this.#hidden.has(subject) };
    return element("button", attributes, swatch, this.#history.names[subject]);
  }

  #draw(history) {
    const strip = { ...layoutOf(history), hovermode: "closest", yaxis: axis({ visible: false, range: [LANES + 0.7, -0.7] }) };
    this.#strip.draw(stripTraces(history), strip, "▬ alert  ▼ server started");
    const x = history.times.map((time) => localTime(Math.min(time + history.step / 2, history.until)));
    PANELS.forEach((spec, index) => {
      const traces = tracesOf(spec, history, x);
      const yaxis = axis({ rangemode: spec.isZeroless ? "normal" : "tozero", nticks: 4, exponentformat: "SI" });
      const key = [...new Set(traces.map((trace) => trace.legendgroup))].join("\u2003");
      this.#panels[index].draw(traces, { ...layoutOf(history), yaxis, shapes: shapes(history) }, key, spec.otherwise);
    });
    for (const { plot } of [this.#strip, ...this.#panels]) this.#listen(plot);
  }

  #listen(plot) {
    if (!plot.on || this.#zoomable.has(plot)) return;
    this.#zoomable.add(plot);
    plot.on("plotly_relayout", (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (ends.every(Boolean)) this.#onZoom(...ends.map((end) => new Date(end.replace(" ", "T")) / 1000));
    });
  }
}

function layoutOf({ since, until }) {
  const length = until - since;
  const xaxis = axis({
    type: "date",
    range: [localTime(since), localTime(until)],
    fixedrange: !CAN_ZOOM,
    tickformat: length > 4 * DAY ? "%-d %b" : length > DAY ? "%a %H:%M" : length >= 600 ? "%H:%M" : "%H:%M:%S",
    hoverformat: "%-d %b %H:%M:%S",
    spikecolor: colour("quiet"),
    spikethickness: -2,
  });
  return { xaxis, hovermode: "x unified", dragmode: CAN_ZOOM && "zoom", barmode: "overlay", bargap: 0 };
}

function tracesOf({ curves, scale = 1, unit }, history, x) {
  return curves.flatMap(([signal, look, label]) =>
    history.curves.filter((curve) => curve.signal === signal).map(({ subject, values }) => {
      const y = values.map((value) => (value == null ? null : value / scale));
      const name = plain(history.names[subject]);
      return {
        x,
        y,
        name: signal,
        text: y.map((value) => (value == null ? "" : `${name}, ${label}: ${number(value)} ${unit}`)),
        hovertemplate: "%{text}<extra></extra>",
        legendgroup: `${SIGNS[look]} ${label}`,
        ...styleOf(look, colourOf(subject), y),
      };
    }),
  );
}
