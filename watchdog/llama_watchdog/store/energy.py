"""The energy that the GPUs drew, from their readings of power."""

import sqlite3

from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.curves import Grid, load_curves

_SIGNALS = ("gpu.power", "gpu.idle_power")


def load_energy(connection: sqlite3.Connection, since: float, until: float) -> dict[Subject, tuple[float, float]]:
    """Each GPU's joules, in all and while no server worked. Only the time in which it was read counts."""
    curves = load_curves(connection, _SIGNALS, Grid(since, until - since, 1)) if until > since else []
    joules = {(curve.subject, curve.signal): curve.total() for curve in curves}
    return {gpu: (joules.get((gpu, _SIGNALS[0]), 0.0), joules.get((gpu, _SIGNALS[1]), 0.0)) for gpu, _ in joules}
