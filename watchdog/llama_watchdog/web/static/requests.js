// The table of recent requests.

import { byId, element, empty, show } from "./dom.js";
import { count, moment, nameOf, rate } from "./format.js";

const COLUMNS = {
  Ended: (request) => moment(request.time, true),
  Decode: (request) => rate(request.decode_rate),
  Usual: (request) => rate(request.decode_baseline),
  Prefill: (request) => rate(request.prefill_rate),
  Read: (request) => count(request.prompt_tokens),
  Reused: (request) => count(request.cached_tokens),
  Written: (request) => count(request.generated_tokens),
  Depth: (request) => count(request.depth),
  Server: (request) => nameOf(request.subject),
  Model: (request) => request.model,
};

export function showRequests(requests) {
  if (!requests.length) return show(byId("requests"), empty("No request ended in this range."));
  const head = element("tr", Object.keys(COLUMNS).map((name) => element("th", { scope: "col" }, name)));
  show(byId("requests"), element("table", element("thead", head), element("tbody", requests.map(row))));
}

const row = (request) => element("tr", Object.values(COLUMNS).map((cell) => element("td", cell(request) ?? "–")));
