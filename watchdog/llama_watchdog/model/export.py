"""Reports as the JSON that commands print, and a status read back from it. Numbers are in base units."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any

from llama_watchdog.model.account import Account, account_of, estimated_parts
from llama_watchdog.model.catalogue import EXPORTED
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import (
    Answer,
    BlindSpotReport,
    Check,
    DaemonHealth,
    Delivery,
    FindingReport,
    GpuReport,
    Report,
    ServerReport,
    SpeedReport,
    Status,
)
from llama_watchdog.model.sources import sources_of, sources_text
from llama_watchdog.model.subjects import Severity, Side, Values, name_of, subject_of
from llama_watchdog.model.tuning import Rates, Trial, Tuning, Workload
from llama_watchdog.model.units import Value

# An object on its way out of the program. No layer hands one to another.
Json = dict[str, Any]

SERVER_GROUPS = ("model", "config", "fit")
_LEFT_OUT_IF_UNKNOWN = ("since", "seen_now", "measured", "lines")


@cache
def _keys(prefix: str) -> list[tuple[str, str]]:
    return [(name.partition(".")[2], name) for name in EXPORTED if name.startswith(f"{prefix}.")]


def export(prefix: str, values: Values) -> dict[str, Value | None]:
    """Every signal under a prefix such as `gpu`, keyed without it, with None for unknown."""
    return {
        key: int(value) if type(value := values.get(name)) is float and value.is_integer() else value
        for key, name in _keys(prefix)
    }


def request_figures(request: Request) -> Json:
    account = account_of(request)
    figures = export("request", request.values) | {
        "estimated": request.estimated,
        "sources": sources_of(request) or None,
    }
    parts = {"account": account._asdict(), "estimated_parts": estimated_parts(request, account)}
    return {"id": request.id} | figures | parts


def flat_request(data: Json) -> Json:
    """A request's JSON, with its list and its object as the texts of their signals."""
    sources = sources_text(data.get("sources") or {})
    return data | {"estimated": " ".join(data["estimated"]) or None, "sources": sources or None}


def request_json(request: Request) -> Json:
    """For a list of several servers' requests."""
    identity = {"time": request.time, "server": name_of(request.subject), "model": request.model}
    return identity | request_figures(request)


def to_json(item: object) -> Any:
    """A part of a report, or a list of parts. A report's requests are left out, since they can be very many."""
    match item:
        case str() | float() | None:  # most of what is in a report
            return item
        case list():
            return [to_json(each) for each in item]
        case Account() | Rates() | Workload():
            return item._asdict()
        case Trial():
            return _fields(item, "rates") | (item.rates._asdict() if item.rates else dict.fromkeys(Rates._fields))
        case Tuning(before=None):
            return _fields(item) | {"before": dict.fromkeys(Rates._fields)}
        case Status():
            return to_json(item.report) | {"delivery": to_json(item.delivery), "daemon": to_json(item.daemon)}
        case Report():
            return _fields(item, "requests") | {"host": export("host", item.host)}
        case ServerReport(values=values, last_request=last):
            groups = {group: export(group, values) for group in SERVER_GROUPS}
            request = last and request_figures(last) | {"time": last.time, "model": last.model}
            more = {"command": item.command, "last_request": request, "speed": to_json(item.speed)}
            return export("server", values) | groups | more
        case GpuReport():
            return {"id": item.id, "age": item.age} | export("gpu", item.values)
        case FindingReport():
            return _fields(item, *(key for key in _LEFT_OUT_IF_UNKNOWN if getattr(item, key) is None))
    return _fields(item) if dataclasses.is_dataclass(item) else item


def _fields(item: object, *left_out: str) -> Json:
    return {key: to_json(value) for key, value in vars(item).items() if key not in left_out}


def status_from_json(data: Json) -> Status:
    report = Report(
        time=data["time"],
        answer=Answer(**data["answer"]),
        findings=[FindingReport(**each | {"severity": Severity(each["severity"])}) for each in data["findings"]],
        checks=[Check(**each) for each in data["checks"]],
        servers=[_server(each) for each in data["servers"]],
        gpus=[GpuReport(each["id"], _values("gpu", each), each["age"]) for each in data["gpus"]],
        host=_values("host", data["host"]),
        blind_spots=[BlindSpotReport(**each) for each in data["blind_spots"]],
    )
    return Status(report, [Delivery(**each) for each in data["delivery"]], DaemonHealth(**data["daemon"]))


def _values(prefix: str, data: Mapping[str, Any]) -> Values:
    return {name: data[key] for key, name in _keys(prefix) if data.get(key) is not None}


def _server(data: Json) -> ServerReport:
    values, last = _values("server", data), data["last_request"]
    for group in SERVER_GROUPS:
        values |= _values(group, data[group])
    subject = subject_of(Side.SERVER, data["name"])
    request = last and Request(subject, _values("request", flat_request(last)), last["time"], last.get("model"))
    speed = data["speed"]
    return ServerReport(data["name"], values, data["command"], request, speed and SpeedReport(**speed))
