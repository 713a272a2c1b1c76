"""What only the whole trace shows of each request: whether it was a side request, and the time in the client."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llama_watchdog.model.account import account_of
from llama_watchdog.model.evidence import Relayed
from llama_watchdog.model.marks import ABOUT, is_estimate
from llama_watchdog.model.points import CacheLoss, Request
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.trace.changes import Change
from llama_watchdog.trace.reader import Layout, Traced
from llama_watchdog.trace.run import Trace
from llama_watchdog.trace.tokens import Sizes

PART_NAMES = {"system": "system prompt", "tools": "list of tools", "history": "history"}
PART_KEYS = ("system_tokens", "tool_tokens", "history_tokens", "newest_tokens")
_NEARLY_FULL, _SURELY_FULL = 0.85, 1.2  # of the context, by a guess at a prompt's tokens


@dataclass(frozen=True)
class Company:
    is_side: bool
    client_time: float | None
    waited_behind: list[int]  # the ids of side requests


@dataclass(frozen=True)
class Row:
    request: Request  # its id is its place in the trace
    parts: Sizes | None  # in tokens
    seconds: Sizes | None  # that went into reading each part
    change: Change | None
    company: Company


def companies(trace: Trace) -> list[Company]:
    sides = _side_requests(trace.requests)
    return [
        Company(id_ in sides, idle, _waited_behind(each.relayed, sides))
        for id_, (each, idle) in enumerate(zip(trace.requests, _client_times(trace), strict=True), 1)
    ]


def _side_requests(requests: Sequence[Traced]) -> dict[int, Relayed]:
    """By id. They have other instructions than any chat that goes on."""
    layouts = {id_: each.layout for id_, each in enumerate(requests, 1) if each.layout}
    main = {each.family for each in layouts.values() if each.has_grown}
    if not main:  # single requests are side requests only beside a much larger one, each with its own instructions
        layouts = {id_: each for id_, each in layouts.items() if each.sizes.system}
        largest = max((sum(each.sizes) for each in layouts.values()), default=0)
        main = {each.family for each in layouts.values() if sum(each.sizes) >= largest / 2}
    return {id_: requests[id_ - 1].relayed for id_, each in layouts.items() if each.family not in main}


def _waited_behind(own: Relayed, sides: dict[int, Relayed]) -> list[int]:
    wait = float(own.values.get("request.queue_time", 0))
    others = sides.items() if wait else ()
    return [id_ for id_, each in others if each is not own and each.start < own.start + wait and each.end > own.start]


def _client_times(trace: Trace) -> list[float | None]:
    """None for the first request of a client whose start is unknown, and 0 while another of its requests runs."""
    times, free_at = list[float | None](), trace.client_start if trace.count == len(trace.requests) else None
    for each in (traced.relayed for traced in trace.requests):
        times.append(None if free_at is None else max(0.0, each.start - free_at))
        free_at = max(free_at or 0, each.end)
    return times


def for_the_rules(traced: Traced, company: Company, server: Values) -> Relayed:
    """With the signals that only `trace` has."""
    values, layout = traced.relayed.values, traced.layout
    signals = {
        "side": company.is_side,
        "behind_side": bool(company.waited_behind) and not company.is_side,
        "client_time": company.client_time,
        "first": traced.may_have_loaded,
    }
    more = signals | (_of_a_layout(layout, values, server) if layout else {})
    return replace(traced.relayed, values=values | known({f"request.{key}": each for key, each in more.items()}))


def _of_a_layout(layout: Layout, request: Values, server: Values) -> Values:
    counts: Values = dict(zip(PART_KEYS, map(round, layout.sizes), strict=True)) if layout.is_counted else {}
    counts |= {"left_out_tokens": round(layout.left_out)} if layout.left_out else {}
    signals = counts | {
        "follows_tool": layout.follows_a_tool,
        "cache_off": layout.turns_cache_off,
        "after_unload": layout.was_unloaded,
    }
    signals["estimated"] = " ".join([*str(request.get("request.estimated", "")).split(), *counts])
    if change := layout.change:
        signals |= {"change_part": PART_NAMES[change.part], "change_kind": change.kind, "change_place": place(request)}
    # With no count from the server, only this shows that it has dropped messages.
    loss, context = request.get("request.cache_loss"), float(server.get("config.slot_context", 0))
    is_full = 0 < (_NEARLY_FULL if loss else _SURELY_FULL) * context < sum(layout.sizes)
    if is_full and not layout.is_counted and loss != CacheLoss.CHANGED:
        signals["cache_loss"] = CacheLoss.CONTEXT.value
    return signals


def place(request: Values) -> str:
    matched, mark = request.get("request.matched_tokens"), ABOUT * is_estimate("request.matched_tokens", request)
    return "" if matched is None else f"at {mark}token {float(matched):,.0f}"


def row_of(request: Request, layout: Layout | None, company: Company) -> Row:
    if layout is None:
        return Row(request, None, None, None, company)
    parts = Sizes(*map(round, layout.sizes)) if layout.is_counted else None
    return Row(request, parts, _seconds(request, layout), layout.change, company)


def _seconds(request: Request, layout: Layout) -> Sizes | None:
    """What was read lies at the prompt's end, and shares the time by its tokens."""
    account = account_of(request)
    if account.prefill is None:
        return None
    is_cut_unseen = request.values.get("request.cache_loss") == CacheLoss.CONTEXT and not layout.is_counted
    left, shares = max(1.0, layout.sizes.of_part("history") if is_cut_unseen else layout.read), list[float]()
    for size in reversed(layout.sizes):
        shares.insert(0, min(size, left))
        left -= shares[0]
    return Sizes(*shares).scaled((account.prefill + (account.repeated or 0)) / max(1e-9, sum(shares)))
