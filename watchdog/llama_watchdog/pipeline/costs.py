"""Charges each lost second to one finding, and puts findings in order."""

import math
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise

from llama_watchdog.derive.losses import WAITS, costs_of, losses_of
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.account import account_of, marks_of
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import HOST, Severity, Side, Subject, Values
from llama_watchdog.store.alerts import AlertRecord, load_alert_records
from llama_watchdog.store.sums import load_losses

Key = tuple[str, Subject]

# The requests that raise an alert come before it: a few slow ones, or waits that are far apart.
_LEAD_UP = {"prefill": 300.0, "decode": 300.0, "load": 3 * 3600.0}
_USUAL_LEAD_UP, _LONGEST_LEAD_UP = 3600.0, max(_LEAD_UP.values())
_JUDGED_WITHIN = 15.0  # an alert begins at a tick, and the request that raised it has ended before that
_MOST_UNCLAIMED, _LATEST = 200, 5
_LEAST_GAIN = 1.05


@dataclass(frozen=True, eq=False)
class Claim:
    """A warning, with the time in which it stood."""

    finding: Finding
    since: float
    ended: float | None = None
    explained_by: str | None = None

    @classmethod
    def of(cls, record: AlertRecord) -> "Claim":
        return cls(record.finding, record.since, record.ended, record.explained_by)

    @property
    def key(self) -> Key:
        return self.finding.rule, self.finding.subject

    def covers(self, request: Request, kind: str | None = None) -> bool:
        finding = self.finding
        began = self.since - (_LEAD_UP.get(kind, _USUAL_LEAD_UP) if kind else _JUDGED_WITHIN)
        is_shared = finding.subject == HOST or (finding.server is None and not finding.subject.startswith(Side.SERVER))
        is_its = is_shared or request.subject in (finding.server, finding.subject)
        return is_its and began <= request.time <= (self.ended or math.inf)


def stored_claims(connection: sqlite3.Connection, since: float) -> list[Claim]:
    return [Claim.of(each) for each in load_alert_records(connection, since)]


def payer(request: Request, kind: str, claims: Sequence[Claim]) -> Claim | None:
    """The root cause of the warning that began last, since a loss against the usual is the doing of what changed."""
    warnings = [claim for claim in claims if claim.finding.severity != Severity.INFO]
    able = [claim for claim in warnings if kind in claim.finding.costs and claim.covers(request, kind)]
    claim = max(able, key=lambda claim: (claim.covers(request), claim.since), default=None)
    for _ in warnings:
        causes = (each for each in warnings if claim and each.finding.rule == claim.explained_by)
        claim = next((cause for cause in causes if cause.covers(request, kind)), claim)
    return claim


def charges(request: Request, claims: Sequence[Claim]) -> dict[Claim, dict[str, Cost]]:
    """What each warning cost this request, by kind."""
    charged: dict[Claim, dict[str, Cost]] = defaultdict(dict)
    for kind, cost in _costs(request).items() if claims else ():
        if claim := payer(request, kind, claims):
            charged[claim][kind] = cost
    return charged


def _costs(request: Request) -> dict[str, Cost]:
    account = account_of(request)
    return dict(costs_of(losses_of(request, account), marks_of(request, account)))


def seconds_of(costs: Mapping[str, Cost]) -> dict[str, float]:
    """Of the kinds that lost any."""
    return {kind: cost.time_lost for kind, cost in costs.items() if cost.time_lost}


def _told(cost: Cost) -> Cost:
    """That it cost at least nothing is no figure."""
    return cost if cost.time_lost or not cost.at_least else Cost()


def near(claims: Sequence[Claim], time: float) -> list[Claim]:
    """The only ones that may be charged for a request of that time."""
    return [each for each in claims if each.since - _LONGEST_LEAD_UP <= time <= (each.ended or math.inf)]


def time_lost(connection: sqlite3.Connection, claims: Sequence[Claim], since: float, until: float) -> dict[Claim, Cost]:
    """A warning that no request could be held against is left out."""
    leads = {_JUDGED_WITHIN, _USUAL_LEAD_UP, *_LEAD_UP.values()}
    edges = {claim.since - lead for claim in claims for lead in leads}
    edges |= {math.nextafter(claim.ended, math.inf) for claim in claims if claim.ended}
    lost: dict[Claim, Cost] = defaultdict(Cost)
    # Between two edges, all of a server's requests have the same payers.
    for start, end in pairwise([since, *sorted(edge for edge in edges if since < edge < until), until]):
        its_claims = near(claims, start)
        for subject, kind, cost in load_losses(connection, start, end) if its_claims else ():
            if claim := payer(Request(subject, {}, start), kind, its_claims):
                lost[claim] = lost[claim].plus(cost)
    return {claim: cost for claim, cost in lost.items() if _told(cost).time_lost is not None}


