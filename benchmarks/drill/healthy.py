"""Healthy mixed load, on a server with a log and on a plain one in turn. Nothing may be sent."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.drill.load import text
from tests.support.llama import LlamaServer

_SLEEP_AFTER = 10


def _chat(server, chance):
    prompt = text(chance.randint(30, 200), chance)
    for _ in range(chance.randint(1, 4)):
        prompt += text(chance.randint(20, 120), chance)
        server.complete(prompt, chance.randint(10, 300))


def _long_prompt(server, chance):
    server.complete(text(chance.randint(800, 2500), chance), chance.randint(1, 60))


def _parallel(server, chance):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(server.complete, [text(100, chance) for _ in range(3)], [200, 120, 60]))


def _cancelled(server, chance):
    request = {"prompt": text(300, chance), "n_predict": 2000, "stream": True}
    with server.http.stream("POST", "/completion", json=request) as reply, contextlib.suppress(StopIteration):
        lines = reply.iter_lines()
        for _ in range(chance.randint(1, 200)):
            next(lines)


def run(rig, minutes):
    """How many requests the daemon saw."""
    options = {"model": rig.model(), "under": rig.on_core}
    flags = ["--sleep-idle-seconds", _SLEEP_AFTER]
    servers = [LlamaServer(rig.launcher, *flags, *more, **options) for more in (rig.visible(), [])]
    rig.watch()
    chance, end = random.Random(8), time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        for server in servers:  # one sleeps while the other works
            turn = time.monotonic() + chance.uniform(1.5, 3) * _SLEEP_AFTER
            while time.monotonic() < turn:
                chance.choice([_chat, _chat, _chat, _long_prompt, _parallel, _cancelled])(server, chance)
                time.sleep(chance.random())
    rig.daemon.stop()
    return rig.daemon.query("SELECT count(*) FROM requests")[0][0]
