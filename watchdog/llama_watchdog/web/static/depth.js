// One model's speed against context depth, with its baselines and what its hardware should give.

import { MARGIN, Panel, axis, plain } from "./chart.js";
import { byId, element, empty, prose, show } from "./dom.js";
import { count, figure, moment, rate } from "./format.js";
import { colour, colourOf } from "./subjects.js";
import { choose, chosen, isShown } from "./view.js";

const PHASES = { decode: "Decode, tok/s", prefill: "Prefill, tok/s" };
const hovertemplate = "%{text}<extra></extra>";

export class DepthCharts {
  #panels = Object.entries(PHASES).map(([phase, title]) => {
    return [phase, new Panel(byId("depth-panels"), `${phase}-by-depth`, title)];
  });

  constructor() {
    byId("model").addEventListener("change", ({ target }) => choose({ model: target.value }));
  }

  show(all) {
    const models = all.map((each) => ({ ...each, speeds: each.speeds.filter(isShown) })).filter(({ speeds }) => speeds.length);
    const shown = models.find(({ model }) => model === chosen("model")) ?? models[0];
    const names = models.map(({ model }) => model).sort();
    show(byId("model"), names.map((name) => element("option", { value: name }, name)));
    Object.assign(byId("model"), { value: shown?.model, hidden: !shown });
    for (const [phase, panel] of this.#panels) draw(panel, phase, shown ?? { speeds: [], baselines: [] });
    show(byId("depth-note"), shown ? notes(shown) : nothing(all));
  }
}

function draw(panel, phase, model) {
  const inPhase = (speeds) => speeds.filter((speed) => speed.phase === phase);
  const speeds = inPhase(model.speeds);
  const baselines = model.baselines.map((each) => ({ ...each, speeds: inPhase(each.speeds) }));
  const lines = baselines.filter((each) => each.speeds.length).map(baselineTrace);
  const [earlier, present] = [true, false].map((wanted) => speeds.filter((speed) => speed.is_earlier === wanted));
  const dots = [earlier.length && earlierTrace(earlier), present.length && requestTrace(present)].filter(Boolean);
  const expected = expectedTraces(present);
  const signs = [earlier.length && "✕ before", lines.length && "━ usual", lines.length > 1 && "┄ earlier", expected.length && "╌ expected"];
  const key = ["● requests", ...signs].filter(Boolean).join("\u2002");
  const layout = {
    xaxis: axis({ rangemode: "tozero", exponentformat: "SI", title: { text: "depth, tokens", standoff: 4 } }),
    yaxis: axis({ rangemode: "tozero", exponentformat: "SI", nticks: 5 }),
    margin: { ...MARGIN, b: 36 },
    dragmode: false,
  };
  panel.draw(speeds.length ? [...dots, ...expected, ...lines] : [], layout, key);
}

const place = (speeds) => ({ x: speeds.map((speed) => speed.depth), y: speeds.map((speed) => speed.rate) });
const describe = (speed) => `${figure(speed, "rate", rate)} at ${figure(speed, "depth", count)} tokens`;

function requestTrace(speeds) {
  const symbol = speeds.map((speed) => (speed.comparable ? "circle" : "circle-open"));
  const color = speeds.map((speed) => colourOf(speed.subject));
  const text = speeds.map((speed) => `${describe(speed)}<br>${plain(speed.label)}, ${moment(speed.time)}`);
  const marker = { symbol, color, size: 6, opacity: 0.65 };
  const customdata = speeds.map((speed) => speed.id);
  return { ...place(speeds), name: "requests", mode: "markers", marker, text, customdata, hovertemplate };
}

function earlierTrace(speeds) {
  return { ...requestTrace(speeds), name: "before", marker: { symbol: "x-thin-open", color: colour("quiet"), size: 6 } };
}

/** One for each server. It is drawn from zero, if need be as a level line, so that one request shows it too. */
function expectedTraces(speeds) {
  const known = speeds.filter((speed) => speed.expected).sort((one, other) => one.depth - other.depth);
  return [...new Set(known.map(({ subject }) => subject))].map((subject) => {
    const its = known.filter((speed) => speed.subject === subject);
    const curve = [{ ...its[0], depth: 0 }, ...its].map(({ depth, expected }) => ({ depth, rate: expected }));
    const line = { color: colour("fine"), width: 1.6, dash: "dash" };
    return { ...place(curve), name: "expected", mode: "lines", line, hoverinfo: "skip" };
  });
}

function baselineTrace({ speeds, device, since }, index) {
  const color = colour(index ? "quiet" : "text");
  const text = speeds.map((speed) => `Usually ${describe(speed)}<br>on ${plain(device)}, settings of ${moment(since)}`);
  const line = { color, width: 1.6, dash: index ? "dot" : "solid" };
  const marker = { color, symbol: "diamond", size: 6 };
  return { ...place(speeds), name: "baseline", mode: "lines+markers", line, marker, text, hovertemplate };
}

function nothing(models) {
  const isHidden = models.some(({ speeds }) => speeds.length);
  return empty(isHidden ? "All that it shows is hidden." : "No request in this range had a known depth and enough tokens to measure.");
}

function notes({ speeds, changes, unlearned }) {
  const hasHollow = speeds.some((speed) => !speed.comparable && !speed.is_earlier);
  const isChanged = changes.length && speeds.some((speed) => speed.is_earlier);
  return [
    isChanged && element("p.quiet", prose(`Between ✕ and ●, ${changes.join(", ")}.`)),
    hasHollow && element("p.quiet", "A hollow dot was too short to judge, is an estimate, or did not run alone."),
    unlearned && empty(`No baseline yet. ${unlearned}`),
  ];
}
