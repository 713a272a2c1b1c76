"""What is said after a restart, from frames."""

import pytest

from llama_watchdog.engine.alerts.alert import Alert
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Severity
from llama_watchdog.notify.confirmation import Confirmations
from tests.support.reports import finding

RULES = load_rules()


class Story:
    def __init__(self):
        self.confirmations = Confirmations()
        self.confirmations.set_rules(RULES)

    def serve(self, start, *requests, threads=1, estimated="", model="a"):
        server = {"server.started": start, "server.state": "idle", "config.threads": threads, "model.name": model}
        values = [{"request.decode_rate": rate, "request.depth": depth} for rate, depth in requests]
        more = {"request.generated_tokens": 100, "request.estimated": estimated}
        points = [Request("server:a", each | more) for each in values]
        self.confirmations.restarts.take(Frame(start, 1, {"server:a": server}, points))
        return self.confirmations.take_verdicts(start)

    def resolve(self, rule="too-many-threads", **promise):
        alert = Alert(Finding(rule, Severity.WARNING, "server:a", "", [], [], {}, "server:a"), 5)
        return self.confirmations.begin(alert, finding(rule, **promise))


@pytest.fixture
def story():
    story = Story()
    story.serve(1, (30, 400), (11, 8000), (12, 8200), threads=16)
    return story


def test_speeds_are_compared_at_like_depth(story):
    story.serve(10, threads=8)
    assert story.resolve().changes() == "With the restart, -t went from 16 to 8."
    story.resolve("kv-cache-type")
    assert story.serve(10, (60, 3000), threads=8) == []
    (verdict,) = story.serve(10, (45, 7900), threads=8)
    assert verdict.title() == "Fixed: decode on a went from 11.5 tok/s to 45 tok/s"
    assert story.serve(10, (45, 7900), threads=8) == []


def test_the_promised_gain_stands_beside_the_real_one(story):
    story.serve(10, threads=8)
    story.resolve(speedup=3.5, speedup_of="decode")
    (verdict,) = story.serve(10, (45, 7900), threads=8)
    assert verdict.lines()[-1] == "That is 3.9 times as fast; 3.5 was promised."


def test_the_side_that_is_an_estimate_says_so(story):
    story.serve(10, threads=8)
    story.resolve(speedup=3.5, speedup_of="decode")
    (verdict,) = story.serve(10, (45, 7900), threads=8, estimated="decode_rate")
    assert verdict.title() == "Fixed: decode on a went from 11.5 tok/s to about 45 tok/s"
    assert verdict.lines()[-1] == "That is about 3.9 times as fast; 3.5 was promised."


def test_it_says_that_it_did_not_help_but_not_from_one_request(story):
    story.serve(10)
    story.resolve()
    assert story.serve(10, (9, 300), (31, 300)) == []
    (verdict,) = story.serve(10, (30, 300))
    assert verdict.title() == "The restart did not help: a is no faster"


def test_nothing_is_claimed_without_a_restart_or_after_another(story):
    assert story.resolve() is None
    story.serve(10)
    assert story.resolve("requests-queued").phases == ()
    story.resolve()
    assert story.serve(20, (90, 400), threads=2) == []


def test_a_restart_that_made_it_slower_is_to_be_undone(story):
    story.serve(10, threads=8)
    story.resolve()
    (verdict,) = story.serve(10, *[(18, 400)] * 3, threads=8)
    assert (verdict.title(), verdict.undo) == ("Slower: decode on a went from 30 tok/s to 18 tok/s", {"threads": "16"})


def test_another_model_is_no_fix(story):
    story.serve(10, threads=16, model="small")
    assert story.resolve().changes() == "With the restart, the model went from a to small."
    assert story.serve(10, *[(90, 400)] * 3, threads=16, model="small") == []


def test_an_alert_that_is_back_gets_no_verdict(story):
    story.serve(10, threads=8)
    story.confirmations.forget([story.resolve().alert])
    assert story.serve(10, *[(90, 400)] * 3, threads=8) == []


@pytest.mark.parametrize(
    ("loads", "is_credited"), [({4: 4, 6: 4}, False), ({5: 4}, False), ({6: 4}, True), ({3: 2, 6: 4}, True)]
)
def test_a_restart_is_not_credited_with_an_alert_that_began_while_it_loaded(story, loads, is_credited):
    for time, started in [*loads.items(), (10, 4)]:
        server = {"server.started": started, "server.state": "loading" if time in loads else "idle"}
        story.confirmations.restarts.take(Frame(time, 1, {"server:a": server}))
    assert (story.resolve() is not None) == is_credited
