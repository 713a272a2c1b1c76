// One request's `why`, in a dialog that the address opens.

import { accountBar } from "./account.js";
import { alertCard } from "./alerts.js";
import { byId, element, empty, show } from "./dom.js";
import { about } from "./format.js";
import { getJson } from "./poll.js";
import { choose, chosen, follow } from "./view.js";

export function enableWhy() {
  const dialog = byId("why");
  dialog.addEventListener("close", () => chosen("request") && !dialog.open && choose({ request: null }));
  dialog.addEventListener("click", ({ target }) => (target === dialog || target.id === "why-close") && dialog.close());
  follow(() => chosen("request"), open);
  open();
}

async function open() {
  const id = chosen("request");
  if (!id) return byId("why").close();
  const parts = await getJson(`api/why?${new URLSearchParams({ id })}`).then(describe, ({ message }) => [empty(message)]);
  if (id !== chosen("request")) return;
  show(byId("why-body"), parts);
  if (!byId("why").open) byId("why").showModal();
}

function describe({ headline, request, account, circumstances, findings }) {
  return [
    element("h2", headline),
    ...accountBar(account, (part) => about(request.estimated_parts.includes(part))),
    ...circumstances.map((line) => element("p", line)),
    element("h3", findings.length ? "Findings, with what each cost this request" : "No finding applies to it."),
    ...findings.map(alertCard),
  ];
}
