// The table of recent requests.

import { byId, element, empty, show } from "./dom.js";
import { count, figure, moment, nameOf, rate, seconds } from "./format.js";

const USUAL = [null, "completion", "finished"];
const COLUMNS = {
  Ended: (request) => moment(request.time, true),
  Decode: (request) => figure(request, "decode_rate", rate),
  Usual: (request) => rate(request.decode_baseline),
  Prefill: (request) => figure(request, "prefill_rate", rate),
  Read: (request) => figure(request, "prompt_tokens", count),
  Reused: (request) => figure(request, "cached_tokens", count),
  Written: (request) => figure(request, "generated_tokens", count),
  Depth: (request) => figure(request, "depth", count),
  Waited: (request) => figure(request, "first_token_time", seconds),
  Took: (request) => seconds(request.duration),
  Server: ({ subject, kind, outcome }) =>
    [nameOf(subject), ...[kind, outcome].filter((word) => !USUAL.includes(word))].join(", "),
};

export function showRequests(requests) {
  if (!requests.length) return show(byId("requests"), empty("No request ended in this range."));
  const head = element("tr", Object.keys(COLUMNS).map((name) => element("th", { scope: "col" }, name)));
  show(byId("requests"), element("table", element("thead", head), element("tbody", requests.map(row))));
}

const row = (request) => element("tr", Object.values(COLUMNS).map((cell) => element("td", cell(request) ?? "–")));
