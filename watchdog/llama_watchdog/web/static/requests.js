// The table of requests.

import { byId, element, empty, show } from "./dom.js";
import { about, count, figure, mark, moment, rate, seconds } from "./format.js";
import { table } from "./table.js";
import { addressWith, choose, chosen } from "./view.js";

const COLUMNS = {
  Ended: (request) => element("a", { href: addressWith({ request: request.id }) }, mark("time", request) + moment(request.time, true)),
  Took: (request) => figure(request, "duration", seconds) ?? timed(request),
  Waited: (request) => figure(request, "first_token_time", seconds),
  Decode: (request) => figure(request, "decode_rate", rate),
  Usual: (request) => rate(request.decode_baseline),
  Prefill: (request) => figure(request, "prefill_rate", rate),
  Read: (request) => figure(request, "prompt_tokens", count),
  Reused: (request) => figure(request, "cached_tokens", count),
  Written: (request) => figure(request, "generated_tokens", count),
  Depth: (request) => figure(request, "depth", count),
  Client: (request) => request.client,
  Server: ({ label, oddities, cause }) => [label, ...oddities, cause].filter(Boolean).join(", "),
};

/** The known parts of a request whose duration is unknown. */
function timed({ account, estimated_parts }) {
  const total = Object.values(account).reduce((a, b) => a + b, 0);
  return total ? `at least ${about(estimated_parts.length)}${seconds(total)}` : null;
}

export function enableRequests() {
  byId("requests").addEventListener("click", ({ target }) => {
    const id = target.closest("[data-request]")?.dataset.request;
    if (id && !target.closest("a") && getSelection().isCollapsed) choose({ request: id });
  });
}

export function showRequests({ requests, total, page, pages }) {
  if (!total) {
    return show(byId("requests"), empty(`No request ${chosen("hide") ? "of a server that is shown " : ""}ended in this range.`));
  }
  const attributes = ({ id }) => ({ "data-request": id });
  show(byId("requests"), controls(total, page, pages), table(COLUMNS, requests, attributes));
}

function controls(total, page, pages) {
  const link = (text, changes, isCurrent) => element("a.button", { href: addressWith(changes), "aria-current": isCurrent }, text);
  const order = (text, sort) => link(text, { sort, page: null }, chosen("sort") === sort);
  const turn = (text, to) => (to >= 1 && to <= pages ? link(text, { page: to > 1 ? to : null }, false) : element("span.button.off", text));
  const where = element("span.quiet", `${count(total)} in all${pages > 1 ? `, page ${count(page)} of ${count(pages)}` : ""}`);
  const turning = pages > 1 ? [turn("Previous", page - 1), turn("Next", page + 1)] : [];
  return element("div.bar", element("nav", order("Latest", null), order("Longest", "duration")), element("nav", where, turning));
}
