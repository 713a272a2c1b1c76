"""What this machine has stored that bears on a judgement: baselines, the longest chats, and the owner's silences."""

import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import NamedTuple

from llama_watchdog.derive import baseline
from llama_watchdog.derive.baseline import Sample, Setup
from llama_watchdog.derive.regression import LostSpeed, Regression, Setback, change_signals
from llama_watchdog.derive.settings import settings_of
from llama_watchdog.engine.layout import Layout
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Subject
from llama_watchdog.store.baselines import (
    had_samples,
    load_earlier_samples,
    load_lost_speeds,
    load_samples,
    load_setbacks,
    load_undrafted_samples,
    rekey_samples,
    save_lost_speeds,
    save_sample,
    save_setback,
)
from llama_watchdog.store.database import Database
from llama_watchdog.store.silences import Silence, load_silences
from llama_watchdog.store.sums import load_deepest

# Wraps a task, named in a few words, and takes its errors: judging goes on without what could not be read.
Guard = Callable[[str], AbstractContextManager[None]]

_ANY_SETUP = Setup("", "", "")
_MOST_SERVERS = 256


class Lesson(NamedTuple):
    """A sample that is worth keeping, unless the rules find a fault."""

    server: Subject
    setup: Setup
    sample: Sample
    has_a_yardstick: bool = True


class Experience:
    """Baselines and silences are read anew each time, so that a change by `watchdogctl` takes effect at once."""

    def __init__(
        self,
        database: Database | None,
        learns: bool = False,
        as_of: float = math.inf,
        guard: Guard = lambda task: suppress(sqlite3.Error),
    ) -> None:
        """Without a database it knows nothing. Samples that were learned after `as_of` are not used."""
        self.longest_chats: dict[str, float] = {}  # by model, over the last week
        self.setbacks: dict[str, list[Setback]] = {}  # by model
        self._regressions: dict[tuple[Subject, str], Regression] = {}
        self.silences: list[Silence] = []  # as last read
        self._database, self._learns, self._as_of, self._guard = database, learns, as_of, guard
        self.recall_chats()

    def recall_chats(self) -> None:
        if self._database:
            with self._guard("read history"), self._database.transaction() as connection:
                self.longest_chats = load_deepest(connection, time.time())
                self.setbacks = load_setbacks(connection)

    def was_reset(self, model: str, since: float) -> bool:
        """Whether a baseline that it had then is gone."""
        if self._database and self._learns:
            with self._guard("read baselines"), self._database.transaction() as connection:
                return not had_samples(connection, model, since)
        return False

    def read_silences(self) -> list[Silence]:
        if self._database:
            with self._guard("read silences"), self._database.transaction() as connection:
                self.silences = load_silences(connection, time.time())
        return self.silences

    def add_baselines(
        self, frame: Frame, former_setups: Mapping[Subject, str], causes: Sequence[Subject]
    ) -> list[Lesson]:
        """Gives the frame's requests their baseline signals, and returns what could be learned from them.

        While a fault on one of the `causes` slows a server, its speeds tell nothing of a change.
        """
        lessons: list[Lesson] = []
        if self._database and (requests := frame.requests):
            with self._guard("read baselines"), self._database.transaction() as connection:
                for server in dict.fromkeys(request.subject for request in requests):
                    if former := former_setups.get(server):
                        _adopt_former_samples(connection, frame, server, former)
                    is_disturbed = bool(causes) and any(Layout(frame).related(each, server) for each in causes)
                    its = [each for each in requests if each.subject == server]
                    lessons += self._compare(connection, frame, its, is_disturbed)
                self.setbacks = load_setbacks(connection)
        return lessons if self._learns else []

    def learn(
        self, frame: Frame, lessons: Sequence[Lesson], faulty: Sequence[Subject], slow_since: Mapping[Subject, float]
    ) -> None:
        """Saves no baseline while the server, its GPU or its host is among the `faulty`.

        Nor does it begin one for a server that was last seen to be slow: that would make the slow speed the usual one,
        and resolve the alert. After `baseline reset`, that is what the owner wants.
        """
        assert self._database
        layout = Layout(frame)
        with self._guard("save baselines"), self._database.transaction() as connection:
            for server, setup, sample, has_a_yardstick in lessons:
                if (
                    not has_a_yardstick
                    and server in slow_since
                    and had_samples(connection, setup.model, slow_since[server])
                ):
                    continue
                if not any(layout.related(subject, server) for subject in faulty):
                    save_sample(connection, setup, sample, frame.time)

    def _compare(
        self, connection: sqlite3.Connection, frame: Frame, requests: list[Request], is_disturbed: bool
    ) -> list[Lesson]:
        server = requests[0].subject
        if not (setup := baseline.setup_of(frame, server)):
            return []
        lost = load_lost_speeds(connection, server, setup.model)
        regression = self._regression(server, setup.model, lost)
        regression.follow(None if is_disturbed else baseline.variant_of(frame, server), frame.time)
        samples = [(request, sample) for request in requests for sample in baseline.samples_of(frame, request)]
        known = load_samples(connection, setup, self._as_of) if samples else []
        earlier = cache(lambda: load_earlier_samples(connection, setup, server))
        undrafted = cache(lambda: load_undrafted_samples(connection, setup))
        is_speculative = bool(frame.values[server].get("config.speculative"))
        lessons: list[Lesson] = []
        for request, sample in samples:
            usual, before = baseline.comparison(sample, known), baseline.before_a_change(sample, known, earlier)
            request.values.update(usual)
            if baseline.is_drafted(sample):
                request.values.update(baseline.comparison_without_drafts(sample, undrafted()))
            if before:
                request.values.update(change_signals(before) | {f"request.{sample.phase}_before": before.rate})
            elif usual:
                request.values.setdefault("request.changed", "none")
            may_teach = regression.take(
                sample, None if is_disturbed else before, bool(usual and not before), is_speculative
            )
            if may_teach and baseline.is_worth_keeping(
                sample, known + [each.sample for each in lessons], is_speculative
            ):
                has_a_yardstick = bool(usual or before) or baseline.is_as_quick(sample, earlier())
                lessons.append(Lesson(server, setup, sample, has_a_yardstick))
        for request in requests:
            regression.stamp(request, [sample for its, sample in samples if its is request])
        if self._learns and regression.lost != lost:
            save_lost_speeds(connection, server, setup.model, regression.lost)
            for setback in regression.setbacks():
                save_setback(connection, setup.model, setback)
        return lessons

    def _regression(self, server: Subject, model: str, lost: list[LostSpeed]) -> Regression:
        """It starts afresh if what it stored is gone, as after `baseline reset`."""
        if len(self._regressions) > _MOST_SERVERS:
            del self._regressions[next(iter(self._regressions))]
        regression = self._regressions.get((server, model))
        if regression is None or (self._learns and regression.lost and not lost):
            regression = self._regressions[server, model] = Regression(lost)
        return regression


