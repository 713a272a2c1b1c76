// A card for each server and GPU, and one for the host, as of the last tick.

import { byId, element, show } from "./dom.js";
import { count, figure, moment, outOf, rate, share, size, whole } from "./format.js";
import { byName } from "./subjects.js";
import { isShown } from "./view.js";

const TONES = { busy: "fine", loading: "info", down: "critical", stopped: "critical" };
const OLD_READING = 10;

export function showMachine(status) {
  if (!status) return show(byId("machine"));
  const servers = shown(status.servers, ({ name }) => `server:${name}`).map(server);
  const gpus = shown(status.gpus, ({ id }) => `gpu:${id}`).map((each) => gpu(each, status.time));
  show(byId("machine"), servers, gpus, host(status.host));
}

function shown(items, subjectOf) {
  const wanted = items.filter((item) => isShown({ subject: subjectOf(item) }));
  return wanted.sort((one, other) => byName(subjectOf(one), subjectOf(other)));
}

function server(server) {
  const state = server.stopped ? "stopped" : (server.state ?? (server.up ? "up" : "unknown"));
  const isFormer = (request) => request.model && server.model.name && request.model !== server.model.name;
  const last = server.last_request && !isFormer(server.last_request) ? server.last_request : {};
  const live = { ...server, estimated: server.estimated?.split(" ") };
  const label = server.label ?? server.name;
  const model = server.model.name?.includes(label.split(":")[0]) ? null : server.model.name;
  return card(label, server.router ? "takes requests for its models" : model, badge(state, TONES[state]), {
    Error: state === "down" ? server.connect_error : null,
    ...speed("Decode", "decode_rate", live, last),
    ...speed("Prefill", "prefill_rate", live, last),
    "Last request": last.time ? moment(last.time) : null,
    Context: outOf(figure(live, "depth", count) ?? figure(last, "depth", count), count(server.config.slot_context)),
    "Layers on GPU": outOf(count(server.gpu_layers), count(server.model.layers)),
    Waiting: count(server.queued || null),
    Spilt: size(server.vram_spill || null),
  });
}

const speed = (phase, key, live, last) =>
  live[key] ? { [`${phase} now`]: figure(live, key, rate) } : { [`${phase}, last`]: figure(last, key, rate) };

function gpu(gpu, now) {
  const isFaulty = gpu.fault && gpu.fault !== "none";
  const rest = gpu.asleep ? "asleep" : gpu.age >= OLD_READING && `read at ${moment(now - gpu.age)}`;
  const brake = gpu.throttled_by_heat ? "slowed by heat" : gpu.power_brake && "power brake";
  const slowed = brake ? badge(brake, "warning") : gpu.throttled_by_power && badge("at its power limit");
  const state = isFaulty ? badge(gpu.fault, "critical") : element("span", slowed, " ", rest && badge(rest));
  const clock = (hertz) => whole(hertz && hertz / 1e6, "MHz");
  return card(gpu.label ?? gpu.name ?? gpu.id, "GPU", state, {
    Heat: whole(gpu.temperature, "°C"),
    Clock: outOf(clock(gpu.clock), clock(gpu.clock_max)),
    Busy: share(gpu.utilization),
    Power: outOf(whole(gpu.power, "W"), whole(gpu.power_limit, "W")),
    VRAM: outOf(size(gpu.vram_used), size(gpu.vram_total)),
  });
}

function host(host) {
  return card("Host", null, host.on_battery && badge("on battery", "info"), {
    "CPU busy": share(host.cpu_usage),
    "RAM free": outOf(size(host.memory_available), size(host.memory_total)),
    Swap: size(host.swap_used || null),
  });
}

const badge = (text, tone = "unknown") => element(`span.badge.${tone}`, text);

function card(name, kind, state, readings) {
  const known = Object.entries(readings).filter(([, value]) => value != null);
  return element(
    "article.card",
    element("div.bar", element("h3", name, " ", element("span.quiet", kind)), state),
    element("dl", known.map(([label, value]) => element("div", element("dt.quiet", label), element("dd", value)))),
  );
}
