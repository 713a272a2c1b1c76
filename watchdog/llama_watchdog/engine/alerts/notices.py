"""Decides who is told of which alert, so that one fault is one message."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from llama_watchdog.engine.alerts.alert import Alert, Evidence, State
from llama_watchdog.model.subjects import Severity


@dataclass(frozen=True)
class Notice:
    alert: Alert
    target: str
    symptoms: tuple[Alert, ...] = ()  # what the alert explains, to be listed under it

    @property
    def resolved(self) -> bool:
        return self.alert.state == State.RESOLVED


def take_notices(active: list[Alert], over: Iterable[Alert], targets: Mapping[str, Severity]) -> list[Notice]:
    """The messages that are due, given each target's least severity. Marks the alerts as told."""
    notices = [
        Notice(alert, target)
        for alert in over
        if alert.state == State.RESOLVED and not alert.is_silenced
        for target in targets
        if target in alert.told
    ]
    for alert in active:
        # A symptom that outlasts its cause is news only while it is seen to hold.
        if alert.state != State.FIRING or alert.evidence != Evidence.HOLDS or alert.is_silenced:
            continue
        for target, least in targets.items():
            is_news = target not in alert.told and alert.finding.severity.rank >= least.rank
            if is_news and not _muted(alert, target):
                alert.told.add(target)
                symptoms = (other for other in active if other.state == State.FIRING and alert in other.causes)
                notices.append(Notice(alert, target, tuple(symptoms)))
    return notices


def _muted(alert: Alert, target: str) -> bool:
    """Whether this target was sent a cause of the alert. Causes come first in `active`."""
    return any((target in cause.told and not cause.is_silenced) or _muted(cause, target) for cause in alert.causes)
