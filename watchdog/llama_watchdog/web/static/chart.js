// What the charts share: plotly itself, colours, and a titled panel.

import { element, empty, show } from "./dom.js";

const SERIES_COLOURS = 8;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
const colourIndexes = new Map();

/** It is 5 MB, so the verdict does not wait for it. */
export function loadPlotly() {
  return new Promise((resolve, reject) => {
    const script = element("script", { src: "plotly.min.js" });
    script.onload = resolve;
    script.onerror = () => reject(new Error("plotly.min.js could not be loaded. Reload the page."));
    document.head.append(script);
  });
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A subject keeps its colour for as long as the page is open. */
export function colourOf(subject) {
  if (subject === "host") return colour("quiet");
  if (!colourIndexes.has(subject)) colourIndexes.set(subject, colourIndexes.size % SERIES_COLOURS);
  return colour(`series-${colourIndexes.get(subject)}`);
}

/** plotly reads tags in any text. It reads %{…} only in a template, so names go in `text` and never there. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function axis(more) {
  return { gridcolor: colour("line"), zeroline: false, fixedrange: true, tickangle: 0, ticklabelstandoff: 3, ...more };
}

export class Panel {
  constructor(parent, id, title) {
    this.key = element("span.quiet");
    this.plot = element("div.plot", { role: "img", "aria-label": title });
    this.note = element("div");
    const bar = element("div.bar", element("h3", title), this.key);
    this.node = element("div.panel", { "data-panel": id, hidden: "" }, bar, this.plot, this.note);
    parent.append(this.node);
  }

  /** With nothing to draw it shows `otherwise`, or hides if there is none. */
  draw(traces, layout, key, otherwise) {
    this.node.hidden = !traces.length && !otherwise;
    this.plot.hidden = !traces.length;
    this.key.textContent = traces.length ? key : "";
    show(this.note, !traces.length && otherwise && empty(otherwise));
    if (traces.length) Plotly.react(this.plot, traces, { ...baseLayout(), ...layout }, CONFIG);
  }
}

function baseLayout() {
  const family = getComputedStyle(document.body).fontFamily;
  return {
    margin: { l: 44, r: 8, t: 6, b: 20 },
    font: { family, size: 11, color: colour("quiet") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { family, color: colour("text") } },
    showlegend: false,
  };
}
