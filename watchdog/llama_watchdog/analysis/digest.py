"""A period in figures: requests, speeds, and the time lost by cause."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from llama_watchdog.signals.samples import HOST, TOKENS_OF, Request, Side
from llama_watchdog.signals.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.signals.wording import plural, printable
from llama_watchdog.store.alerts import load_alert_records
from llama_watchdog.store.history import load_requests

Data = dict[str, Any]

_USUAL = {"prefill": "prefill_baseline", "decode": "decode_before"}
_CACHE_RULE = "prompt-cache-miss"


def build_digest(connection: sqlite3.Connection, since: float, until: float) -> Data:
    alerts = [
        alert
        for alert in load_alert_records(connection, since)
        if alert["severity"] != "info" and not alert["explained_by"] and alert["since"] < until
    ]
    by_model: dict[str, list[Request]] = defaultdict(list)
    lost: dict[str, float] = defaultdict(float)
    for request in load_requests(connection, since, until):
        by_model[request.model or "an unnamed model"].append(request)
        for rule, seconds in _losses(request, alerts):
            lost[rule] += seconds
    causes = [
        {"rule": rule, "alerts": sum(alert["rule"] == rule for alert in alerts), "time_lost": lost.get(rule)}
        for rule in dict.fromkeys(alert["rule"] for alert in alerts)
    ]
    return {
        "from": since,
        "to": until,
        "models": [_model(name, requests) for name, requests in by_model.items()],
        "causes": sorted(causes, key=lambda cause: -(cause["time_lost"] or 0)),
    }


def _model(name: str, requests: list[Request]) -> Data:
    data: Data = {"model": name, "requests": len(requests)}
    for phase, tokens in TOKENS_OF.items():
        rates = [rate for each in requests if (rate := each.rate(phase))]
        data[tokens.removeprefix("request.")] = round(sum(each.tokens(phase) for each in requests))
        data[f"{phase}_rate"] = median(rates) if rates else None
    return data


def _losses(request: Request, alerts: list[Data]) -> Iterator[tuple[str, float]]:
    """What it took beyond the usual goes to the earliest alert that stood over its server then."""
    standing = [alert["rule"] for alert in alerts if _stood_over(alert, request)]
    if _CACHE_RULE in standing and (prefill_rate := request.number("prefill_rate")):
        yield _CACHE_RULE, request.number("repeated_tokens") / prefill_rate
    cause = next((rule for rule in standing if rule != _CACHE_RULE), None)
    for phase, usual in _USUAL.items():
        if cause and (rate := request.rate(phase)) and (usual_rate := request.number(usual)):
            yield cause, max(0.0, request.tokens(phase) * (1 / rate - 1 / usual_rate))


def _stood_over(alert: Data, request: Request) -> bool:
    is_shared = alert["subject"] == HOST or alert["subject"].startswith(Side.GPU)
    is_then = alert["since"] <= request.time <= (alert["ended"] or request.time)
    return bool(is_then and (alert["server"] == request.subject or (is_shared and alert["server"] is None)))


def digest_lines(digest: Data) -> list[str]:
    lines = []
    for model in digest["models"]:
        rates = [f"{phase} {format_value(rate, TOKEN_RATE)}" for phase in TOKENS_OF if (rate := model[f"{phase}_rate"])]
        work = f"{plural(model['requests'], 'request')}, {plural(model['generated_tokens'], 'token')} generated"
        lines.append(f"{printable(model['model'])}: {work}{'; typically ' if rates else ''}{', '.join(rates)}.")
    for cause in digest["causes"]:
        lost = cause["time_lost"]
        cost = "its cost was not measured" if lost is None else f"it cost {format_value(lost, SECONDS)}"
        lines.append(f"{cause['rule']}: {plural(cause['alerts'], 'alert')}; {cost}.")
    return lines + ([] if digest["causes"] or not lines else ["There were no alerts."])
