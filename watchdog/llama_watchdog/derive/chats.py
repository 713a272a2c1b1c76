"""Follows each client's chat through its requests: how much of a prompt was read again, and why."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import CacheLoss, Event, Point, Request
from llama_watchdog.model.subjects import Subject, Values, known

_MOST_SERVERS, _MOST_TURNS = 256, 32
_LIKE_SIZE = 0.25  # a title or another side request is less than this share of its chat
_FEW = 16  # tokens; a template's start is the same in all prompts
_A_CHAT = 200  # tokens; shorter prompts often end at one place by chance
_LOST = 0.25  # of the last prompt; templates and clients often rewrite a chat's end
# Shares of the context. A chat that is cut to fit stays above the first.
_HALF_FULL, _NEARLY_FULL, _FULL = 0.5, 0.75, 0.9
_BYTES_A_TOKEN, _A_MESSAGE = 2.75, 100  # at least, in ordinary text; and in bytes


class _Turn(NamedTuple):
    request: Request
    length: float  # of its prompt, in tokens. 0 is unknown
    step: float = 0.0  # the most that its chat has grown by in a turn that reused it
    loss: CacheLoss | None = None
    # Whether its chat was reused when it last came twice in a row, which shows what its client does.
    holds: bool | None = None
    stalls: int = 0  # the turns in a row in which a front passed on no more, though its client sent more


@dataclass
class _Server:
    start: object
    turns: deque[_Turn]
    has_overflowed: bool = False  # since its last request


class Chats:
    def __init__(self) -> None:
        self._servers: dict[Subject, _Server] = {}

    def add_to(self, observation: Observation) -> None:
        """Also adds an event where old messages were dropped, which Ollama does not log by default."""
        values = observation.values
        observation.past = [replace(each, point=self._take(each.point, values)[0]) for each in observation.past]
        observation.points = [point for each in observation.points for point in self._take(each, values)]

    def _take(self, point: Point, servers: dict[Subject, Values]) -> list[Point]:
        values = servers.get(point.subject, {})
        if not (isinstance(point, Request) and point.generates and point.values.get("request.outcome") != "failed"):
            if "event.context_overflow" in point.values:
                self._server(point.subject, values).has_overflowed = True
            return [point]
        server = self._server(point.subject, values)
        if point.number("first"):
            server.turns.clear()
        turn = _next_turn(point, server, values)
        is_news = turn.loss is CacheLoss.CONTEXT and not server.has_overflowed
        server.turns.append(turn)
        server.has_overflowed = False
        return [
            turn.request,
            *[Event(point.subject, {"event.context_overflow": "old messages were dropped"})] * is_news,
        ]

    def _server(self, subject: Subject, values: Values) -> _Server:
        server, start = self._servers.pop(subject, None), values.get("server.started")
        if server is None or start not in (None, server.start):
            server = _Server(start, deque(maxlen=_MOST_TURNS))
        self._servers[subject] = server
        if len(self._servers) > _MOST_SERVERS:
            del self._servers[next(iter(self._servers))]
        return server


def _next_turn(request: Request, server: _Server, settings: Values) -> _Turn:
    is_counted = {"request.prompt_tokens", "request.cached_tokens"} <= request.values.keys()
    turn = _Turn(request, (request.number("prompt_tokens") + request.number("cached_tokens")) * is_counted)
    turn = turn if request.client else _with_its_chats_client(turn, server.turns)
    request, (last, between) = turn.request, _last_of_its_chat(turn, server.turns)
    context = float(settings.get("config.slot_context", 0))
    if request.values.keys() & {"request.repeated_tokens", "request.repeat_time"}:
        turn = _as_traced(turn, between)
        return turn if turn.length or not last or turn.loss is CacheLoss.CHANGED else _by_sizes(turn, last, context)
    if not turn.length:
        return _by_sizes(turn, last, context) if last else turn
    if last is None:
        missed = request.number("missed_tokens")
        loss = CacheLoss.UNUSED if missed > _LOST * turn.length else None
        return _with(turn._replace(loss=loss), turn.length, missed, _matched(request) if loss else None)
    growth, cached = turn.length - last.length, request.number("cached_tokens")
    turn = turn._replace(step=last.step, holds=last.holds)
    if cached >= (1 - _LOST) * min(last.length, turn.length):
        turn = turn._replace(step=max(last.step, growth), holds=turn.holds if between else True)
        return _with(turn, growth, _repeated(turn, last), _matched(request))
    if _has_outgrown(turn, last, context, server.has_overflowed):
        # Nothing tells how much of it is new.
        repeated = max(0.0, min(last.length, turn.length - last.step) - cached)
        turn = turn._replace(loss=CacheLoss.CONTEXT)
        return _with(turn, growth, repeated, None if between else _matched(request), is_rough=True)
    if repeated := _repeated(turn, last):
        loss = _cause(turn, last, between, repeated, settings)
        turn = turn._replace(loss=loss, holds=turn.holds if between else False)
    return _with(turn, growth, repeated, _parted_at(turn, between))


def _parted_at(turn: _Turn, between: list[_Turn]) -> float | None:
    """After another request, what the server compared it with may have been that one."""
    matched = _matched(turn.request)
    is_its_own = not between or (turn.loss in (CacheLoss.CHANGED, CacheLoss.UNUSED) and matched > _FEW)
    return matched if matched and is_its_own and "request.recognised_tokens" in turn.request.values else None


def _with_its_chats_client(turn: _Turn, turns: Sequence[_Turn]) -> _Turn:
    """A quick request's program may be gone before it is looked up. But one that reuses all of a chat continues it."""
    request, cached = turn.request, turn.request.number("cached_tokens")
    ends = ((each.request, each.length, each.length + each.request.tokens("decode")) for each in reversed(turns))
    last = next((other for other, start, end in ends if _A_CHAT < start - _FEW <= cached <= end), None)
    if not (last and last.client and turn.length):
        return turn
    more: Values = {"request.client": last.client, "request.estimated": " ".join([*request.estimated, "client"])}
    return turn._replace(request=replace(request, values=request.values | more))


