"""Sets each request against its baseline before the rules run, and learns from it afterwards.

The samples are read anew for each frame, so that `watchdogctl baseline reset` takes effect at once.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llama_watchdog.engine.layout import Layout
from llama_watchdog.insight.baseline import (
    ENOUGH,
    Sample,
    Setup,
    comparison,
    comparison_with_earlier,
    is_newly_set,
    is_worth_keeping,
    samples_of,
    setup_of,
)
from llama_watchdog.signals.samples import Frame, Request, Subject
from llama_watchdog.store.baselines import load_earlier_samples, load_samples, save_sample
from llama_watchdog.store.database import Database


class Lesson(NamedTuple):
    """A sample that is worth keeping, unless the rules find a fault."""

    server: Subject
    setup: Setup
    sample: Sample


def add_baselines(database: Database, frame: Frame) -> list[Lesson]:
    lessons = []
    for server, setup, requests in _requests_by_server(frame):
        samples = [(request, sample) for request in requests for sample in samples_of(frame, request)]
        if not samples:
            continue
        with database.transaction() as connection:
            known = load_samples(connection, setup)
            earlier = load_earlier_samples(connection, setup, ENOUGH) if is_newly_set(known) else []
        kept: list[Sample] = []
        for request, sample in samples:
            request.values.update(comparison(sample, known) or comparison_with_earlier(sample, earlier))
            if is_worth_keeping(sample, known + kept, bool(frame.values[server].get("config.speculative"))):
                kept.append(sample)
        lessons += [Lesson(server, setup, sample) for sample in kept]
    return lessons


def learn_baselines(database: Database, frame: Frame, lessons: Sequence[Lesson], faulty: Sequence[Subject]) -> None:
    """A server teaches nothing while it, its GPU or its host is among the `faulty`."""
    if not lessons:
        return
    layout = Layout(frame)
    for server, setup, sample in lessons:
        if not any(layout.related(subject, server) for subject in faulty):
            with database.transaction() as connection:
                save_sample(connection, setup, sample, frame.time)


def _requests_by_server(frame: Frame) -> Iterator[tuple[Subject, Setup, list[Request]]]:
    requests = frame.requests
    for server in dict.fromkeys(request.subject for request in requests):
        if setup := setup_of(frame, server):
            yield server, setup, [request for request in requests if request.subject == server]
