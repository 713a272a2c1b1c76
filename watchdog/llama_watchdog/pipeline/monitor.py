"""Derives, judges and advises. Every command that judges does so here, so all give one answer to the same evidence."""

from collections.abc import Callable, Iterable, Sequence

from llama_watchdog.derive.derived import Labels, derive_frame
from llama_watchdog.derive.memory import ServerMemory
from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.observation import Frame, Launch, Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import Answer, FindingReport, GpuReport, Report, ServerReport
from llama_watchdog.model.subjects import HOST, Side, Subject, name_of
from llama_watchdog.pipeline.advice import advise
from llama_watchdog.pipeline.answer import Measurements, answer_of, speed_report
from llama_watchdog.pipeline.checks import Coverage
from llama_watchdog.pipeline.costs import Ledger, in_order
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.requests import PackedRequests
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.pipeline.speeds import Speeds
from llama_watchdog.requests.joiner import Joiner
from llama_watchdog.store.silences import mark_silenced


class Monitor:
    def __init__(
        self,
        rules: Sequence[Rule],
        selection: Selection,
        experience: Experience | None = None,
        alerts: Iterable[Alert] = (),
    ) -> None:
        """`experience` is what this machine has stored, and `alerts` are those that an earlier daemon left active."""
        self.engine = Engine(rules, alerts, selection.fires_at_once)
        self.coverage = Coverage(rules)
        self.speeds = Speeds()
        self._rules, self._ledger = {rule.id: rule for rule in rules}, Ledger()
        self.frame = Frame(0.0, 0.0, {})  # the last one judged
        self.ended: list[Alert] = []  # the alerts that were over with it
        self._selection, self._experience = selection, experience or Experience(None)
        self._memory, self._labels = ServerMemory(), Labels()
        self._joiner, self._observation = Joiner(), Observation()
        self._launches: dict[Subject, Launch] = {}
        self._last_requests: dict[Subject, Request] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether a request has ended, and waits for more evidence."""
        return self._joiner.is_waiting

    def set_rules(self, rules: Sequence[Rule]) -> None:
        self._rules = {rule.id: rule for rule in rules}
        self.engine.set_rules(rules)
        self.coverage.set_rules(rules)

    def step(self, feed: Iterable[Observation], on_frame: Callable[[Frame], None] | None = None) -> Report:
        """Takes the next observations, which for the daemon are one tick's and for a file are all, and reports."""
        requests = PackedRequests()
        self.coverage.begin_report()
        for observation in feed:
            self._judge(observation)
            requests.extend(each.point for each in self.frame.past if each.is_new and isinstance(each.point, Request))
            requests.extend(self.frame.requests)
            if on_frame:
                on_frame(self.frame)
        return self._report(requests)

    def advise(self, alert: Alert) -> FindingReport:
        """An alert as it is shown and sent. One command mends it and what else is wrong with its server."""
        others = self.engine.alerts if alert.is_active else ()
        return self._priced(advise(alert, others, self._launches.get(alert.finding.server or "")))

    def in_order(self, findings: Sequence[FindingReport]) -> list[FindingReport]:
        """Where a misplaced model's cost is unknown, it is ranked as half of its server's work."""
        guesses = {}
        for finding in (each for each in findings if each.rule in self._rules):
            rule, work = self._rules[finding.rule], self._ledger.work.get(finding.subject, 0.0)
            is_misplaced = "placement" in rule.costs and not finding.time_lost
            guesses[finding.rule, finding.subject] = (
                work / 2 * is_misplaced,
                len(rule.spec.explains) + 100 * is_misplaced,
            )
        is_live = HOST in self.frame.values  # in a saved log, all is past
        gone = [each.subject for each in findings if is_live and each.subject not in self.frame.values]
        return in_order(findings, guesses, gone)

    def _priced(self, finding: FindingReport) -> FindingReport:
        costs = self._rules[finding.rule].costs if finding.rule in self._rules else ()
        return self._ledger.priced(finding, costs, self.frame.values.get(finding.subject, {}))

    def answer(self, findings: Sequence[FindingReport]) -> Answer:
        return answer_of(self.frame, self.speeds.measured(), self.coverage.rules, findings)

    def _judge(self, observation: Observation) -> None:
        if observation.is_derived:
            self._labels.add_to(observation)  # older history has none
            frame, lessons = Frame(observation.time, observation.elapsed, observation.values, observation.points), []
        else:
            observation = self._joiner.joined(observation)
            frame = derive_frame(observation, self._memory, self._experience.longest_chats, self._labels)
            lessons = self._experience.add_baselines(frame, observation.former_setups)
        _keep_windows_of_former_setups(self.engine.alerts, observation)
        if not self._selection.fires_at_once:  # the others list an alert that comes and goes as one
            self._ledger.close(self.ended)
        self.ended = self.engine.step(frame)
        active = self.engine.alerts
        self._ledger.take(frame.requests, active)
        if active or self.ended:
            mark_silenced([*active, *self.ended], self._experience.read_silences())
        if lessons:
            self._experience.learn(frame, lessons, self.engine.faulty)
        self.frame, self._observation = frame, observation
        self._remember(observation, frame, active)
        self.coverage.take(observation, frame)
        self._selection.take(active, self.ended, frame, self.advise)

    def _remember(self, observation: Observation, frame: Frame, active: Sequence[Alert]) -> None:
        # A server that has stopped keeps its command line for as long as an alert offers a fix for it.
        needed = {alert.finding.server for alert in (*active, *self.ended)}
        self._launches = {server: launch for server, launch in self._launches.items() if server in needed}
        self._launches |= observation.launches
        past = [item.point for item in frame.past if isinstance(item.point, Request)]
        self.speeds.take(frame, past)
        requests = (*self._last_requests.values(), *past, *frame.requests)
        self._last_requests = {request.subject: request for request in requests if request.subject in frame.values}

    def _report(self, requests: PackedRequests) -> Report:
        frame, active = self.frame, self.engine.alerts
        findings = self._selection.findings(active, self.advise)
        if not self._selection.is_chronological:
            findings = self.in_order([self._priced(finding) for finding in findings])
        checks = self.coverage.checks(findings, active, self.engine.decided)
        measured = self.speeds.measured()
        return Report(
            time=frame.time,
            answer=answer_of(frame, measured, self.coverage.rules, findings),
            findings=findings,
            checks=checks,
            servers=[self._server(server, measured) for server in frame.subjects(Side.SERVER)],
            gpus=[self._gpu(gpu) for gpu in frame.subjects(Side.GPU)],
            host=frame.values.get(HOST, {}),
            blind_spots=self.coverage.blind_spots(),
            requests=requests,
        )

    def _server(self, server: Subject, measured: Measurements) -> ServerReport:
        launch = self._observation.launches.get(server)
        command = list(launch.argv) if launch else None
        speed = speed_report(*measured[server]) if server in measured else None
        return ServerReport(name_of(server), self.frame.values[server], command, self._last_requests.get(server), speed)

    def _gpu(self, gpu: Subject) -> GpuReport:
        """A card that is left alone so that it can sleep shows its last reading."""
        read_at, last = self._observation.last_readings.get(gpu, (None, {}))
        age = None if read_at is None else max(0.0, self.frame.time - read_at)
        return GpuReport(name_of(gpu), last | self.frame.values[gpu], age)


def _keep_windows_of_former_setups(alerts: Sequence[Alert], observation: Observation) -> None:
    """An alert from schema 4 knows its server's setup by the old digest, and would take the new for a change."""
    for run in (run for alert in alerts for run in alert.runs.values()) if observation.former_setups else ():
        if (server := run.pair.server) and run.setup and run.setup == observation.former_setups.get(server):
            run.setup = observation.values[server]["server.setup"]
