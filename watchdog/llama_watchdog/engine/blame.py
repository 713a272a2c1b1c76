"""Charges each of a request's losses to the warning that its evidence points to."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from llama_watchdog.derive.losses import BOUNDED, NOISE, UNEXPLAINED, WAITS, WHOLE, Loss, Losses
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.charge import LONGEST_LEAD_UP, AlertId, Charge
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.points import TOKENS_OF, CacheLoss, Request
from llama_watchdog.model.subjects import Subject

# The factor by which an alert slowed a phase while it had no rival.
Sizes = Mapping[tuple[AlertId, str], float]

# The requests that raise an alert come before it: a few slow ones, or waits that are far apart.
_LEAD_UP = dict.fromkeys((*BOUNDED, *UNEXPLAINED), 300.0) | {"load": LONGEST_LEAD_UP}
_USUAL_LEAD_UP = 3600.0
_JUDGED_WITHIN = 15.0  # an alert begins at a tick, and the request that raised it has ended before that
_NOTICEABLE, _LEAST_SHARE = 1.0, 0.1  # a phase matters if it takes this many seconds, and this share of the request


@dataclass(frozen=True, eq=False)
class Claim:
    """A warning, as it bears on requests."""

    finding: Finding
    since: float
    ended: float | None = None
    causes: tuple[str, ...] = ()  # the rules that explain it
    servers: frozenset[Subject] = frozenset()  # those that it is about; empty for all

    @cached_property
    def id(self) -> AlertId:
        return *self.finding.key, self.since

    def covers(self, request: Request, lead_up: float = _JUDGED_WITHIN) -> bool:
        is_its = not self.servers or request.subject in self.servers
        is_its = is_its and (self.finding.client is None or self.finding.client == request.client)
        return is_its and self.since - lead_up <= request.time <= (self.ended or math.inf)

    def is_bounded(self, request: Request) -> bool:
        """Whether the request has the reading that limits what this can have cost it."""
        return any(BOUNDED.get(kind) in request.values for kind in self.finding.costs)

    def takes(self, kind: str, phase: str, losses: Losses) -> bool:
        costs, request = self.finding.costs, losses.request
        # A catch-all rule goes by its last few requests, however long they took.
        if not self.covers(
            request, _USUAL_LEAD_UP if self.finding.is_catch_all else _LEAD_UP.get(kind, _USUAL_LEAD_UP)
        ):
            return False
        if phase == WHOLE or kind == "depth":
            return kind in costs
        if phase not in costs:
            return False
        if kind in costs:
            return kind != "change" or self._may_be_the_change(request)
        takes_the_rest = "residual" in costs or not (set(costs) & set(UNEXPLAINED) or self.is_bounded(request))
        return takes_the_rest and kind == losses.nearest_yardstick(phase)

    def _may_be_the_change(self, request: Request) -> bool:
        """A setting that was as bad before the change is not why the change cost speed."""
        settings = self.finding.settings
        if self.finding.is_catch_all or not settings or "placement" in self.finding.costs:
            return True
        return not settings.keys().isdisjoint(json.loads(str(request.values.get("request.undo", "{}"))))


class _Share(NamedTuple):
    claim: Claim
    loss: Loss | None  # None if its part cannot be told
    had_rival: bool = False


def blame(losses: Losses, claims: Sequence[Claim], sizes: Sizes) -> list[Charge]:
    """A claim that the request tells nothing of gets no charge."""
    shares: dict[Claim, list[_Share]] = defaultdict(list)
    items, contested = _under_their_bounds(losses, claims, sizes)
    for loss in items:
        for share in _shares(loss, losses, claims, sizes):
            shares[share.claim].append(share._replace(had_rival=share.had_rival or loss.phase in contested))
    charges = (_charge(claim, shares[claim], losses) for claim in claims)
    return [charge for charge in charges if charge]


def _under_their_bounds(losses: Losses, claims: Sequence[Claim], sizes: Sizes) -> tuple[list[Loss], set[str]]:
    """A bounded loss gives way to a cause that has no bound, as far as either's size was seen while it stood alone.

    Also returns the phases that have both.
    """
    items, contested = list(losses.items), set()
    causes = [claim for claim in claims if not claim.finding.is_catch_all and claim.covers(losses.request)]
    for index, loss in enumerate(losses.items):
        if loss.kind not in BOUNDED or not loss.seconds:
            continue
        at = next(at for at, each in enumerate(items) if (each.kind, each.phase) == (loss.otherwise, loss.phase))
        own, rivals = (
            [each.id for each in causes if each.takes(kind, loss.phase, losses)] for kind in (loss.kind, items[at].kind)
        )
        if not (own and (rivals := [each for each in rivals if each not in own])):
            continue
        contested.add(loss.phase)
        left = loss.factor * items[at].factor / sizes.get((rivals[0], loss.phase), 1.0)
        factor = min(loss.factor, sizes.get((own[0], loss.phase), left))
        factor = factor if factor > NOISE else 1.0
        seconds = loss.seconds * math.log(factor) / math.log(loss.factor)
        items[index] = loss._replace(seconds=seconds, factor=factor, is_estimate=True)
        rest = items[at].seconds + loss.seconds - seconds, items[at].factor * loss.factor / factor
        items[at] = items[at]._replace(seconds=rest[0], factor=rest[1], is_estimate=True)
    return items, contested


def _shares(loss: Loss, losses: Losses, claims: Sequence[Claim], sizes: Sizes) -> Iterator[_Share]:
    takers = [claim for claim in claims if claim.takes(loss.kind, loss.phase, losses)]
    # A reading that no alert speaks for yet may be a second fault.
    has_rival = not takers and loss.kind in BOUNDED and bool(loss.seconds)
    if not takers and loss.otherwise:
        loss = loss._replace(kind=loss.otherwise)
        takers = [claim for claim in claims if claim.takes(loss.kind, loss.phase, losses)]
    payers = list(dict.fromkeys(_root(claim, loss, losses, claims) for claim in takers))
    if not loss.seconds:
        yield from (_Share(claim, loss) for claim in payers)
        return
    payers = [claim for claim in payers if not claim.finding.is_catch_all] or payers
    payers = [claim for claim in payers if claim.covers(losses.request)] or payers
    if len(payers) > 1:
        yield from _split(loss, sorted(payers, key=lambda claim: claim.since), sizes)
    elif payers:
        # A slow reader's prompt would not have been too long, and nothing tells how much slower it is.
        is_told = loss.kind != "prompt" or payers[0] in takers
        yield _Share(payers[0], loss if is_told else None, has_rival)


def _root(claim: Claim, loss: Loss, losses: Losses, claims: Sequence[Claim]) -> Claim:
    """Follows the causes of a claim, as far as they can answer for the loss."""

    def answers(cause: Claim, symptom: Claim) -> bool:
        if cause.takes(loss.kind, loss.phase, losses):
            return True
        if loss.kind == "repeated" and losses.request.values.get("request.cache_loss") not in (None, CacheLoss.CONTEXT):
            return False  # a full context is the one cause of it that has a rule of its own
        is_open_ended = not (cause.finding.is_catch_all or cause.is_bounded(losses.request))
        may_answer = not cause.finding.costs or (is_open_ended and not symptom.finding.is_catch_all)
        return may_answer and cause.covers(losses.request)  # nothing ties it to what came before it

    for _ in claims:
        causes = (each for each in claims if each.finding.rule in claim.causes and answers(each, claim))
        if (cause := next(causes, None)) is None:
            break
        claim = cause
    return claim


def _split(loss: Loss, rivals: list[Claim], sizes: Sizes) -> Iterator[_Share]:
    """Each earlier claim keeps the size that it had alone, and the last takes the rest."""
    *earlier, last = rivals
    if loss.kind in WAITS:  # these are one wait under several names, as with a slow load that is also a swap
        yield _Share(rivals[0], loss)
        return
    if any((claim.id, loss.phase) not in sizes for claim in earlier):
        yield from (_Share(claim, None) for claim in rivals)
        return
    left = loss.factor
    for claim in rivals:
        factor = left if claim is last else min(left, sizes[claim.id, loss.phase])
        left, factor = left / factor, factor if factor > NOISE else 1.0
        seconds = loss.seconds * math.log(factor) / math.log(loss.factor)
        yield _Share(claim, loss._replace(seconds=seconds, factor=factor, is_estimate=True), had_rival=True)


def _charge(claim: Claim, shares: list[_Share], losses: Losses) -> Charge | None:
    own = [share.loss for share in shares if share.loss]
    seconds, stood = sum(loss.seconds for loss in own), claim.covers(losses.request)
    is_partial = len(own) < len(shares) or (stood and _lacks_a_part(claim, own, losses))
    if not (seconds or (stood and (own or is_partial))):
        return None
    cost = Cost(
        time_lost=seconds if own else None,
        estimated=["time_lost"] * any(loss.is_estimate and loss.seconds for loss in own),
        at_least=["time_lost"] * is_partial,
    )
    return Charge(claim.id, cost, *gain_of(own, losses), any(share.had_rival for share in shares))


def _lacks_a_part(claim: Claim, own: list[Loss], losses: Losses) -> bool:
    costs, measured = claim.finding.costs, {loss.phase for loss in own}
    unmeasured = (phase for phase in TOKENS_OF if phase in costs and phase not in measured)
    return (
        (losses.has_gap and bool(costs))
        or any(losses.is_unknown(kind) for kind in costs if kind in WAITS)
        or any(losses.is_unknown(phase) or matters(phase, losses) for phase in unmeasured)
    )


def matters(phase: str, losses: Losses) -> bool:
    seconds = getattr(losses.account, phase) or 0.0
    return seconds >= max(_NOTICEABLE, _LEAST_SHARE * losses.account.total)


def gain_of(own: Sequence[Loss], losses: Losses) -> tuple[float | None, str | None]:
    """The factor that a cure should give, and of what. More slots share the speed, by an unknown measure."""
    largest = max(own, key=lambda loss: loss.seconds, default=None)
    if not (largest and largest.seconds) or largest.kind in ("queue", "prompt"):
        return None, None
    alike, total = [loss for loss in own if loss.phase == largest.phase], losses.account.total
    if largest.phase != WHOLE:
        return math.prod(loss.factor for loss in alike), largest.phase
    left = total - sum(loss.seconds for loss in alike)
    return (total / left, WHOLE) if left > 0 else (None, None)
