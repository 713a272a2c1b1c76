"""The words that all layers share: subjects, their readings, and severities."""

import hashlib
from collections.abc import Mapping
from enum import StrEnum

from llama_watchdog.model.units import Value

# Signal name to value. A signal that is unknown is left out.
Values = dict[str, Value]
# The same as a source reads them, with None for what is unknown. `known` makes values of them.
Readings = dict[str, Value | None]
# "host", "gpu:UUID" or "server:NAME".
Subject = str

HOST: Subject = "host"


class Side(StrEnum):
    HOST = "host"
    GPU = "gpu"
    SERVER = "server"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return _SEVERITY_RANKS[self]


_SEVERITY_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


def subject_of(side: Side, name: str) -> Subject:
    return HOST if side == Side.HOST else f"{side}:{name}"


def name_of(subject: Subject) -> str:
    return subject.partition(":")[2] or subject


def known(values: Mapping[str, Value | None]) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def digest(*parts: object) -> str:
    """A short name for a set of values, such as server.setup."""
    return hashlib.blake2s(repr(parts).encode(), digest_size=6).hexdigest()
