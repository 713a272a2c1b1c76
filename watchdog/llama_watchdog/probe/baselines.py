"""Sets the probe's requests against the daemon's baselines, and adds them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from llama_watchdog.insight.baseline import Sample, Setup, comparison, is_worth_keeping, samples_of, setup_of
from llama_watchdog.probe.measurement import Measurement, Step
from llama_watchdog.signals.samples import Frame, Request, Subject, Values
from llama_watchdog.store.baselines import load_samples, load_setups, save_sample
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

_SAME_REQUEST = 2  # tokens of depth


class Baselines:
    """Where the state folder cannot be used it knows nothing, and `error` says why."""

    def __init__(self, reader: StateReader, server: Subject) -> None:
        self.error: str | None = None
        self._reader, self._server = reader, server
        # Read beforehand, so that a request is never compared with what a daemon has just learned from it.
        self._before: dict[Setup | None, list[Sample]] = {}
        with self._noting_errors(), self._reader.connection(create=True) as connection:
            self._before = {setup: load_samples(connection, setup) for setup, _ in load_setups(connection)}

    def usual(self, frame: Frame, measurement: Measurement) -> Values:
        """Its request.*_baseline signals."""
        known, values = self._before.get(setup_of(frame, self._server), []), Values()
        for sample in samples_of(frame, Request(self._server, measurement.signals)):
            values |= comparison(sample, known)
        return values

    def learn(self, frame: Frame, measurements: Sequence[Measurement]) -> tuple[int, bool]:
        """How many samples it added, and whether short prompts now have a baseline."""
        added, is_ready = 0, False
        if (setup := setup_of(frame, self._server)) is None:
            return added, is_ready
        with self._noting_errors(), self._reader.connection(create=True) as connection:
            the_daemons = load_samples(connection, setup)[len(self._before.get(setup, [])) :]
            for sample in self._samples(frame, measurements, Step.SHORT, Step.LONG, Step.REPEAT, Step.DEPTH):
                if twin := next((other for other in the_daemons if _is_same_request(sample, other)), None):
                    the_daemons.remove(twin)
                elif is_worth_keeping(sample, load_samples(connection, setup), False):
                    save_sample(connection, setup, sample, frame.time)
                    added += 1
            known = load_samples(connection, setup)
            is_ready = any(comparison(sample, known) for sample in self._samples(frame, measurements, Step.SHORT))
        return (0, False) if self.error else (added, is_ready)

    def _samples(self, frame: Frame, measurements: Sequence[Measurement], *steps: Step) -> Iterator[Sample]:
        for measurement in measurements:
            if measurement.step in steps:
                yield from samples_of(frame, Request(self._server, measurement.signals))

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except BadInputError as error:
            self.error = str(error)


def _is_same_request(one: Sample, other: Sample) -> bool:
    return one.phase == other.phase and abs(one.depth - other.depth) <= _SAME_REQUEST
