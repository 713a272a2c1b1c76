"""What the page asks for apart from its range's curves: a page of requests, one request's `why`, and `compare`."""

import math
import time

from starlette.datastructures import QueryParams

from llama_watchdog.model.export import Json, request_figures, to_json
from llama_watchdog.model.report import causes
from llama_watchdog.model.wording import unknown_name
from llama_watchdog.pipeline.comparison import compare_stored, step_json
from llama_watchdog.pipeline.why import explain_request
from llama_watchdog.pipeline.why_wording import circumstances, headline
from llama_watchdog.store.charges import load_causes
from llama_watchdog.store.history import load_chosen, load_request
from llama_watchdog.store.lookup import Period, count_requests, page_of_ids
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.tunings import load_tunings
from llama_watchdog.web.overview import alert_json
from llama_watchdog.web.requests import listed
from llama_watchdog.web.span import BadParameterError, Span, check_names, counted

_PAGE = 20
_ORDERS = ("time", "duration")
_OF_A_TUNING = ("time", "model", "verdict", "flags", "before", "after", "speedup")


class NotStoredError(Exception):
    """Its text is for the user."""


def _period(query: QueryParams, *others: str) -> Period:
    span = Span.parse(query, time.time(), "hide", *others)
    return Period(span.since, span.until, query.getlist("hide"))


def requests_page(reader: StateReader, query: QueryParams) -> Json:
    """A page beyond the last gives the last."""
    period, page = _period(query, "sort", "page"), counted(query, "page", "1")
    if (order := query.get("sort", "time")) not in _ORDERS:
        raise BadParameterError(unknown_name("sort", order, _ORDERS))
    with reader.connection() as connection:
        total = count_requests(connection, period)
        page = min(page, pages := max(1, math.ceil(total / _PAGE)))
        ids = page_of_ids(connection, period, order == "duration", (page - 1) * _PAGE, _PAGE)
        rows = [
            listed(request) | {"cause": load_causes(connection, request.time, request.time).get(request.id)}
            for request in load_chosen(connection, ids)
        ]
    return {"total": total, "page": page, "pages": pages, "requests": rows}


def why_of(reader: StateReader, query: QueryParams) -> Json:
    check_names(query, "id")
    id_, status = counted(query, "id"), reader.status_if_running(patience=0)
    with reader.connection() as connection:
        if (request := load_request(connection, id_)) is None:
            raise NotStoredError(f"Request {id_} is not stored. Requests are kept for 90 days.")
        why = explain_request(connection, request, status.report if status else None)
    return {
        "request": (figures := request_figures(request)),
        "headline": headline(why),
        "account": to_json(why.account),
        "is_estimate": bool(figures["estimated_parts"]),
        "circumstances": circumstances(why),
        "findings": [alert_json(cause, why.findings) for cause in causes(why.findings)],
    }


def comparison_of(reader: StateReader, query: QueryParams) -> Json:
    period = _period(query)
    with reader.connection() as connection:
        models, tunings = compare_stored(connection, period, only_changed=True), load_tunings(connection, period.since)
    return {
        "models": [{"model": name, "variants": list(map(step_json, steps))} for name, steps in models.items()],
        "tunings": [{key: each[key] for key in _OF_A_TUNING} for each in tunings if each["time"] <= period.until],
    }
