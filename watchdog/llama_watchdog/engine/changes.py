"""Compares each frame with the one before, and remembers each server's last request and events."""

from llama_watchdog.engine.scene import streams_of, without_request
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.subjects import Subject, Values

# How long a subject that is gone is remembered, in case it comes back, as a swapped model does.
FORGET_AFTER = 24 * 3600.0
_MOST_ABSENT = 32  # each one is looked at whenever the subjects change, and a log can name thousands

# These signals decide which pairs there are and whether rules pause, so they concern every rule.
CONCERN_ALL = frozenset(["server.setup", "server.gpus", "server.local", "server.state"])


class Changes:
    def __init__(self) -> None:
        self.latest: dict[Subject, Values] = {}
        self._before: dict[Subject, Values] = {}
        self._setups: dict[Subject, object] = {}
        self._absent_for: dict[Subject, float] = {}

    def take(self, frame: Frame) -> set[str] | None:
        """The signals that changed, with "request" for a request. None if the change concerns every rule."""
        changed: set[str] = set()
        for subject, values in frame.values.items():
            changed.update(name for name, _ in values.items() ^ self._before.get(subject, {}).items())
            self._follow_setup(subject, values.get("server.setup"))
        for point in frame.points:
            latest = self.latest.get(point.subject, {})
            self.latest[point.subject] = (without_request(latest) if point.is_request else latest) | point.values
            changed.update(streams_of(point))

        has_other_subjects = frame.values.keys() != self._before.keys()
        if has_other_subjects:
            self._absent_for |= dict.fromkeys(self._before, 0.0)
            self._absent_for = {gone: time for gone, time in self._absent_for.items() if gone not in frame.values}
        self._before = {subject: dict(values) for subject, values in frame.values.items()}
        return None if has_other_subjects or not changed.isdisjoint(CONCERN_ALL) else changed

    def forgotten(self, elapsed: float) -> list[Subject]:
        """The subjects that have now been gone for too long."""
        self._absent_for = {subject: time + elapsed for subject, time in self._absent_for.items()}
        gone = [subject for subject, time in self._absent_for.items() if time > FORGET_AFTER]
        gone = gone or list(self._absent_for)[:-_MOST_ABSENT]
        for subject in gone:
            for table in (self._absent_for, self._setups, self.latest):
                table.pop(subject, None)
        return gone

    def _follow_setup(self, server: Subject, setup: object) -> None:
        if setup is not None and self._setups.setdefault(server, setup) != setup:
            self._setups[server] = setup
            self.latest[server] = without_request(self.latest.get(server, {}))
