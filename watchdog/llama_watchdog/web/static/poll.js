// Asks again and again, while the page is in view.

const TIMEOUT = 15_000;

export class Unreachable extends Error {}

export async function getJson(path) {
  // fetch refuses a URL with a password in it, which the page's own may have.
  const url = new URL(path, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT) }).catch(() => {
    throw new Unreachable("`watchdogctl web` does not answer. This page keeps trying.");
  });
  const data = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(data.error ?? `\`watchdogctl web\` answered with status ${reply.status}.`);
  return data;
}

/** `pause(data)` gives the seconds until the next time. Returns a function that asks at once. */
export function poll({ load, show, fail, pause }) {
  let timer;
  let latest = 0;

  async function ask() {
    clearTimeout(timer);
    const turn = ++latest;
    const { data, error } = await load().then((data) => ({ data }), (error) => ({ error }));
    if (turn !== latest) return; // a slow answer about another range
    timer = setTimeout(() => document.hidden || ask(), 1000 * pause(data));
    if (error) fail(error);
    else show(data);
  }

  document.addEventListener("visibilitychange", () => document.hidden || ask());
  ask();
  return ask;
}