def _last_of_its_chat(turn: _Turn, turns: Sequence[_Turn]) -> tuple[_Turn | None, list[_Turn]]:
    """Its client's last request of like size, and all that the server has had since."""
    request, between = turn.request, list[_Turn]()
    for other in reversed(turns):
        is_alike = (
            other.length >= _LIKE_SIZE * turn.length
            if turn.length
            else other.request.number("size") >= _LIKE_SIZE * request.number("size")
        )
        if is_alike and other.request.client == request.client:
            return other, between[::-1]
        between.append(other)
    return None, []


def _matched(request: Request) -> float:
    return max(request.number("recognised_tokens"), request.number("cached_tokens"))


def _repeated(turn: _Turn, last: _Turn) -> float:
    """A prompt that is no shorter than its chat's last one is taken to hold that one's text."""
    request = turn.request
    is_told_apart = "request.recognised_tokens" in request.values and _matched(request) < _FEW
    is_unrelated = turn.length < last.length or (turn.length == last.length and is_told_apart)  # as in a benchmark
    return max(request.number("missed_tokens"), 0 if is_unrelated else last.length - request.number("cached_tokens"))


def _has_outgrown(turn: _Turn, last: _Turn, context: float, has_overflowed: bool) -> bool:
    """For a prompt that lost its cache: whether its chat has stopped growing at the end of the context."""
    if not context or turn.length < _HALF_FULL * context:
        return has_overflowed and not context
    if has_overflowed or (last.loss is CacheLoss.CONTEXT and (last.step or turn.length >= _FULL * context)):
        return True
    has_stopped = turn.length < last.length + last.request.tokens("decode") + _FEW
    if not last.step:  # nothing shows that these prompts are one chat, but that they all fill the context
        return has_stopped and min(turn.length, last.length) >= _FULL * context
    return last.length + last.step >= _FULL * context and (has_stopped or bool(last.holds))


