"""Derives, judges and advises. Every command that judges does so here, so all give one answer to the same evidence."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from llama_watchdog.derive.baseline import needs_baseline
from llama_watchdog.derive.derived import Labels, derive_frame
from llama_watchdog.derive.memory import ServerMemory
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.charge import AlertId
from llama_watchdog.model.observation import Frame, Launch, Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import Answer, FindingReport, GpuReport, Report, ServerReport
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, name_of
from llama_watchdog.pipeline.advice import advise
from llama_watchdog.pipeline.answer import answer_of
from llama_watchdog.pipeline.checks import Coverage
from llama_watchdog.pipeline.costs import guessed_weight, in_order, priced, promised
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.generation import speed_report, with_expected
from llama_watchdog.pipeline.ledger import Ledger
from llama_watchdog.pipeline.requests import PackedRequests
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.pipeline.speeds import Measured, Speeds
from llama_watchdog.requests.joiner import Joiner
from llama_watchdog.store.charges import Billed
from llama_watchdog.store.silences import mark_silenced


class Monitor:
    def __init__(
        self,
        rules: Sequence[Rule],
        selection: Selection,
        experience: Experience | None = None,
        alerts: Iterable[Alert] = (),
        bills: Mapping[AlertId, Billed] | None = None,
    ) -> None:
        """`experience` is what this machine has stored. An earlier daemon left `alerts` active, with their `bills`."""
        self.engine = Engine(rules, alerts, selection.fires_at_once)
        self.coverage = Coverage(rules)
        self.speeds = Speeds()
        self.ledger = Ledger(bills or {}, joins_episodes=selection.fires_at_once)
        self._rules = {rule.id: rule for rule in rules}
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
            requests.extend(_new_requests(self.frame))
            if on_frame:
                on_frame(self.frame)
        return self._report(requests)

    def advise(self, alert: Alert) -> FindingReport:
        """An alert as it is shown and sent. One command mends it and what else is wrong with its server."""
        others = self.engine.alerts if alert.is_active else ()
        return self._priced(advise(alert, others, self._launches.get(alert.finding.server or "")))

    def advise_undoing(self, alert: Alert, settings: dict[str, str]) -> FindingReport:
        """The command that takes back what was changed to end an alert."""
        undoing = Alert(replace(alert.finding, fix=["Undo it."], settings=settings, moves={}), alert.since)
        return advise(undoing, (), self._launches.get(alert.finding.server or ""))

    def in_order(self, findings: Sequence[FindingReport]) -> list[FindingReport]:
        known = (each for each in findings if each.rule in self._rules)
        guesses = {
            each.key: guessed_weight(each, self._rules[each.rule], self.speeds.waits_under(each.subject), findings)
            for each in known
        }
        is_live = HOST in self.frame.values  # in a saved log, all is past
        gone = [each.subject for each in findings if is_live and each.subject not in self.frame.values]
        return in_order(findings, guesses, gone)

    def _priced(self, finding: FindingReport) -> FindingReport:
        rule, alert = self._rules.get(finding.rule), finding.id
        if rule and rule.cost:
            return finding
        if rule and finding.explained_by and self._selection.fires_at_once:
            is_per_client = self._rules[finding.explained_by].spec.per_client
            cause = (finding.explained_by, finding.cause_subject or "", (finding.client or "") * is_per_client, 0.0)
            if self.ledger.stands_alone(alert, cause, rule.spec.catch_all):
                finding = replace(finding, explained_by=None, cause_subject=None)
        bill, server = self.ledger.bill(alert), self.frame.values.get(finding.subject, {})
        may_promise = rule and not finding.explained_by and bill.cost.time_lost != 0
        return priced(finding, bill.cost, bill.gain or (promised(rule.costs, server) if rule and may_promise else None))

    def answer(self, findings: Sequence[FindingReport]) -> Answer:
        return answer_of(self.frame, self.speeds, self.coverage.rules, findings)

    def _judge(self, observation: Observation) -> None:
        if observation.is_derived:
            self._labels.add_to(observation)  # older history has none
            frame, lessons = Frame(observation.time, observation.elapsed, observation.values, observation.points), []
        else:
            observation = self._joiner.joined(observation)
            experience = self._experience
            frame = derive_frame(observation, self._memory, experience.longest_chats, experience.setbacks, self._labels)
            faulty = self.engine.faulty if frame.points else ()
            causes = [alert.subject for alert in faulty if not alert.finding.is_catch_all]
            lessons = experience.add_baselines(frame, observation.former_setups, causes)
        _keep_windows_of_former_setups(self.engine.alerts, observation)
        self.ledger.close(self.ended)
        self.ended = self.engine.step(frame)
        self._end_accepted(self.ended)
        active = self.engine.alerts
        self.ledger.take(_new_requests(frame), active)
        self._free_symptoms(active)
        for alert in active if self.ledger.charged and not self._selection.fires_at_once else ():
            if alert.finding.client is not None:
                alert.wait = self.ledger.waits(alert)[0] or alert.wait
        if active or self.ended:
            mark_silenced([*active, *self.ended], self._experience.read_silences())
        if lessons:
            slow_since = {alert.subject: alert.since for alert in self.engine.unverified}
            self._experience.learn(frame, lessons, [alert.subject for alert in self.engine.faulty], slow_since)
        self.frame, self._observation = frame, observation
        self._remember(observation, frame, active)
        self.coverage.take(observation, frame)
        self._selection.take(active, self.ended, frame, self.advise)

    def _end_accepted(self, ended: Sequence[Alert]) -> None:
        """After `baseline reset` the slow speed becomes the usual one, which is no cure."""
        for alert in (each for each in ended if each.state == State.RESOLVED and each.finding.is_catch_all):
            model, signals = alert.finding.model.get("model.name"), (signal for _, signal in alert.witnesses)
            if model and needs_baseline(signals) and self._experience.was_reset(str(model), alert.since):
                alert.state = State.ENDED

    def _free_symptoms(self, active: Sequence[Alert]) -> None:
        """A cause does not hide an alert that has cost more than the cause can explain."""
        for alert in () if self._selection.fires_at_once else (each for each in active if each.causes):
            is_catch_all = alert.finding.is_catch_all
            if all(self.ledger.stands_alone(alert.id, cause.id, is_catch_all) for cause in alert.causes):
                alert.causes = []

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
        return Report(
            time=frame.time,
            answer=answer_of(frame, self.speeds, self.coverage.rules, findings),
            findings=findings,
            checks=checks,
            servers=self.servers(),
            gpus=[self._gpu(gpu) for gpu in frame.subjects(Side.GPU)],
            host=frame.values.get(HOST, {}),
            blind_spots=self.coverage.blind_spots(),
            requests=requests,
        )

    def servers(self) -> list[ServerReport]:
        measured = self.speeds.measured()
        return [self._server(server, measured) for server in self.frame.subjects(Side.SERVER)]

    def _server(self, server: Subject, measured: Mapping[Subject, tuple[Values, Measured]]) -> ServerReport:
        launch = self._observation.launches.get(server)
        command = list(launch.argv) if launch else None
        values, speed = self.frame.values[server], speed_report(*measured[server]) if server in measured else None
        if speed and measured[server][0].get("server.setup") == values.get("server.setup"):
            values = with_expected(values, speed)
        return ServerReport(name_of(server), values, command, self._last_requests.get(server), speed)

    def _gpu(self, gpu: Subject) -> GpuReport:
        """A card that is left alone so that it can sleep shows its last reading."""
        read_at, last = self._observation.last_readings.get(gpu, (None, {}))
        age = None if read_at is None else max(0.0, self.frame.time - read_at)
        return GpuReport(name_of(gpu), last | self.frame.values[gpu], age)


def _new_requests(frame: Frame) -> list[Request]:
    return [each.point for each in frame.past if each.is_new and isinstance(each.point, Request)] + frame.requests


def _keep_windows_of_former_setups(alerts: Sequence[Alert], observation: Observation) -> None:
    """An alert from schema 4 knows its server's setup by the old digest, and would take the new for a change."""
    for run in (run for alert in alerts for run in alert.runs.values()) if observation.former_setups else ():
        if (server := run.pair.server) and run.setup and run.setup == observation.former_setups.get(server):
            run.setup = observation.values[server]["server.setup"]
