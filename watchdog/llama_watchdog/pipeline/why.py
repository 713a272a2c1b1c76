"""One stored request, with all that bears on its time."""

import sqlite3
from dataclasses import dataclass

from llama_watchdog.derive.losses import Losses, losses_of
from llama_watchdog.engine.blame import Claim, blame, matters
from llama_watchdog.model.account import Account, account_of
from llama_watchdog.model.charge import LONGEST_LEAD_UP, Charge
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import TOKENS_OF, Request
from llama_watchdog.model.report import FindingReport, Report
from llama_watchdog.model.subjects import Side, Subject, Values, name_of
from llama_watchdog.pipeline.costs import in_order, priced
from llama_watchdog.pipeline.largest_loss import largest_loss
from llama_watchdog.pipeline.wording import offer_of_run
from llama_watchdog.store.alerts import load_claims
from llama_watchdog.store.charges import load_charges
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
    losses = losses_of(request)
    account, marks = losses.account, losses.marks
    began = request.time - account.total
    frames = list(stored_frames(connection, began, [*(f"gpu.{key}" for key in _OF_A_GPU), *_OF_THE_HOST], request.time))
    gpus: dict[Subject, list[Values]] = {}
    for frame in frames:
        for gpu in frame.subjects(Side.GPU):
            gpus.setdefault(gpu, []).append(frame.values[gpu])
    programs = (
        values["host.top_cpu"] for frame in frames for values in frame.values.values() if "host.top_cpu" in values
    )
    launcher, beside = _launcher(connection, request.subject, daemons), _beside(connection, request, began)
    findings = _findings(connection, losses, daemons, launcher)
    notes = offer_of_run([launcher]) if needs_log(request, marks) else []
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


def _findings(
    connection: sqlite3.Connection, losses: Losses, daemons: Report | None, launcher: object
) -> list[FindingReport]:
    """The warnings that cost it time, and the fix for its largest loss if none of them has that."""
    request = losses.request
    claims = {each.id: each for each in load_claims(connection, request.time) if each.covers(request, LONGEST_LEAD_UP)}
    # The daemon has not saved the last request yet, nor its charges.
    charges = load_charges(connection, request) if request.id else blame(losses, list(claims.values()), {})
    standing = {each.id: each for each in daemons.findings} if daemons else {}
    findings = []
    for charge in charges:
        if (claim := claims.get(charge.alert)) and _is_worth_telling(charge, claim, losses):
            gain = (charge.gain, charge.gain_of) if charge.gain and charge.gain_of else None
            findings.append(priced(standing.get(claim.id) or _as_stored(claim), charge.cost, gain))
    told = [claims[each.id] for each in findings]
    return in_order(findings, {}) + largest_loss(losses, told, launcher)


def _is_worth_telling(charge: Charge, claim: Claim, losses: Losses) -> bool:
    """One whose cost is unknown is, if it is a root cause and slows a phase in which the time went."""
    if charge.cost.time_lost or not charge.cost.at_least:
        return bool(charge.cost.time_lost)
    phases = [phase for phase in TOKENS_OF if phase in claim.finding.costs]
    return not claim.causes and (not phases or any(losses.is_unknown(each) or matters(each, losses) for each in phases))


def _as_stored(claim: Claim) -> FindingReport:
    found = claim.finding
    words = (found.rule, found.severity, found.subject, found.title, found.evidence, found.fix)
    return FindingReport(
        *words, explained_by=next(iter(claim.causes), None), since=claim.since, client=found.client or None
    )
