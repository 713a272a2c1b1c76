"""A request that `trace` relays is made once, whenever its two accounts arrive."""

import pytest

from llama_watchdog.model.evidence import Evidence, LogRecord, Relayed
from llama_watchdog.model.observation import Observation
from llama_watchdog.requests.joiner import Joiner

SERVER, URL = "server:a", "http://127.0.0.1:8080"


def relayed(url=URL, end=100.0, tokens=50.0):
    values = {"kind": "completion", "outcome": "finished", "client": "opencode", "generated_tokens": tokens}
    return Relayed(url, "box" not in url, "m", end - 5, end, {f"request.{key}": value for key, value in values.items()})


def record(end=100.0):
    values = {"request.kind": "completion", "request.outcome": "finished", "request.generated_tokens": 50.0}
    return LogRecord(values | {"request.depth": 900.0}, end, end, end)


def requests(records, from_trace):
    """Each by the tick that it arrives at."""
    joiner, made = Joiner(), []
    for tick in range(101, 140):
        evidence = Evidence(SERVER, 1.0, records=records.get(tick, []), log_read_at=tick)
        values = {SERVER: {"server.url": URL, "server.local": True, "server.started": 1.0}}
        seen = Observation(values, evidence=[evidence], relayed=from_trace.get(tick, []), time=1e9 + tick, clock=tick)
        joined = joiner.joined(seen)
        made += [*joined.points, *(each.point for each in joined.past)]
    return [(each.subject, each.values.get("request.client"), each.values.get("request.depth")) for each in made]


@pytest.mark.parametrize(
    ("logged_at", "relayed_at", "made"),
    [
        (101, 101, ("opencode", 900)),
        (104, 101, ("opencode", 900)),
        (101, 103, (None, 900)),
        (120, 101, ("opencode", None)),
    ],
)
@pytest.mark.parametrize("url", [URL, "http://localhost:8080"])
def test_once_whichever_comes_first(logged_at, relayed_at, made, url):
    assert requests({logged_at: [record()]}, {relayed_at: [relayed(url)]}) == [(SERVER, *made)]


def test_a_launcher_whose_port_is_not_watched_has_its_childs_request():
    assert requests({101: [record()]}, {101: [relayed("http://127.0.0.1:1234")]}) == [(SERVER, "opencode", 900)]


@pytest.mark.parametrize(
    ("other", "subject"),
    [(relayed(end=98.0), SERVER), (relayed(tokens=400.0), SERVER), (relayed("http://box:5001"), "server:box:5001")],
)
def test_another_request_stays_another(other, subject):
    assert requests({101: [record()]}, {101: [other]}) == [(SERVER, None, 900), (subject, "opencode", None)]
