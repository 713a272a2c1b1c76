"""What an alert cost a request, as it is worked out, stored and summed."""

from typing import NamedTuple

from llama_watchdog.model.marks import Cost
from llama_watchdog.model.subjects import Subject

AlertKey = tuple[str, Subject, str]  # its rule, its subject, and its client or "". Only one with each key stands
AlertId = tuple[str, Subject, str, float]  # and its start
LONGEST_LEAD_UP = 3 * 3600.0  # seconds before its start from which an alert may be charged


class Charge(NamedTuple):
    """What one alert cost one request."""

    alert: AlertId
    cost: Cost
    gain: float | None = None  # how many times as fast it would have been
    gain_of: str | None = None  # a phase, or the whole request
    had_rival: bool = False  # so it does not show what the alert costs alone
