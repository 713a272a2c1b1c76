"""One stored request, with all that bears on its time."""

import sqlite3
from dataclasses import dataclass

from llama_watchdog.model.account import Account, account_of, marks_of
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import FindingReport, Report
from llama_watchdog.model.subjects import Severity, Side, Subject, Values, name_of
from llama_watchdog.pipeline.costs import Bill, Claim, charges, in_order, near, seconds_of, stored_claims
from llama_watchdog.pipeline.wording import offer_of_run
from llama_watchdog.store.figures import needs_log
from llama_watchdog.store.frames import stored_frames
from llama_watchdog.store.history import load_request, load_requests
from llama_watchdog.store.labels import load_last
from llama_watchdog.store.lookup import slowest_id

_OF_A_GPU = ("temperature", "clock", "power", "utilization", "throttled_by_heat", "other_programs")
_OF_THE_HOST = ("host.top_cpu",)
_LONGEST_REQUEST = 3600.0  # for finding those that began before it ended
_TICK, _MOMENT = 2.0, 0.05  # by how much a request's time may be off: if only a sample showed its end, and if not


@dataclass(frozen=True)
class Why:
    request: Request
    account: Account
    marks: Marks
    findings: list[FindingReport]  # with what each cost this request
    beside: list[Request]
    gpus: dict[Subject, list[Values]]  # their readings meanwhile
    busy_programs: str | None
    notes: list[str]


def find_request(connection: sqlite3.Connection, id_: int | None, daemons: Report | None) -> Request | None:
    """Without an id, the last one. The daemon may not have saved that yet."""
    stored = load_request(connection, id_)
    unsaved = [each.last_request for each in daemons.servers if each.last_request] if daemons and id_ is None else []
    return max(filter(None, [stored, *unsaved]), key=lambda request: request.time, default=None)


def slowest_request(connection: sqlite3.Connection, since: float, daemons: Report | None) -> Request | None:
    last = find_request(connection, None, daemons)
    stored = load_request(connection, id_) if (id_ := slowest_id(connection, since)) else None
    requests = [request for request in (stored, last) if request and request.time >= since]
    return max(requests, key=lambda request: account_of(request).total, default=None)


def explain_request(connection: sqlite3.Connection, request: Request, daemons: Report | None) -> Why:
    account = account_of(request)
    began = request.time - account.total
    frames = list(stored_frames(connection, began, [*(f"gpu.{key}" for key in _OF_A_GPU), *_OF_THE_HOST], request.time))
    gpus: dict[Subject, list[Values]] = {}
    for frame in frames:
        for gpu in frame.subjects(Side.GPU):
            gpus.setdefault(gpu, []).append(frame.values[gpu])
    programs = (
        values["host.top_cpu"] for frame in frames for values in frame.values.values() if "host.top_cpu" in values
    )
    findings = _findings(request, stored_claims(connection, began), daemons)
    beside, marks = _beside(connection, request, began), marks_of(request, account)
    notes = offer_of_run([_launcher(connection, request.subject, daemons)]) if needs_log(request, marks) else []
    return Why(request, account, marks, findings, beside, gpus, next(map(str, programs), None), notes)


def _launcher(connection: sqlite3.Connection, subject: Subject, daemons: Report | None) -> object:
    """The daemon may not have saved it yet."""
    servers = {server.name: server.values for server in daemons.servers} if daemons else {}
    return servers.get(name_of(subject), {}).get("server.launcher") or load_last(connection, subject, "server.launcher")


def _has_exact_time(request: Request) -> bool:
    """One without sources was stored with the time of a tick."""
    return "request.sources" in request.values and "time" not in request.estimated


def _beside(connection: sqlite3.Connection, request: Request, began: float) -> list[Request]:
    """Times may be only as fine as a tick, so for its own server the request's word counts."""
    is_alone = request.values.get("request.alone") is True and not request.number("queue_time")

    def overlaps(other: Request) -> bool:
        slack = _TICK if other.subject == request.subject else -_TICK
        slack = -_MOMENT if _has_exact_time(request) and _has_exact_time(other) else slack
        return other.time - account_of(other).total < request.time + slack and other.time > began - slack

    others = load_requests(connection, began - _TICK, request.time + _LONGEST_REQUEST)
    others = (each for each in others if each.id != request.id and not (is_alone and each.subject == request.subject))
    return list(filter(overlaps, others))


def _findings(request: Request, claims: list[Claim], daemons: Report | None) -> list[FindingReport]:
    """Those that cost it time, and those about speed that stood over it."""
    charged = charges(request, claims)
    standing = {(each.rule, each.subject): each for each in daemons.findings} if daemons else {}
    findings = []
    for claim in claims:
        is_hint, costs = claim.finding.severity == Severity.INFO, charged.get(claim, {})
        slows = {"prefill", "decode"}.intersection(claim.finding.costs)
        if seconds_of(costs) or ((slows or is_hint) and claim.covers(request)):
            bill = Bill()
            bill.add(request, costs)
            finding = (claim.ended is None and standing.get(claim.key)) or _as_stored(claim)
            findings.append(bill.priced(finding))
    return in_order(findings, {})


def _as_stored(claim: Claim) -> FindingReport:
    found = claim.finding
    words = (found.rule, found.severity, found.subject, found.title, found.evidence, found.fix)
    return FindingReport(*words, explained_by=claim.explained_by, since=claim.since)


def main_cause(request: Request, claims: list[Claim]) -> str | None:
    """The rule that cost it most."""
    charged = charges(request, near(claims, request.time))
    lost = {claim.finding.rule: sum(seconds_of(costs).values()) for claim, costs in charged.items()}
    return max((rule for rule in lost if lost[rule]), key=lambda rule: lost[rule], default=None)
