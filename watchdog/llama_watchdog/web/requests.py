"""Stored requests: over time, against depth, and as a list."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llama_watchdog.derive.baseline import Setup, usual_speeds, why_unlearned
from llama_watchdog.engine.blame import Claim
from llama_watchdog.model.account import Account
from llama_watchdog.model.export import Json, request_figures
from llama_watchdog.model.phrases import oddities
from llama_watchdog.model.points import FOR_PLOTS, Request
from llama_watchdog.pipeline.comparison import UNRECORDED, changes_between
from llama_watchdog.store.baselines import load_samples, load_setups
from llama_watchdog.store.curves import Grid
from llama_watchdog.store.history import Series, load_latest
from llama_watchdog.web.span import Span

_MOST_LISTED, _MOST_PLOTTED, _MOST_BASELINES = 20, 500, 3
_ID_BITS = 32
_CURVES = {
    "request.depth": "max(depth)",
    **{
        f"request.{phase}_{key}": f"avg({phase}_{key})"
        for phase in ("decode", "prefill")
        for key in ("rate", "baseline")
    },
}
_PARTS = {part: f"sum({part})" for part in Account._fields}
# SQL has no "id of the greatest", so the id rides in the low bits of the duration.
_LONGEST = {"id": f"max(CAST(took * 100 AS INTEGER) << {_ID_BITS} | request) & {2**_ID_BITS - 1}"}

Steps = dict[Series, list[float | None]]


class RequestSteps(NamedTuple):
    """For each server and step."""

    curves: Steps  # the mean rates and baselines, and the greatest depth
    account: Steps
    longest: Steps  # the id of the request that took longest


def request_steps(connection: sqlite3.Connection, grid: Grid) -> RequestSteps:
    steps = RequestSteps({}, {}, {})
    columns = [
        (into, *each) for into, sums in zip(steps, (_CURVES, _PARTS, _LONGEST), strict=True) for each in sums.items()
    ]
    rows = connection.execute(
        f"SELECT CAST((time - ?1) / ?2 AS INTEGER), subject, {', '.join(sum_ for *_, sum_ in columns)}"
        " FROM request_figures WHERE time >= ?1 AND time < ?3 GROUP BY 1, 2",
        (grid.start, grid.step, grid.end),
    )
    for index, subject, *values in rows:
        for (into, name, _), value in zip(columns, values, strict=True):
            if value is not None:
                into.setdefault((subject, name), [None] * grid.count)[index] = value
    return steps


def listed(request: Request) -> Json:
    identity = {"time": request.time, "subject": request.subject, "model": request.model, "label": _label(request)}
    return identity | request_figures(request) | {"oddities": oddities(request)}


def _label(request: Request) -> str:
    """What its server was called then, which need not be what it is called now."""
    return str(request.values.get("request.server_label") or request.model_or_server)


def recent_requests(connection: sqlite3.Connection, span: Span) -> list[Json]:
    return list(map(listed, load_latest(connection, span.since, span.until, _MOST_LISTED)))


def speeds_by_depth(connection: sqlite3.Connection, span: Span, tainting: Sequence[Claim]) -> list[Json]:
    """For each model, the last used first: the speeds of its latest requests, and its baselines."""
    by_model: dict[str, list[Request]] = defaultdict(list)
    for request in load_latest(connection, span.since, span.until, _MOST_PLOTTED):
        by_model[request.model_or_server].append(request)
    setups = load_setups(connection)[::-1]
    return [
        _model(model, requests, _baselines(connection, model, setups), tainting) for model, requests in by_model.items()
    ]


def _model(model: str, requests: list[Request], baselines: list[Json], tainting: Sequence[Claim]) -> Json:
    """`requests` has the last one first. A request is earlier if its own server has since been changed."""
    present = {each.subject: each.variant for each in reversed(requests)}
    earlier = [each for each in requests if each.variant != present[each.subject]]
    pair = (earlier[0].variant, present[earlier[0].subject]) if earlier else (None, None)
    return {
        "model": model,
        "speeds": [point for each in requests for point in _speeds(each, each.variant != present[each.subject])],
        "baselines": baselines,
        "changes": changes_between(pair[0] or UNRECORDED, pair[1] or UNRECORDED),
        "unlearned": None if baselines else _why_unlearned(requests, tainting),
    }


def _why_unlearned(requests: list[Request], tainting: Sequence[Claim]) -> str:
    for claim in reversed(tainting):
        if 2 * sum(map(claim.covers, requests)) >= len(requests):
            return f"It learns nothing while {claim.finding.rule} stands, since such speeds are not the usual ones."
    return why_unlearned(requests)


def _speeds(request: Request, is_earlier: bool) -> Iterator[Json]:
    comparable = {speed.phase for speed in request.comparable_speeds()}
    for phase, depth, rate, _ in request.speeds(FOR_PLOTS):
        point = {"phase": phase, "depth": round(depth), "rate": round(rate, 3), "comparable": phase in comparable}
        more = {
            "id": request.id,
            "label": _label(request),
            "estimated": [
                key for key, its in (("depth", "depth"), ("rate", f"{phase}_rate")) if its in request.estimated
            ],
            "is_earlier": is_earlier,
            "expected": request.number(f"expected_{phase}_rate") or None,
        }
        yield {"time": request.time, "subject": request.subject} | point | more


def _baselines(connection: sqlite3.Connection, model: str, setups: list[tuple[Setup, float]]) -> list[Json]:
    """The model's newest baselines, under earlier settings too, which shows what a change has done."""
    found: list[Json] = []
    for setup, since in setups:
        if setup.model == model and len(found) < _MOST_BASELINES:
            speeds = [vars(speed) for speed in usual_speeds(load_samples(connection, setup)) if speed.rate is not None]
            found += [{"device": setup.device, "since": since, "speeds": speeds}] if speeds else []
    return found
