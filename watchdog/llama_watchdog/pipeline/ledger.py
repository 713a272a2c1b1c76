"""Has each request blamed once, and keeps every alert's bill."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from llama_watchdog.derive.losses import WHOLE, Losses, losses_of
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.blame import Claim, blame
from llama_watchdog.model.charge import LONGEST_LEAD_UP, AlertId, AlertKey, Charge
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Severity
from llama_watchdog.store.charges import REVISED_WITHIN, Billed

_LATEST, _FOR_A_SIZE = 5, 15  # requests
_OF_A_WAIT = 0.25  # a request that lost less is not one that an alert is about
_ITS_OWN_FAULT = 1.25  # a symptom that costs this factor beyond what its cause explains is a fault by itself


@dataclass(eq=False)
class _Entry:
    request: Request
    number: int
    claims: dict[AlertId, Claim]
    charges: list[Charge] = field(default_factory=list)
    losses: Losses | None = None  # worked out only once there is a claim


class Bill:
    """A sum of charges, from which one can be taken back."""

    def __init__(self, stored: Billed | None = None) -> None:
        self._stored = stored.cost if stored else Cost()
        self._seconds = 0.0
        self._known = self._estimated = self._partial = 0
        self._latest: deque[Charge] = deque(stored.latest if stored else (), maxlen=_LATEST)

    def add(self, charge: Charge, sign: int = 1) -> None:
        cost = charge.cost
        self._seconds += sign * (cost.time_lost or 0)
        self._known += sign * (cost.time_lost is not None)
        self._estimated += sign * bool(cost.estimated)
        self._partial += sign * bool(cost.at_least)
        if sign < 0:
            self._latest = deque((each for each in self._latest if each is not charge), maxlen=_LATEST)
        elif cost.time_lost:
            self._latest.append(charge)

    @property
    def cost(self) -> Cost:
        estimated, at_least = (["time_lost"] * bool(count) for count in (self._estimated, self._partial))
        seconds = round(self._seconds, 6) + 0.0 if self._known else None
        return self._stored.plus(Cost(time_lost=seconds, estimated=estimated, at_least=at_least)).told()

    @property
    def gain(self) -> tuple[float, str] | None:
        """The factor that a cure should give, and of what, by the latest requests that lost time."""
        of = max(self._latest, key=lambda charge: charge.cost.time_lost or 0).gain_of if self._latest else None
        return (median(each.gain for each in self._latest if each.gain and each.gain_of == of), of) if of else None


class Ledger:
    """An alert comes after the requests that raised it, so a new one has the latest requests blamed again."""

    def __init__(self, stored: Mapping[AlertId, Billed], joins_episodes: bool) -> None:
        """With `joins_episodes`, an alert that comes and goes has one bill."""
        self.charged: list[tuple[Request, list[Charge]]] = []  # those whose charges were set or changed in this frame
        self._joins_episodes = joins_episodes
        self._bills = defaultdict(Bill, {id_: Bill(each) for id_, each in stored.items()})
        self._recent: deque[_Entry] = deque(maxlen=REVISED_WITHIN)
        self._claims: dict[AlertId, Claim] = {}
        self._ended_at: dict[AlertKey, int] = {}  # the number of the last request under an earlier alert
        self._alone: dict[tuple[AlertId, str], deque[float]] = {}
        self._count = 0

    def take(self, requests: Iterable[Request], active: Sequence[Alert]) -> None:
        before, self._claims = self._claims, {claim.id: claim for claim in map(_claim, filter(_is_warning, active))}
        self.charged = []
        self._ended_at |= {id_[:3]: self._count for id_ in before.keys() - self._claims.keys()}
        if news := [claim for id_, claim in self._claims.items() if id_ not in before]:
            self._revise(news)
        for request in requests:
            self._count += 1
            self._recent.append(_Entry(request, self._count, self._claims))
            self._settle(self._recent[-1])

    def close(self, ended: Iterable[Alert]) -> None:
        for id_ in () if self._joins_episodes else (alert.id for alert in ended):
            self._bills.pop(id_, None)
            self._alone = {key: factors for key, factors in self._alone.items() if key[0] != id_}

    def bill(self, alert: AlertId) -> Bill:
        return self._bills.get(self._key(alert)) or Bill()

    def waits(self, alert: Alert) -> tuple[float | None, float | None]:
        """Its client's wait for the first token: in the last requests that it cost time, and in its chat since."""
        own = (each for each in reversed(self._recent) if each.request.client == alert.finding.client)
        before, since = list[Request](), list[Request]()
        for entry in (each for each in own if each.request.subject == alert.finding.server):
            if any(charge.alert == alert.id and _is_much(charge, entry.request) for charge in entry.charges):
                before.append(entry.request)
            elif not before:
                since.append(entry.request)
            if len(before) == _LATEST:
                break
        deepest = max((each.rough_depth for each in since), default=0)
        return _usual_wait(before), _usual_wait([each for each in since if each.rough_depth >= deepest / 2][:2])

    def stands_alone(self, symptom: AlertId, cause: AlertId, is_catch_all: bool) -> bool:
        """Whether it has cost more than its cause can explain. A catch-all's loss may be the error of a bound."""
        own = self.bill(symptom)
        lost, gain = own.cost.time_lost or 0, own.gain
        if not lost or (gain and gain[0] < _ITS_OWN_FAULT):
            return False
        return not is_catch_all or lost > (self.bill(cause).cost.time_lost or 0)

    def _key(self, alert: AlertId) -> AlertId:
        return (*alert[:3], 0.0) if self._joins_episodes else alert

    def _revise(self, news: list[Claim]) -> None:
        starts = {claim: self._ended_at.get(claim.id[:3], 0) for claim in news}
        first, entries = min(starts.values()), []
        for entry in reversed(self._recent):
            if entry.number <= first:
                break
            entries.append(entry)
        for entry in reversed(entries):
            if its := [each for each in news if entry.number > starts[each] and _leads_to(entry.request, each)]:
                standing = {id_: self._claims.get(id_, claim) for id_, claim in entry.claims.items()}
                entry.claims = standing | {claim.id: claim for claim in its}
                self._settle(entry)

    def _settle(self, entry: _Entry) -> None:
        claims = [claim for claim in entry.claims.values() if claim.covers(entry.request, LONGEST_LEAD_UP)]
        if not any(claim.finding.costs for claim in claims):
            return
        entry.losses = entry.losses or losses_of(entry.request)
        charges = blame(entry.losses, claims, {key: median(factors) for key, factors in self._alone.items()})
        if charges == entry.charges:
            return
        for charge, sign in (*((each, -1) for each in entry.charges), *((each, 1) for each in charges)):
            if self._joins_episodes or charge.alert in self._claims or charge.alert in self._bills:
                self._bills[self._key(charge.alert)].add(charge, sign)
        for charge in () if self._joins_episodes else (each for each in charges if not each.had_rival):
            self._note_size(charge, entry.losses)
        entry.charges = charges
        self.charged.append((entry.request, charges))

    def _note_size(self, charge: Charge, losses: Losses) -> None:
        factor, phase = charge.gain, charge.gain_of
        began_under_it = losses.request.time - losses.account.total >= charge.alert[-1]
        if began_under_it and charge.cost.time_lost == 0 and losses.request.rate("decode"):
            factor, phase = 1.0, "decode"
        if factor and phase and phase != WHOLE:
            self._alone.setdefault((charge.alert, phase), deque(maxlen=_FOR_A_SIZE)).append(factor)


def _is_much(charge: Charge, request: Request) -> bool:
    return (charge.cost.time_lost or 0) > _OF_A_WAIT * request.number("first_token_time")


def _usual_wait(requests: Sequence[Request]) -> float | None:
    waits = [wait for each in requests if (wait := each.number("first_token_time"))]
    return median(waits) if waits else None


def _is_warning(alert: Alert) -> bool:
    return alert.state == State.FIRING and alert.finding.severity != Severity.INFO


def _claim(alert: Alert) -> Claim:
    servers = frozenset(pair.server for pair in alert.runs if pair.server)
    return Claim(alert.finding, alert.since, None, tuple(cause.rule for cause in alert.causes), servers)


def _leads_to(request: Request, claim: Claim) -> bool:
    """What a server did under other settings is no evidence of this alert's cost. Only loads span its starts."""
    finding = claim.finding
    is_of_another_setup = request.subject == finding.server and request.setup not in (None, finding.setup)
    return claim.covers(request, LONGEST_LEAD_UP) and not (is_of_another_setup and "load" not in finding.costs)
