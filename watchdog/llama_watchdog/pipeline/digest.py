"""A period in figures: requests, speeds, and the time lost by cause."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Severity, Side
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import plural, printable
from llama_watchdog.store.alerts import AlertRecord, load_alert_records
from llama_watchdog.store.history import load_requests

_USUAL = {"prefill": "prefill_baseline", "decode": "decode_before"}
_FIGURES = ("prompt_tokens", "generated_tokens", "prefill_rate", "decode_rate")
_CACHE_RULE = "prompt-cache-miss"
_LEAD_UP = 3600.0  # the misses that raised that alert came before it, and its evidence counts this far back


@dataclass(frozen=True)
class ModelWork:
    model: str
    requests: int
    prompt_tokens: int
    generated_tokens: int
    prefill_rate: float | None
    decode_rate: float | None
    estimated: list[str]  # the keys above that rest on an estimate


@dataclass(frozen=True)
class Cause:
    rule: str
    alerts: int
    time_lost: float | None


@dataclass(frozen=True)
class Digest:
    models: list[ModelWork]
    causes: list[Cause]  # the costliest first


def build_digest(connection: sqlite3.Connection, since: float, until: float) -> Digest:
    alerts = [
        alert
        for alert in load_alert_records(connection, since)
        if alert.finding.severity != Severity.INFO and not alert.explained_by and alert.since < until
    ]
    by_model: dict[str, list[Request]] = defaultdict(list)
    lost: dict[str, float] = defaultdict(float)
    for request in load_requests(connection, since, until):
        by_model[request.model or "an unnamed model"].append(request)
        for rule, seconds in _losses(request, alerts):
            lost[rule] += seconds
    causes = [
        Cause(rule, count, lost.get(rule)) for rule, count in Counter(each.finding.rule for each in alerts).items()
    ]
    models = [_work(name, requests) for name, requests in by_model.items()]
    return Digest(models, sorted(causes, key=lambda cause: -(cause.time_lost or 0)))


def _work(model: str, requests: list[Request]) -> ModelWork:
    def typical(phase: str) -> float | None:
        rates = [rate for request in requests if (rate := request.rate(phase))]
        return median(rates) if rates else None

    read, written = (round(sum(request.tokens(phase) for request in requests)) for phase in _USUAL)
    estimates = {key for request in requests for key in request.estimated}
    estimated = [key for key in _FIGURES if key in estimates]
    return ModelWork(model, len(requests), read, written, typical("prefill"), typical("decode"), estimated)


def _losses(request: Request, alerts: Sequence[AlertRecord]) -> Iterator[tuple[str, float]]:
    """What it took beyond the usual goes to the earliest alert that stood over its server then."""
    standing = [alert.finding.rule for alert in alerts if _stood_over(alert, request)]
    if _CACHE_RULE in standing and request.repeat_time is not None:
        yield _CACHE_RULE, request.repeat_time
    cause = next((rule for rule in standing if rule != _CACHE_RULE), None)
    for phase, usual in _USUAL.items():
        if cause and (rate := request.rate(phase)) and (usual_rate := request.number(usual)):
            yield cause, max(0.0, request.tokens(phase) * (1 / rate - 1 / usual_rate))


def _stood_over(alert: AlertRecord, request: Request) -> bool:
    finding = alert.finding
    began = alert.since - (_LEAD_UP if finding.rule == _CACHE_RULE else 0.0)
    is_shared = finding.server is None and not finding.subject.startswith(Side.SERVER)
    return began <= request.time <= (alert.ended or request.time) and (is_shared or finding.server == request.subject)


def _work_line(work: ModelWork) -> str:
    about = {key: "about " * (key in work.estimated) for key in _FIGURES}
    speeds = {"prefill": work.prefill_rate, "decode": work.decode_rate}
    rates = [f"{key} {about[f'{key}_rate']}{format_value(rate, TOKEN_RATE)}" for key, rate in speeds.items() if rate]
    counts = [plural(work.requests, "request")]
    if work.generated_tokens:
        counts.append(f"{about['generated_tokens']}{plural(work.generated_tokens, 'token')} generated")
    return f"{printable(work.model)}: {', '.join(counts)}{'; typically ' if rates else ''}{', '.join(rates)}."


def digest_lines(digest: Digest) -> list[str]:
    lines = list(map(_work_line, digest.models))
    for cause in digest.causes:
        lost = cause.time_lost
        cost = "its cost was not measured" if lost is None else f"it cost {format_value(lost, SECONDS)}"
        lines.append(f"{cause.rule}: {plural(cause.alerts, 'alert')}; {cost}.")
    return lines + ([] if digest.causes or not lines else ["There were no alerts."])
