"""Clients of several habits. Each notes what its replies said of themselves, and what its stopwatch showed."""

import contextlib
import http.client
import json
import random
import threading
import time

WORDS = "a ferry crosses the grey lake twice each day while her old captain counts gulls and tells long tales".split()  # noqa: SIM905


class Client:
    """One connection, kept alive for as long as the server allows."""

    def __init__(self, port, server, truths, seed):
        """`server` is its build or version."""
        self.server, self.is_ollama = server, "." in server
        self._truths, self.random = truths, random.Random(seed)
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def text(self, words):
        return " ".join(self.random.choices(WORDS, k=words))

    def ask(self, messages, tokens, stream=True, model="a", leave_after=None):
        body = {"model": model, "messages": messages, "stream": stream}
        body |= {"options": {"num_predict": tokens}} if self.is_ollama else {"max_tokens": tokens, "ignore_eos": True}
        began, reply = self._send("/api/chat" if self.is_ollama else "/v1/chat/completions", json.dumps(body))
        events, first = [], None
        for line in reply:
            if (line := line.removeprefix(b"data: ").strip()).startswith(b"{"):
                events.append(json.loads(line))
                first = first or time.time() - began
            if len(events) == leave_after:
                self._connection.close()
                break
        reply.close()
        truth = {"time": time.time(), "duration": time.time() - began, "model": model}
        if reply.status != 200 or leave_after or "error" in events[-1]:
            self._truths.append(truth | {"outcome": "cancelled" if leave_after else "failed"})
            return ""
        self._truths.append(truth | {"first_token_time": first if stream else None} | _told(events[-1]))
        parts = ((event.get("choices") or [event])[0] for event in events)
        return "".join((part.get("delta") or part.get("message") or {}).get("content") or "" for part in parts)

    def once(self, tokens, words=20, **options):
        self.ask([{"role": "user", "content": f"Tell a very long tale of {self.text(words)}."}], tokens, **options)

    def chat(self, turns, tokens, pause, stream=True, after_each=lambda: None):
        messages = [{"role": "system", "content": self.text(150)}]
        for _ in range(turns):
            messages.append({"role": "user", "content": f"Tell a very long tale of {self.text(12)}."})
            messages.append({"role": "assistant", "content": self.ask(messages, self.random.randint(*tokens), stream)})
            after_each()
            time.sleep(self.random.uniform(*pause))

    def _send(self, path, body):
        for _ in range(2):  # the server may have closed the connection
            with contextlib.suppress(ConnectionError):
                began = time.time()
                self._connection.request("POST", path, body, {"Content-Type": "application/json"})
                return began, self._connection.getresponse()
            self._connection.close()
        raise ConnectionError


def _told(last):
    if timings := last.get("timings"):
        tokens, rate = timings["predicted_n"], timings["predicted_per_second"]
        figures = {"prompt_tokens": timings["prompt_n"], "cached_tokens": timings.get("cache_n")}
    else:
        tokens, rate, figures = last["eval_count"], 1e9 * last["eval_count"] / last["eval_duration"], {}
    return figures | {"outcome": "finished", "generated_tokens": tokens, "decode_rate": rate if tokens >= 16 else None}


def _together(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _titles(client):
    side = client()
    client().chat(5, (50, 100), (0.3, 1.5), after_each=lambda: side.once(20, stream=False))


def _brief(client):
    """Replies that are over within a few looks."""
    one = client()
    for number in range(40):
        one.once(one.random.randint(16, 32), stream=number % 2 == 0)
        time.sleep(one.random.uniform(0, 0.4))


def _crowd(client):
    def job(one, stream):
        return lambda: [one.once(one.random.randint(20, 40), stream=stream) for _ in range(4)]

    _together(*(job(client(), number % 2 == 0) for number in range(8)))


def _swap(client):
    one = client()
    for number in range(6):
        one.once(50, model="ab"[number % 2])


def _mishaps(client):
    """One is cancelled, and one does not fit. Ollama and build 5649 would cut that one short, and take minutes."""
    one = client()
    too_long = [{"tokens": 9, "words": 9000}] * (one.server not in ("0.24", "5649"))
    for options in ({"tokens": 40}, {"tokens": 900, "leave_after": 30}, {"tokens": 30}, *too_long, {"tokens": 40}):
        one.once(**options)
        time.sleep(one.random.uniform(0, 1))


def _behind(client):
    """A short turn arrives while the server reads another client's long prompt."""
    long, short = client(), client()
    for _ in range(2):
        _together(lambda: long.once(20, words=500), lambda: (time.sleep(0.4), short.once(30)))


TRAFFIC = {
    "chat": lambda client: client().chat(4, (100, 160), (2, 4)),
    "agent": lambda client: client().chat(12, (24, 60), (0, 1)),
    "nonstop": lambda client: client().chat(12, (24, 60), (0, 0)),
    "unstreamed": lambda client: client().chat(8, (40, 120), (0, 0.1), stream=False),
    "titles": _titles,
    "brief": _brief,
    "crowd": _crowd,
    "swap": _swap,
    "mishaps": _mishaps,
    "behind": _behind,
}
