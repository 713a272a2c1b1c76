"""Gathers samples into a page of Prometheus's text format, which stays valid whatever things are called."""

import math
from collections.abc import Iterable, Mapping

from prometheus_client import Metric, generate_latest

from llama_watchdog.model.wording import shortened

PREFIX = "llama_watchdog_"
_LONGEST_LABEL = 200

Labels = Mapping[str, object]


def label_value(value: object) -> str:
    """Unprintable characters are escaped, not replaced, so that two odd names stay distinct."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = shortened(str(value), _LONGEST_LABEL)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Page:
    def __init__(self) -> None:
        self._families: dict[str, Metric] = {}
        self._series: set[tuple[str, frozenset[tuple[str, str]]]] = set()

    def gauge(self, name: str, meaning: str, labels: Labels, value: float | None) -> None:
        self._add(name, "", "gauge", meaning, labels, value)

    def counter(self, name: str, meaning: str, labels: Labels, value: float | None) -> None:
        self._add(name, "_total", "counter", meaning, labels, value)

    def histogram(self, name: str, meaning: str, labels: Labels, buckets: Mapping[float, int], total: float) -> None:
        """`buckets` are not cumulative, and end with infinity."""
        count = 0
        for bound, inside in buckets.items():
            count += inside
            le = "+Inf" if bound == math.inf else str(float(bound))
            self._add(name, "_bucket", "histogram", meaning, {**labels, "le": le}, count)
        self._add(name, "_count", "histogram", meaning, labels, count)
        self._add(name, "_sum", "histogram", meaning, labels, total)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()

    def render(self) -> bytes:
        return generate_latest(self)

    def _add(self, name: str, suffix: str, kind: str, meaning: str, labels: Labels, value: float | None) -> None:
        """An unknown value leaves the sample out, and an unknown label the label."""
        known = {key: label_value(text) for key, text in labels.items() if text not in (None, "")}
        series = (name + suffix, frozenset(known.items()))
        if value is None or not math.isfinite(value) or series in self._series:
            return
        self._series.add(series)
        if name not in self._families:
            self._families[name] = Metric(PREFIX + name, meaning, kind)
        self._families[name].add_sample(PREFIX + name + suffix, known, float(value))
