"""What the monitor concludes. Views only print it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from llama_watchdog.model.charge import AlertId, AlertKey
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Severity, Side, Subject, Values, name_of, subject_of


@dataclass(frozen=True)
class LogLine:
    number: int
    text: str


@dataclass(frozen=True)
class FindingReport(Cost):
    """What a rule says of one subject, with the command that mends it."""

    rule: str
    severity: Severity
    subject: Subject
    title: str
    evidence: list[str]
    fix: list[str]
    where: str | None = None  # the step of the fix that says where its settings go
    command: list[str] | None = None
    is_for_a_unit: bool = False  # the command is to stand in ExecStart=, and not be typed
    also_mends: list[str] = field(default_factory=list)  # the rules whose settings are in the same command
    explained_by: str | None = None
    cause_subject: Subject | None = None  # of the finding that explains it
    silenced: bool = False
    speedup: float | None = None  # what its fix should give
    speedup_of: str | None = None  # prefill, decode, or the whole request
    since: float | None = None  # this and the next two are known only for an alert that has waited its time
    seen_now: str | None = None
    measured: float | None = None  # when its evidence was, if that is no longer so
    lines: list[LogLine] | None = None  # its proof in a saved log
    client: str | None = None

    @property
    def key(self) -> AlertKey:
        return self.rule, self.subject, self.client or ""

    @property
    def id(self) -> AlertId:
        return *self.key, self.since or 0.0

    @property
    def is_problem(self) -> bool:
        return self.severity != Severity.INFO and not self.silenced

    def explains(self, symptom: "FindingReport") -> bool:
        is_its_cause = symptom.explained_by == self.rule and symptom.cause_subject in (self.subject, None)
        is_its_cause = is_its_cause and (self.client in (None, symptom.client) or not symptom.client)
        return is_its_cause and (self.is_problem or not symptom.is_problem)  # a hint never hides a warning


@dataclass(frozen=True)
class Episode(FindingReport):
    """A finding in the past, from its start to its end."""

    state: str = "firing"
    ended: float | None = None
    sent: bool = False


@dataclass(frozen=True)
class Check:
    rule: str
    result: Literal["pass", "fail", "unknown", "skipped"]
    needs: str | None = None  # what would let an unknown one tell


@dataclass(frozen=True)
class Answer:
    speed: Literal["ok", "slow", "unknown"]
    text: str


@dataclass(frozen=True)
class SpeedReport:
    """A server's last measured speed of generation, and what it can be held against."""

    rate: float
    time: float
    usual: float | None = None
    expected: float | None = None  # at its depth, as are the ends of the range
    low: float | None = None
    high: float | None = None
    is_estimate: bool = False  # of the rate


@dataclass(frozen=True)
class ServerReport:
    name: str
    values: Values  # its server.*, model.*, config.* and fit.* signals
    command: list[str] | None = None
    last_request: Request | None = None
    speed: SpeedReport | None = None

    @property
    def label(self) -> str:
        return label_of(subject_of(Side.SERVER, self.name), self.values)


@dataclass(frozen=True)
class GpuReport:
    id: str
    values: Values
    age: float | None = None  # of the reading

    @property
    def label(self) -> str:
        return label_of(subject_of(Side.GPU, self.id), self.values)


@dataclass(frozen=True)
class BlindSpotReport:
    subject: Subject
    problem: str
    fix: str
    rules: list[str]  # that it keeps from telling


@dataclass(frozen=True)
class Report:
    time: float
    answer: Answer
    findings: list[FindingReport]  # the gravest and costliest first, each cause before its effects
    checks: list[Check]
    servers: list[ServerReport]
    gpus: list[GpuReport]
    host: Values
    blind_spots: list[BlindSpotReport]
    requests: Collection[Request] = ()  # those that ended in the observations that it covers

    def label_of(self, subject: Subject) -> str:
        """What people call a server or a card."""
        labels = {subject_of(Side.SERVER, server.name): server.label for server in self.servers}
        labels |= {subject_of(Side.GPU, gpu.id): gpu.label for gpu in self.gpus}
        return labels.get(subject, name_of(subject))


@dataclass(frozen=True)
class Delivery:
    target: str
    min_severity: str
    waiting: int
    error: str | None
    last_sent: float | None


@dataclass(frozen=True)
class DaemonHealth:
    pid: int
    interval: float
    problems: list[str]
    decided: list[str] = field(default_factory=list)  # the rules that have been true or false since it started
    discovers: bool = True
    config_file: str | None = None


@dataclass(frozen=True)
class Status:
    """The daemon's latest report, and how the daemon itself fares."""

    report: Report
    delivery: list[Delivery]
    daemon: DaemonHealth


def causes(findings: Sequence[FindingReport]) -> list[FindingReport]:
    """The findings that no other explains."""
    return [finding for finding in findings if not any(other.explains(finding) for other in findings)]


def problems(findings: Sequence[FindingReport]) -> list[FindingReport]:
    """The warnings and worse that are neither silenced nor symptoms of another."""
    return [finding for finding in causes(findings) if finding.is_problem]


def symptoms(cause: FindingReport, findings: Sequence[FindingReport]) -> list[str]:
    """The titles of all that a finding explains, directly or through others."""
    direct = [other for other in findings if cause.explains(other)]
    return [title for other in direct for title in (other.title, *symptoms(other, findings))]
