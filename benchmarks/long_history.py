"""Builds the database of a machine that has been watched for weeks. Its figures are made up, from a seed."""

import json
import math
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from llama_watchdog.derive.baseline import Sample, Setup
from llama_watchdog.model.units import GIB
from llama_watchdog.store.baselines import save_sample
from llama_watchdog.store.database import Database
from llama_watchdog.store.figures import add_figures
from llama_watchdog.store.history import REPEAT_EVERY
from llama_watchdog.store.retention import ROLLED_UP, ROLLUP_SPAN, SAMPLES_KEPT

DAY, TICK = 86400, 2
SERVERS = {"server:chat": ("qwen3-14b", 46.0), "server:code": ("qwen3-coder-30b", 80.0)}
GPUS = ("gpu:GPU-5f0c2a11", "gpu:GPU-9d41e7b3")

# At rest and at work; None is unknown. These change at every tick of work, and the other signals never.
_MOVING = {
    "server.decode_rate": (None, 50),
    "server.prefill_rate": (None, 1500),
    "server.depth": (None, 9000),
    "gpu.temperature": (40, 72),
    "gpu.clock": (210e6, 2600e6),
    "gpu.power": (20, 260),
    "gpu.vram_used": (10 * GIB, 11 * GIB),
    "host.cpu_usage": (0.02, 0.2),
    "host.memory_available": (40 * GIB, 38 * GIB),
}
_PROGRESS = {"held_for": 0, "clear_for": 0, "blind_for": 0, "witnesses": [], "told": [], "runs": []}
_STEADY = {"gpu.power_limit": 320, "gpu.vram_total": 16 * GIB, "gpu.temperature_limit": 90, "server.vram_spill": 0}


def build(folder: Path, now: float, days: int, requests: int) -> None:
    rng, first = random.Random(1), now - days * DAY
    with closing(Database(folder)) as database, database.transaction() as connection:
        ticks = range(int(now - SAMPLES_KEPT), int(now), TICK)
        connection.executemany("INSERT INTO ticks VALUES (?, ?)", ((time, TICK) for time in ticks))
        for subject in ("host", *SERVERS, *GPUS):
            for signal in sorted(name for name in ROLLED_UP if name.startswith(subject.partition(":")[0])):
                series = _add_series(connection, subject, signal)
                rows = ((series, *row) for row in _rollups(rng, signal, first, now))
                connection.executemany("INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?)", rows)
                rows = ((series, *row) for row in _samples(rng, signal, ticks))
                connection.executemany("INSERT INTO samples VALUES (?, ?, ?)", rows)
        for gpu in GPUS:
            series = _add_series(connection, gpu, "gpu.name")
            connection.execute("INSERT INTO samples VALUES (?, ?, 'RTX 4080')", (series, ticks[0]))
        _add_requests(connection, rng, sorted(rng.uniform(first, now) for _ in range(requests)))
        add_figures(connection)
        _add_baselines(connection, rng, first)
        _add_marks(connection, rng, first, days)


def _add_series(connection: sqlite3.Connection, subject: str, signal: str) -> int | None:
    return connection.execute("INSERT INTO series VALUES (NULL, ?, ?)", (subject, signal)).lastrowid


def _levels(signal: str) -> tuple[float | None, float]:
    return _MOVING.get(signal, (_STEADY.get(signal, 1),) * 2)


def _rollups(rng: random.Random, signal: str, first: float, now: float) -> Iterator[tuple[float, ...]]:
    rest, work = _levels(signal)
    low = 0.8 * work if rest is None else rest
    for time in range(int(first // ROLLUP_SPAN * ROLLUP_SPAN), int(now) - ROLLUP_SPAN, ROLLUP_SPAN):
        load = rng.random() * (1 + math.sin(time / DAY * math.tau)) / 2
        yield time, min(low, work), low + load * (work - low), max(low, work), ROLLUP_SPAN


def _samples(rng: random.Random, signal: str, ticks: range) -> Iterator[tuple[float, float | None]]:
    """It works for a third of the time."""
    rest, work = _levels(signal)
    for time in ticks if signal in _MOVING else ticks[:: int(REPEAT_EVERY / TICK)]:
        if signal not in _MOVING:
            yield time, work
        elif time % 120 < 40:
            yield time, work * rng.uniform(0.95, 1.05)
        elif time % 120 < 40 + TICK:
            yield time, rest


def _usual(fresh: float, depth: float) -> float:
    return fresh / (1 + depth / 40_000)


def _add_requests(connection: sqlite3.Connection, rng: random.Random, times: list[float]) -> None:
    for time in times:
        subject, (model, fresh) = rng.choice(list(SERVERS.items()))
        prompt, cached, generated = rng.randrange(20, 4000), rng.randrange(24_000), rng.randrange(10, 900)
        depth = prompt + cached + generated
        values = {"prompt_tokens": prompt, "cached_tokens": cached, "generated_tokens": generated, "depth": depth}
        values |= {"alone": True, "first": False, "changed": "none", "decode_before": _usual(fresh, depth)}
        for phase, tokens, usual in (("decode", generated, fresh), ("prefill", prompt, 30 * fresh)):
            rate = _usual(usual, depth) * rng.uniform(0.9, 1.05)
            values |= {f"{phase}_rate": rate, f"{phase}_time": tokens / rate, f"{phase}_baseline": _usual(usual, depth)}
        signals = json.dumps({f"request.{name}": value for name, value in values.items()})
        connection.execute(
            "INSERT INTO requests VALUES (NULL, ?, ?, ?, 'setup', ?, NULL, NULL)", (time, subject, model, signals)
        )


def _add_baselines(connection: sqlite3.Connection, rng: random.Random, time: float) -> None:
    for model, fresh in SERVERS.values():
        for phase, usual in (("decode", fresh), ("prefill", 30 * fresh)):
            for _ in range(270):  # a full baseline at every depth
                depth = 2 ** rng.uniform(9, 14.8)
                sample = Sample(phase, depth, _usual(usual, depth), "b9222", "580.95")
                save_sample(connection, Setup(model, "RTX 4080", "setup"), sample, time)


def _add_marks(connection: sqlite3.Connection, rng: random.Random, first: float, days: int) -> None:
    """An alert and a start on each day."""
    for day in range(days):
        time, subject = first + (day + 0.9 * rng.random()) * DAY, rng.choice(list(SERVERS))
        finding = {"rule": "decode-slow", "severity": "warning", "subject": subject, "title": "Generation is slow"}
        finding |= {"evidence": [], "fix": []}
        row = (subject, time, time + 3600, json.dumps(finding), json.dumps(_PROGRESS))
        connection.execute("INSERT INTO alerts VALUES (NULL, 'decode-slow', ?, 'resolved', ?, ?, ?, ?, '')", row)
        connection.execute("""INSERT INTO events VALUES (NULL, ?, ?, '{"event.load": 9}')""", (time + 3600, subject))
