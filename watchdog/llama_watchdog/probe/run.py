"""One probe from start to end."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace

from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.config.load import Config
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import FindingReport, Report, Status
from llama_watchdog.model.subjects import Subject, Values, known
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.feeds.probe import probe_observations
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.probe.baselines import TEACHING, teach
from llama_watchdog.probe.client import Client
from llama_watchdog.probe.front_client import FrontClient
from llama_watchdog.probe.measurement import Outcome
from llama_watchdog.probe.sampler import Sampler
from llama_watchdog.probe.steps import Steps
from llama_watchdog.probe.target import ProbeError
from llama_watchdog.runtimes.interface import Role
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

_GREETING_SECONDS = 10.0
_CLOSING_SECONDS = 1.0
_MOST_DAEMON_LAG = 3.0
_USUAL_CONTEXT = 4096


@dataclass(frozen=True)
class Options:
    began: float  # monotonic
    budget: float
    sustained: bool
    force: bool


@dataclass(frozen=True)
class TimedRequest:
    request: Request  # with its baselines
    at: float  # seconds from the probe's start
    gpu: Values  # the readings of the server's hottest


@dataclass(frozen=True)
class Teaching:
    added: int = 0
    ready: bool | None = None  # short chats have a baseline
    refused: str | None = None  # why nothing was added


@dataclass(frozen=True)
class ProbeResult:
    target: KnownServer
    elapsed: float
    was_busy: bool
    outcome: Outcome
    requests: list[TimedRequest]
    verdicts: list[FindingReport]  # of the rules about the probe's requests
    watched: Report  # what the checklist showed meanwhile
    baseline: Teaching


class _Store:
    """A probe goes on without the state folder, and says why it could not use it."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        self.error: str | None = None
        self.database = None
        with self.guard("open the database"):
            self.database = stack.enter_context(StateReader(config).database(create=True))

    @contextmanager
    def guard(self, task: str) -> Iterator[None]:
        try:
            yield
        except (BadInputError, sqlite3.Error) as error:
            self.error = f"cannot {task}: {error}"


def probe(
    config: Config,
    target: KnownServer,
    rules: Sequence[Rule],
    options: Options,
    daemon: Status | None,
    on_step: Callable[[str], None],
) -> ProbeResult:
    """Raises ProbeError if it cannot start."""
    lag = min(daemon.daemon.interval + 0.5, _MOST_DAEMON_LAG) if daemon else 0.0
    deadline = options.began + options.budget - min(_CLOSING_SECONDS + lag, options.budget / 4)
    client, since = (FrontClient if target.role is Role.RUNNER else Client)(target), time.time()
    context = _greet(client, target, deadline)
    with ExitStack() as stack:
        store = _Store(config, stack)
        # A request must not be compared with what a running daemon has just learned from it.
        experience = Experience(store.database, as_of=since, guard=store.guard)
        checklist = [rule for rule in rules if not rule.command]
        with closing(Sampler(config.settings, target, checklist, experience)) as sampler:
            if (was_busy := sampler.is_busy()) and not options.force:
                raise ProbeError(f"{target.label} is busy, and the two would slow each other. Wait, or add --force.")
            sampler.start()
            # Slots may share one context, and overfilling it would fail the others' requests too.
            outcome = Steps(client, context // 4 if was_busy else context, deadline, on_step).run(options.sustained)

        signals = known(
            {"probe.budget": options.budget, "probe.was_busy": was_busy, "probe.cancelled": outcome.cancelled}
        )
        judge = Monitor([rule for rule in rules if rule.command == "probe"], Selection(), experience)
        verdicts, requests = _judge(judge, sampler, target.subject, outcome, signals, options.began)
        findings = [finding for finding in sampler.report.findings if sampler.concerns_server(finding.subject)]
        standing = [*findings, *(daemon.report.findings if daemon else [])]
        baseline = Teaching(refused=_why_not_teach(sampler, rules, standing, was_busy))
        if store.database and not baseline.refused:
            _let_daemon_learn(outcome, lag, options.began + options.budget)
            with store.guard("save baselines"), store.database.transaction() as connection:
                baseline = Teaching(*teach(connection, judge.frame, [each.request for each in requests], since))
    if store.error and not baseline.refused:
        baseline = Teaching(0, False, store.error)
    watched, elapsed = replace(sampler.report, findings=findings), time.monotonic() - options.began
    return ProbeResult(target, elapsed, was_busy, outcome, requests, verdicts, watched, baseline)


def _greet(client: Client, target: KnownServer, deadline: float) -> int:
    """Returns the context of one slot."""
    try:
        props = client.props(min(deadline, time.monotonic() + _GREETING_SECONDS))
    except TimeoutError:
        raise ProbeError(f"{target.label} does not answer. See: watchdogctl doctor") from None
    if props.is_router:
        raise ProbeError(
            f"{target.name} is a router. Load a model, and give that model's own address with --url: "
            "watchdogctl doctor --json lists it."
        )
    return int(props.values.get("config.slot_context", _USUAL_CONTEXT))


def _judge(
    judge: Monitor, sampler: Sampler, server: Subject, outcome: Outcome, signals: Values, began: float
) -> tuple[list[FindingReport], list[TimedRequest]]:
    timed = [
        (each.request(server, sampler.was_alone(each)), sampler.gpus_during(each)) for each in outcome.measurements
    ]
    report = judge.step(probe_observations(sampler.observation, server, timed, signals))
    hottest = (
        max(gpus.values(), key=lambda gpu: float(gpu.get("gpu.temperature", 0)), default={}) for _, gpus in timed
    )
    starts = (each.began - began for each in outcome.measurements)
    return report.findings, list(map(TimedRequest, report.requests, starts, hottest))


def _why_not_teach(
    sampler: Sampler, rules: Sequence[Rule], findings: Sequence[FindingReport], was_busy: bool
) -> str | None:
    tainting = {rule.id for rule in rules if rule.spec.taints_baseline}
    for finding in findings:
        if finding.rule in tainting and finding.is_problem and sampler.concerns_server(finding.subject):
            return f"speeds are not typical while {finding.rule} stands"
    if sampler.server.get("config.speculative"):
        return "with speculative decoding, made-up text runs at another speed than yours"
    return "the server was busy" if was_busy else None


def _let_daemon_learn(outcome: Outcome, lag: float, deadline: float) -> None:
    """What a daemon has saved by then is not saved twice."""
    taught = [each.ended for each in outcome.measurements if each.step in TEACHING and not outcome.interrupted]
    with suppress(KeyboardInterrupt):
        time.sleep(max(0.0, min(max(taught, default=0.0) + lag, deadline) - time.monotonic()))
