"""Judges a trace's requests by the rules of rules/trace.yaml, and words the answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.clients import THIS_MACHINE
from llama_watchdog.model.evidence import Relayed
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import Answer, FindingReport, Report, problems
from llama_watchdog.model.subjects import Side, Subject, Values, subject_of
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import plural
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from llama_watchdog.pipeline.wording import cost_words
from llama_watchdog.requests.relayed import server_of
from llama_watchdog.trace.rows import Row, companies, for_the_rules, row_of
from llama_watchdog.trace.run import Trace

_OF_A_PROMPT = {"repeated", "prompt"}  # the trace knows more of these losses than the checklist does


@dataclass(frozen=True)
class TraceReport:
    answer: Answer
    findings: list[FindingReport]  # its own by cost, and then the server's
    rows: list[Row]

    @property
    def has_replies(self) -> bool:
        return bool(_served(self.rows))


def judge(trace: Trace, rules: Sequence[Rule], machine: Observation, checked: Report | None) -> TraceReport:
    """`machine` is a look at the server, and `checked` what the checklist makes of it."""
    values = {subject: dict(each) for subject, each in machine.values.items()}
    subjects, company = [_subject_for(each.relayed, values) for each in trace.requests], companies(trace)
    relayed = list(map(for_the_rules, trace.requests, company, map(values.__getitem__, subjects)))
    for subject in subjects:  # rules pause while a server sleeps
        values[subject] |= {"trace.attended": trace.is_attended, "server.state": "idle"}
    monitor = Monitor(own := [rule for rule in rules if rule.command == "trace"], Lasting(own))
    seen = replace(machine, values=values, points=[], past=[], evidence=[], relayed=relayed, is_last=True)
    found = monitor.step([seen]).findings
    by_end = sorted(range(len(relayed)), key=lambda at: relayed[at].end)  # as the join gives them
    rows = [
        row_of(replace(request, id=at + 1), trace.requests[at].layout, company[at])
        for at, request in sorted(zip(by_end, monitor.frame.requests, strict=True), key=lambda each: each[0])
    ]
    client = _client_of([row.request for row in rows])
    found = sorted(found, key=lambda each: (each.is_problem, each.time_lost or 0), reverse=True)
    found = [replace(each, client=client) for each in found]
    servers = _of_the_server(checked, rules, set(subjects))
    is_judged = any(each.layout and each.layout.has_grown for each in trace.requests)
    return TraceReport(_answer(client or "The client", rows, found, servers, is_judged), found + servers, rows)


def _subject_for(relayed: Relayed, values: dict[Subject, Values]) -> Subject:
    """A server that tells nothing of itself, such as KoboldCpp, goes by its address."""
    if (subject := server_of(relayed, values)) is None:
        name = relayed.url.partition("://")[2]
        values[subject := subject_of(Side.SERVER, name)] = {"server.name": name, "server.url": relayed.url}
    if relayed.model:
        values[subject].setdefault("model.name", relayed.model)
    return subject


def _client_of(requests: Sequence[Request]) -> str | None:
    names = Counter(str(each.values.get("request.client", "")) for each in requests)
    return next((name for name, _ in names.most_common() if name and name not in THIS_MACHINE), None)


def _of_the_server(checked: Report | None, rules: Sequence[Rule], subjects: set[Subject]) -> list[FindingReport]:
    """The checklist's warnings of slowness."""
    if checked is None:
        return []
    slowing = {rule.id for rule in rules if rule.costs and _OF_A_PROMPT.isdisjoint(rule.costs)}
    is_local = any(each.values.get("server.local") for each in checked.servers)
    found = (each for each in problems(checked.findings) if each.rule in slowing)
    return [
        each for each in found if each.subject in subjects or (is_local and not each.subject.startswith(Side.SERVER))
    ]


def _served(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.request.values["request.outcome"] != "failed" and not row.company.is_side]


def _answer(
    client: str, rows: Sequence[Row], own: list[FindingReport], servers: list[FindingReport], is_judged: bool
) -> Answer:
    if not rows:
        return Answer("unknown", "No request for a completion came through the relay.")
    if not (served := _served(rows)):
        failures = (row.request.values.get("request.failure") for row in reversed(rows))
        return Answer("unknown", f"{client} got no reply: {next(filter(None, failures))}.")
    waits = _waits(client, [row.request for row in served])
    if found := problems(own):
        cost = f" That cost {cost_words(found[0])} in all." if found[0].time_lost else ""
        return Answer("slow", f"Slow: {found[0].title}.{cost} {waits}")
    if servers:
        return Answer("slow", f"Slow: {servers[0].title}. The client is not the cause. {waits}")
    hint = f" {own[0].title}." if own else ""
    if not is_judged:
        return Answer("unknown", f"{waits}{hint} It takes two turns of one chat to tell whether its cache is kept.")
    if any(row.seconds is None for row in served if row.parts):
        return Answer("unknown", f"{waits}{hint} The server did not tell how long it read, or whether from its cache.")
    return Answer("ok", f"{waits} Little time goes into reading text again.{hint}")


def _waits(client: str, requests: Sequence[Request]) -> str:
    def usual(key: str) -> str | None:
        seconds = [each.number(key) for each in requests if f"request.{key}" in each.values]
        return format_value(median(seconds), SECONDS) if seconds else None

    first = f", and {wait} for its first token" if (wait := usual("first_token_time")) else ""
    which = "its one reply" if len(requests) == 1 else f"the median of {plural(len(requests), 'request')}"
    return f"{client} waited {usual('duration')} for {which}{first}."