@dataclass
class Bill:
    cost: Cost = field(default_factory=Cost)
    latest: deque[tuple[Request, dict[str, float]]] = field(default_factory=lambda: deque(maxlen=_LATEST))

    def add(self, request: Request, costs: Mapping[str, Cost]) -> None:
        self.cost = reduce(Cost.plus, costs.values(), self.cost)
        if losses := seconds_of(costs):
            self.latest.append((request, losses))

    def priced(self, finding: FindingReport, promise: tuple[float, str] | None = None) -> FindingReport:
        gain = self._gain() or promise
        speedup, of = (round(gain[0], 2), gain[1]) if gain and gain[0] >= _LEAST_GAIN else (None, None)
        return replace(finding, **vars(_told(self.cost)), speedup=speedup, speedup_of=of)

    def _gain(self) -> tuple[float, str] | None:
        """The factor that a cure should give, and of what: a phase's speed, or for a wait the whole request's."""
        lost: dict[str, float] = defaultdict(float)
        spent: dict[str, float] = defaultdict(float)
        for request, losses in self.latest:
            account = account_of(request)
            times = {"request": account.total, "prefill": account.prefill or 0, "decode": account.decode or 0}
            for kind, seconds in losses.items():
                lost["request" if kind in WAITS else _phase_of(kind, request)] += seconds
            for what, seconds in times.items():
                spent[what] += seconds
        what = max(lost, key=lambda what: lost[what], default="")
        is_queue = any(max(losses, key=losses.__getitem__) == "queue" for _, losses in self.latest)
        if is_queue or not what or spent[what] <= lost[what]:  # more slots share the speed, by an unknown measure
            return None
        return spent[what] / (spent[what] - lost[what]), what


def _phase_of(kind: str, request: Request) -> str:
    is_long_prompt = kind == "depth" and "request.fresh_prefill_rate" in request.values
    return "request" if is_long_prompt else "prefill" if kind == "prefill" else "decode"


class Ledger:
    """The bills of the alerts that a monitor has seen."""

    def __init__(self) -> None:
        self._bills: dict[Key, Bill] = {}
        self._unclaimed: deque[tuple[Request, dict[str, Cost]]] = deque(maxlen=_MOST_UNCLAIMED)
        self._firing: dict[Key, str | None] = {}
        self.work: dict[Subject, float] = defaultdict(float)

    def take(self, requests: Iterable[Request], active: Sequence[Alert]) -> None:
        alerts = [alert for alert in active if alert.state == State.FIRING]
        claims = [Claim(alert.finding, alert.since, None, alert.explained_by) for alert in alerts]
        firing = {claim.key: claim.explained_by for claim in claims}
        if firing != self._firing and claims:
            earlier = list(self._unclaimed)
            self._unclaimed.clear()
            self._hand_up(claims)
            for request, costs in earlier:
                self._settle(request, costs, claims)
        self._firing = firing
        for request in requests:
            self.work[request.subject] += request.number("duration")
            if claims or any(losses_of(request, account_of(request)).values()):
                self._settle(request, _costs(request), claims)

    def close(self, ended: Iterable[Alert]) -> None:
        for alert in ended:
            self._bills.pop((alert.rule, alert.subject), None)

    def priced(self, finding: FindingReport, costs: Sequence[str], server: Values) -> FindingReport:
        """`server` has its signals, which promise a gain even before a request has been seen."""
        bill = self._bills.get((finding.rule, finding.subject)) or Bill()
        return bill.priced(finding, None if finding.explained_by else _promised(costs, server))

    def _settle(self, request: Request, costs: dict[str, Cost], claims: Sequence[Claim]) -> None:
        owed: dict[Key | None, dict[str, Cost]] = defaultdict(dict)
        for kind, cost in costs.items():
            claim = payer(request, kind, claims) if claims else None
            owed[claim.key if claim else None][kind] = cost
        for key, part in owed.items():
            if key:
                self._bills.setdefault(key, Bill()).add(request, part)
            elif seconds_of(part):
                self._unclaimed.append((request, part))

    def _hand_up(self, claims: Sequence[Claim]) -> None:
        """A cause may be found only after its symptom has been charged."""
        for claim in reversed(claims):
            warnings = (each for each in claims if each.finding.severity != Severity.INFO)
            cause = next((each for each in warnings if each.finding.rule == claim.explained_by), None)
            if cause and (bill := self._bills.pop(claim.key, None)):
                own = self._bills.setdefault(cause.key, Bill(latest=bill.latest))
                own.cost = own.cost.plus(bill.cost)


def _promised(costs: Sequence[str], server: Values) -> tuple[float, str] | None:
    now, mended = (float(server.get(f"server.{key}_decode_rate", 0)) for key in ("expected", "mended"))
    if "placement" in costs and now and mended:
        return mended / now, "decode"
    live, assured = (float(server.get(f"server.{key}", 0)) for key in ("decode_rate", "assured_decode_rate"))
    is_alone = server.get("server.slots_busy") == 1
    return (assured / live, "decode") if "decode" in costs and is_alone and 0 < live < assured / 2 else None


def in_order(
    findings: Sequence[FindingReport], guesses: Mapping[Key, tuple[float, int]], gone: Sequence[Subject] = ()
) -> list[FindingReport]:
    """The gravest and costliest first, each cause before its effects.

    `guesses` has seconds for a finding whose cost is unknown, and how far-reaching its rule is, to break a tie.
    What a server that is `gone` once lost matters less than any loss of one that runs.
    """

    def weight(finding: FindingReport) -> tuple[int, bool, bool, float, int]:
        guess, reach = guesses.get((finding.rule, finding.subject), (0.0, 0))
        gravest = max(each.severity.rank for each in _with_effects(finding, findings))
        return gravest, not finding.silenced, finding.subject not in gone, max(finding.time_lost or 0, guess), reach

    roots = [finding for finding in findings if not any(other.explains(finding) for other in findings)]
    ordered = [each for root in sorted(roots, key=weight, reverse=True) for each in _with_effects(root, findings)]
    return list({id(each): each for each in (*ordered, *findings)}.values())


def _with_effects(cause: FindingReport, findings: Sequence[FindingReport], depth: int = 0) -> list[FindingReport]:
    effects = [each for each in findings if cause.explains(each)] if depth < len(findings) else []
    return [cause, *(each for effect in effects for each in _with_effects(effect, findings, depth + 1))]