def _cause(turn: _Turn, last: _Turn, between: list[_Turn], repeated: float, settings: Values) -> CacheLoss | None:
    request = turn.request
    if request.number("missed_tokens") > repeated / 2:
        return CacheLoss.UNUSED
    if between and last.holds is not False:
        if _unsaved_size(between):
            return CacheLoss.TOO_LARGE
        if last.holds or _was_pushed_out(turn, last, between, settings):
            return CacheLoss.DISPLACED
        if "config.slots" not in settings:
            return None
    return CacheLoss.CHANGED if "request.recognised_tokens" in request.values else None


def _unsaved_size(between: Sequence[_Turn]) -> float:
    return max((each.request.number("unsaved_size") for each in between), default=0.0)


def _was_pushed_out(turn: _Turn, last: _Turn, between: list[_Turn], settings: Values) -> bool:
    """The prompt cache in RAM takes a chat that loses over half of its slot, and keeps it until room is short."""
    dropped = [each.request.values.get("request.dropped_chat") for each in (*between, turn)]
    if "slot" in dropped or "cache" in dropped[1:]:
        return True
    matched, has_cache = _matched(turn.request), bool(settings.get("config.cache_ram"))
    took_its_slot = matched > _FEW and any(abs(_matched(each.request) - matched) < _FEW for each in between)
    if has_cache:
        return took_its_slot and matched > last.length / 2
    return took_its_slot or len(between) >= float(settings.get("config.slots", _MOST_TURNS))


def _by_sizes(turn: _Turn, last: _Turn, context: float) -> _Turn:
    """With no count of tokens, a front shows that it drops messages by passing on no more while its client sends more.

    A template that leaves out old reasoning does that too, but not in a full context alone, nor in each turn.
    """
    sent, passed = (turn.request.number(key) - last.request.number(key) for key in ("sent_size", "size"))
    if not (last.request.number("sent_size") and sent > _A_MESSAGE and context):
        return turn
    size, stalls = turn.request.number("size"), (last.stalls + 1) * (passed < min(_A_MESSAGE, sent / 2))
    is_full = size > _BYTES_A_TOKEN * context or (stalls > 2 and size > _NEARLY_FULL * context)
    return _with_loss(turn._replace(stalls=stalls), CacheLoss.CONTEXT if stalls and is_full else turn.loss)


def _as_traced(turn: _Turn, between: list[_Turn]) -> _Turn:
    """`trace` has compared the texts, but it sees neither other clients nor the log."""
    told = turn.request.values.get("request.cache_loss")
    loss = CacheLoss(str(told)) if told else None
    if loss in (CacheLoss.UNUSED, CacheLoss.DISPLACED) and between and not turn.request.number("missed_tokens"):
        loss = CacheLoss.TOO_LARGE if _unsaved_size(between) else CacheLoss.DISPLACED
    return _with_loss(turn, loss)


def _with_loss(turn: _Turn, loss: CacheLoss | None) -> _Turn:
    values = turn.request.values | known({"request.cache_loss": loss and loss.value})
    return turn._replace(request=replace(turn.request, values=values), loss=loss)


def _with(turn: _Turn, growth: float, repeated: float, matched: float | None, is_rough: bool = False) -> _Turn:
    request = turn.request
    values = request.values | known(
        {
            "request.prompt_growth": growth,
            "request.repeated_tokens": max(0.0, repeated),
            "request.matched_tokens": matched,
            "request.cache_loss": turn.loss and turn.loss.value,
            "request.estimated": " ".join([*request.estimated, "repeated_tokens"]) if is_rough else None,
        }
    )
    return turn._replace(request=replace(request, values=values))
