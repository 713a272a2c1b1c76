"""Turns a log's moments into frames, with one engine for each server in the log."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from llama_watchdog.analysis.judge import Judge, Verdict
from llama_watchdog.analysis.requests import RequestTable
from llama_watchdog.engine.rule import Rule
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.insight.placement import place_models
from llama_watchdog.llama.log.run import Moment
from llama_watchdog.signals.samples import (
    Frame,
    Observation,
    Side,
    Subject,
    Values,
    digest,
    point_of,
    subject_of,
)

_MOST_SERVERS = 200  # being judged at once; an older one starts afresh if it comes back
_MOST_STARTS = 1000  # listed


@dataclass
class Start:
    """One run of a server, as last seen."""

    subject: Subject
    values: Values
    gpus: list[str]
    load_seconds: float | None
    failure: str | None
    requests: int


class Analyzer:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.requests = RequestTable()
        self.starts: dict[int, Start] = {}
        self.saw_gpu = False
        self._verdicts: dict[tuple[str, str], Verdict] = {}
        self._decided: set[str] = set()
        self._judges: OrderedDict[Subject, Judge] = OrderedDict()
        self._memory = ServerMemory()

    def take(self, moment: Moment) -> None:
        subject = subject_of(Side.SERVER, moment.run.name)
        observation = _observation(subject, moment)
        place_models(observation)
        self._memory.enrich(observation)
        judge = self._judge(subject)
        elapsed = 0.0 if judge.time is None else moment.time - judge.time
        judge.time = moment.time
        judge.step(Frame(moment.time, elapsed, observation.values, observation.points), moment.facts, moment.points)

        self.saw_gpu = self.saw_gpu or len(observation.values) > 1
        for point in observation.points:
            if point.is_request:
                self.requests.append(point)
        run = moment.run
        if run.number in self.starts or len(self.starts) < _MOST_STARTS:
            gpus = list(run.startup.gpus.values())
            values = observation.values[subject]
            self.starts[run.number] = Start(
                subject, values, gpus, run.load_seconds, run.troubles.failure, run.tasks.finished
            )

    def conclude(self) -> tuple[list[Verdict], set[str]]:
        """What was found, gravest first, and the ids of the rules that could be decided at some point."""
        self._retire(self._judges.values())
        return sorted(self._verdicts.values(), key=lambda verdict: -verdict.finding.severity.rank), self._decided

    def _judge(self, subject: Subject) -> Judge:
        if subject not in self._judges:
            self._judges[subject] = Judge(self.rules)
            if len(self._judges) > _MOST_SERVERS:
                self._retire([self._judges.popitem(last=False)[1]])
        self._judges.move_to_end(subject)
        return self._judges[subject]

    def _retire(self, judges: Iterable[Judge]) -> None:
        for judge in judges:
            self._decided |= judge.engine.decided
            for key, verdict in judge.verdicts.items():
                self._verdicts.setdefault(key, verdict)


def _observation(subject: Subject, moment: Moment) -> Observation:
    run, values = moment.run, dict(moment.facts.values)
    points = [point_of(subject, point.values) for point in moment.points]
    values |= {
        "server.name": run.name,
        "server.launcher": run.runtime.name,
        "server.log": "this log",
        "server.started": run.number,
        "server.setup": digest(*map(values.get, _SETUP_SIGNALS)),
        "server.busy": "server.phase" in values or any(point.is_request for point in points),
    }
    observation = Observation({subject: values}, points)
    if run.startup.gpus or values.get("server.gpu_found") or any("event.gpu_error" in point.values for point in points):
        name = next(iter(run.startup.gpus.values()), "The GPU")
        observation.values[subject_of(Side.GPU, name)] = {"gpu.name": name}
    return observation


# Those that a load settles. Others, such as a batch size read from progress lines, turn up later in the same run.
_SETUP_SIGNALS = (
    "server.build",
    "server.gpu_layers",
    "config.context",
    "config.ubatch",
    "config.cache_type_k",
    "config.threads",
)
