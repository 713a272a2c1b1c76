"""Where each of a request's figures is from, and the text in which `request.sources` holds that."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum

from llama_watchdog.model.points import Request


class Source(StrEnum):
    LOG = "log"
    METRICS = "metrics"
    SLOTS = "slots"
    CONNECTION = "connection"
    RELAY = "relay"  # a reply's own figures, or its times at the relay


def sources_text(by_key: Mapping[str, str]) -> str:
    keys = defaultdict(list)
    for key, source in by_key.items():
        keys[source].append(key)
    return "; ".join(f"{source}: {' '.join(its)}" for source, its in keys.items())


def sources_of(request: Request) -> dict[str, str]:
    """By key."""
    groups = (group.partition(":") for group in str(request.values.get("request.sources", "")).split(";"))
    return {key: source.strip() for source, _, keys in groups for key in keys.split()}
