"""Chat load in bursts, which counts the time in which the server had work."""

import contextlib
import random
import threading
import time

import httpx

from tests.support.model import LETTERS
from tests.support.waiting import wait_for

BURST, REST = 12.0, 3.0


def text(length, chance):
    return "".join(chance.choices(LETTERS, k=length))


def short_chats(chance):
    """Requests without end: chats of three turns."""
    while True:
        prompt = text(60, chance)
        for _ in range(3):
            prompt += text(chance.randint(20, 60), chance)
            yield {"prompt": prompt, "n_predict": chance.randint(150, 250)}


class Load:
    def __init__(self, url, script=short_chats):
        self.script, self.clients = script, 1  # may be changed while it runs
        self.busy = 0.0
        self.speeds = []  # of each reply, in tokens a second: the server's own, and by the client's stopwatch
        self.timings = []  # the server's own of each reply, and the client's wait as `wall`
        self._url, self._in_flight = url, 0
        self._done, self._lock = threading.Event(), threading.Lock()
        for work in (self._count, *(lambda number=number: self._chat(number) for number in range(3))):
            threading.Thread(target=work, daemon=True).start()

    def stop(self):
        self._done.set()

    @contextlib.contextmanager
    def paused(self):
        clients, self.clients = self.clients, 0
        time.sleep(0.05)
        wait_for(lambda: not self._in_flight)
        yield
        self.clients = clients

    def _count(self):
        last = time.monotonic()
        while not self._done.wait(0.05):
            now = time.monotonic()
            self.busy, last = self.busy + (now - last) * bool(self._in_flight), now

    def _chat(self, number):
        chance, script, requests = random.Random(number), None, None
        client = httpx.Client(base_url=self._url, timeout=300, trust_env=False, headers={"Connection": "close"})
        while not self._done.wait(0.01):
            if number >= self.clients or time.monotonic() % (BURST + REST) > BURST:
                continue
            if script is not self.script:
                script = self.script
                requests = script(chance)
            with self._working(), contextlib.suppress(httpx.HTTPError):
                began = time.monotonic()
                if timings := client.post("/completion", json=next(requests)).json().get("timings"):
                    overall = timings["predicted_n"] / (time.monotonic() - began)
                    self.speeds.append({"decode": timings["predicted_per_second"], "request": overall})
                    self.timings.append(timings | {"wall": time.monotonic() - began})

    @contextlib.contextmanager
    def _working(self):
        with self._lock:
            self._in_flight += 1
        yield
        with self._lock:
            self._in_flight -= 1