class OwnPast(Experience):
    """For a saved log, which may come from any machine: each start is held against its own earlier replies."""

    def __init__(self) -> None:
        super().__init__(None)
        self._starts: dict[Subject, tuple[object, list[Sample]]] = {}
        self._undrafted: dict[Subject, list[Sample]] = {}  # the last start's that has any

    def add_baselines(
        self, frame: Frame, former_setups: Mapping[Subject, str], causes: Sequence[Subject]
    ) -> list[Lesson]:
        lessons = []
        for request in frame.requests:
            server = frame.values[request.subject]
            if self._starts.get(request.subject, (None,))[0] != server["server.started"]:
                self._starts[request.subject] = server["server.started"], []
            known = self._starts[request.subject][1]
            is_speculative = bool(server.get("config.speculative") or request.number("drafted_tokens"))
            for sample in baseline.samples_of(frame, request):
                if is_speculative:
                    undrafted = self._undrafted.get(request.subject, [])
                    request.values.update(baseline.comparison_without_drafts(sample, undrafted))
                elif sample.phase == "decode":
                    request.values.update(baseline.comparison(sample, known))
                    if baseline.is_worth_keeping(sample, known, is_speculative):
                        lessons.append(Lesson(request.subject, _ANY_SETUP, sample))
        return lessons

    def learn(
        self, frame: Frame, lessons: Sequence[Lesson], faulty: Sequence[Subject], slow_since: Mapping[Subject, float]
    ) -> None:
        for lesson in () if faulty else lessons:
            self._undrafted[lesson.server] = self._starts[lesson.server][1]
            self._undrafted[lesson.server].append(lesson.sample)


def _adopt_former_samples(connection: sqlite3.Connection, frame: Frame, server: Subject, former: str) -> None:
    """Schema 4 stored only a digest of the settings, so its samples get their new key when the server is seen."""
    setup, former_setup = baseline.setup_of(frame, server), baseline.setup_of(frame, server, former)
    if setup and former_setup:
        rekey_samples(connection, former_setup, setup, settings_of(frame.values[server]))
