"""Sets each request against its baseline before the rules run, and learns from it afterwards.

Nothing is cached, so that `watchdogctl baseline reset` takes effect at once.
"""

from collections.abc import Iterator, Sequence

from llama_watchdog.engine.scene import Scene
from llama_watchdog.insight.baseline import Sample, Setup, comparison, is_worth_keeping, samples_of, setup_of
from llama_watchdog.signals.samples import Frame, Point, Subject
from llama_watchdog.store.baselines import load_samples, save_sample
from llama_watchdog.store.database import Database


def add_baselines(database: Database, frame: Frame) -> None:
    for point, setup, sample in _samples(frame):
        with database.transaction() as connection:
            point.values.update(comparison(sample, load_samples(connection, setup)))


def learn_baselines(database: Database, frame: Frame, faulty: Sequence[Subject]) -> None:
    """A server teaches nothing while it, its GPU or its host is among the `faulty`."""
    for point, setup, sample in _samples(frame):
        if not any(Scene(frame, {}).related(subject, point.subject) for subject in faulty):
            is_speculative = bool(frame.values[point.subject].get("config.speculative"))
            with database.transaction() as connection:
                if is_worth_keeping(sample, load_samples(connection, setup), is_speculative):
                    save_sample(connection, setup, sample, frame.time)


def _samples(frame: Frame) -> Iterator[tuple[Point, Setup, Sample]]:
    for point in frame.points:
        if point.is_request and (setup := setup_of(frame, point.subject)):
            yield from ((point, setup, sample) for sample in samples_of(frame, point.subject, point.values))
