// Each model's speed, against what its hardware should give.

import { byId, element, show } from "./dom.js";
import { about, moment, nameOf, number, rate } from "./format.js";
import { isShown } from "./view.js";

const FRESH = 60;

export function showSpeeds(status) {
  const servers = (status?.servers ?? []).map((server) => ({ ...server, subject: `server:${server.name}` }));
  const known = servers.filter(isShown).filter((server) => server.speed || server.expected_decode_rate);
  show(byId("speeds"), known.map((server) => row(server, status)));
}

function row(server, { time: now, answer, findings }) {
  const estimate = { expected: server.expected_decode_rate, low: server.expected_decode_low, high: server.expected_decode_high };
  const { rate: measured, time, usual, expected, low, high, is_estimate } = server.speed ?? estimate;
  const most = 1.1 * Math.max(measured ?? 0, usual ?? 0, high ?? 0);
  const concernsIt = ({ subject }) => subject === server.subject || !subject.startsWith("server:");
  const isCharged = answer.speed === "slow" && findings.some((finding) => finding.time_lost && concernsIt(finding));
  const isSlow = isCharged || measured < (low ?? 0) || measured <= 0.85 * (usual ?? 0);
  const gauge = element(
    "div.gauge",
    low && mark("span.band", low / most, high / most),
    measured && mark(`span.fill.${isSlow ? "warning" : low || usual ? "fine" : "unknown"}`, 0, measured / most),
    usual && mark("span.tick", usual / most, usual / most),
  );
  const words = [
    low && `${server.runs_on} should give about ${number(expected)} (${number(low)} to ${number(high)})`,
    usual && `usual is ${number(usual)}`,
    now - time > FRESH && `measured at ${moment(time)}`,
  ];
  const figure = element("strong", measured == null ? "not measured yet" : about(is_estimate) + rate(measured));
  const against = element("span.quiet", words.filter(Boolean).join("; ") || "nothing to hold that against yet");
  return element("div.speed", element("div.bar", element("span", `${nameOf(server.subject)}: `, figure), against), gauge);
}

function mark(spec, from, to) {
  const node = element(spec);
  Object.assign(node.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return node;
}
