// One model's speed against context depth, with its baselines.

import { Panel, axis, colour, colourOf, plain } from "./chart.js";
import { byId, element, empty, show } from "./dom.js";
import { count, moment, nameOf, rate } from "./format.js";

const PHASES = { decode: "Decode, tok/s", prefill: "Prefill, tok/s" };
const hovertemplate = "%{text}<extra></extra>";

export class DepthCharts {
  #panels = Object.entries(PHASES).map(([phase, title]) => {
    return [phase, new Panel(byId("depth-panels"), `${phase}-by-depth`, title)];
  });
  #models = [];
  #chosen;

  constructor() {
    byId("model").addEventListener("change", ({ target }) => {
      this.#chosen = target.value;
      this.show(this.#models);
    });
  }

  show(models) {
    this.#models = models;
    const shown = models.find(({ model }) => model === this.#chosen) ?? models[0];
    const names = models.map(({ model }) => model).sort();
    show(byId("model"), names.map((name) => element("option", { value: name }, name)));
    Object.assign(byId("model"), { value: shown?.model, hidden: !shown });
    for (const [phase, panel] of this.#panels) draw(panel, phase, shown ?? { speeds: [], baselines: [] });
    show(byId("depth-note"), note(shown));
  }
}

function draw(panel, phase, model) {
  const inPhase = (speeds) => speeds.filter((speed) => speed.phase === phase);
  const speeds = inPhase(model.speeds);
  const baselines = model.baselines.map((each) => ({ ...each, speeds: inPhase(each.speeds) }));
  const lines = baselines.filter((each) => each.speeds.length).map(baselineTrace);
  const key = ["● requests", lines.length && "━ usual", lines.length > 1 && "┄ earlier"].filter(Boolean).join("\u2003");
  const layout = {
    xaxis: axis({ rangemode: "tozero", exponentformat: "SI", title: { text: "depth, tokens", standoff: 4 } }),
    yaxis: axis({ rangemode: "tozero", exponentformat: "SI", nticks: 5 }),
    margin: { l: 44, r: 8, t: 6, b: 36 },
    hovermode: "closest",
    dragmode: false,
  };
  panel.draw(speeds.length ? [requestTrace(speeds), ...lines] : [], layout, key);
}

const place = (speeds) => ({ x: speeds.map((speed) => speed.depth), y: speeds.map((speed) => speed.rate) });
const describe = (speed) => `${rate(speed.rate)} at ${count(speed.depth)} tokens`;

function requestTrace(speeds) {
  const symbol = speeds.map((speed) => (speed.comparable ? "circle" : "circle-open"));
  const color = speeds.map((speed) => colourOf(speed.subject));
  const text = speeds.map((speed) => `${describe(speed)}<br>${plain(nameOf(speed.subject))}, ${moment(speed.time)}`);
  const marker = { symbol, color, size: 6, opacity: 0.65 };
  return { ...place(speeds), name: "requests", mode: "markers", marker, text, hovertemplate };
}

function baselineTrace({ speeds, device, since }, index) {
  const color = colour(index ? "quiet" : "text");
  const text = speeds.map((speed) => `Usually ${describe(speed)}<br>on ${plain(device)}, settings of ${moment(since)}`);
  const line = { color, width: 1.6, dash: index ? "dot" : "solid" };
  const marker = { color, symbol: "diamond", size: 6 };
  return { ...place(speeds), name: "baseline", mode: "lines+markers", line, marker, text, hovertemplate };
}

function note(model) {
  if (!model?.speeds.length) return empty("No request in this range had a known depth and enough tokens to measure.");
  if (!model.baselines.length) {
    return empty("No baseline yet. It takes five requests at about one depth, or `watchdogctl probe`.");
  }
  const hasHollow = model.speeds.some((speed) => !speed.comparable);
  return hasHollow && element("p.quiet", "A hollow dot was too short to judge, or did not run alone.");
}
