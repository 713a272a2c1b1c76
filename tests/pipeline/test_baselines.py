"""Baselines, from frames through a real database."""

import itertools
import json
import random
from contextlib import closing

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import Frame, Observation
from llama_watchdog.model.points import Request
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.store.database import Database
from tests.support.daemon import watchdogctl

SERVER = {"model.name": "m", "model.size": 8e9, "server.setup": "s", "server.local": True, "server.build": "b1"}
SERVER |= {"config.ubatch": 512}
REQUEST = {"request.alone": True, "request.prompt_tokens": 50, "request.generated_tokens": 200}


@pytest.fixture
def reply(tmp_path):
    """Passes one request by the daemon's two steps, each time as after a restart. Returns its signals."""

    def run(rate, depth=1000, faulty=(), server=None, request=None, name="server:a"):
        point = Request(name, REQUEST | {"request.decode_rate": rate, "request.depth": depth} | (request or {}))
        frame = Frame(0, 2, {name: SERVER | (server or {}), "gpu:0": {"gpu.name": "Card"}}, [point])
        with closing(Database(tmp_path)) as database:
            experience = Experience(database, learns=True)
            experience.learn(frame, experience.add_baselines(frame, {}, []), faulty, {})
        return point.values

    return run


def usual(values):
    return values.get("request.decode_baseline")


def test_a_handful_is_enough_and_an_outlier_does_not_move_it(reply):
    assert [usual(reply(rate)) for rate in (40, 4, 41, 39, 40, 20)] == [None] * 5 + [40]


def test_a_slow_drift_does_not_become_the_norm_and_a_gain_does(reply):
    for step in range(150):
        drifted = reply(40 - step / 8)
    assert usual(drifted) > 39
    assert [usual(reply(60)) for _ in range(12)][-1] == 60


def test_the_lucky_replies_of_a_noisy_machine_do_not_become_the_norm(reply):
    noise = random.Random(2)
    assert [usual(reply(40 * noise.uniform(0.75, 1.3))) for _ in range(300)][-1] < 45


def test_a_growing_chat_stays_near_its_baseline(reply):
    noise = random.Random(1)
    replies = [reply(noise.uniform(0.97, 1.03) / (0.01 + depth / 1e6), depth) for depth in range(500, 100_000, 700)]
    shares = [values["request.decode_rate"] / usual(values) for values in replies if usual(values)]
    assert len(shares) > 100
    assert min(shares) > 0.85


@pytest.mark.parametrize("halved_at", [300, 1000, 10_000])
def test_short_chats_of_mixed_depth_stay_near_their_baselines(reply, halved_at):
    """On a CPU, a small model can lose half its speed within a few hundred tokens."""
    noise = random.Random(3)
    depths = [150] * 10 + [noise.randrange(150, 750) for _ in range(150)]
    replies = [reply(16 / (1 + depth / halved_at), depth) for depth in depths]
    shares = [values["request.decode_rate"] / usual(values) for values in replies if usual(values)]
    assert len(shares) > 120
    assert 0.7 < min(shares) < max(shares) < 1.4


@pytest.mark.parametrize(
    "case",
    [
        {"faulty": ["gpu:0"]},
        {"faulty": ["host"]},
        {"request": {"request.alone": False}},
        {"request": {"request.first": True}},
        {"request": {"request.generated_tokens": 17}},
        {"depth": 9000},
        {"server": {"server.setup": "other"}},
        {"server": {"model.size": 4e9}},
        {"server": {"server.gpus": ""}},
    ],
    ids=str,
)
def test_what_teaches_this_baseline_nothing(reply, case):
    for _ in range(6):
        reply(40, **case)
    assert usual(reply(40)) is None


def test_a_new_build_is_named_while_it_is_slower(reply):
    assert [reply(40) for _ in range(6)][-1]["request.changed"] == "none"
    slower = [reply(30, server={"server.build": "b2"}) for _ in range(20)][-1]
    assert (usual(slower), slower["request.changed"]) == (40, "the build went from b1 to b2")


def test_a_build_is_new_until_it_has_shown_the_usual_speed(reply):
    for _ in range(15):
        reply(40)
    changes = [reply(40, server={"server.build": "b2"})["request.changed"] for _ in range(6)]
    assert changes == ["the build went from b1 to b2"] * 5 + ["none"]


def test_the_lucky_replies_of_speculation_do_not_become_the_norm(reply):
    rates = ([40] * 4 + [100]) * 20
    assert [usual(reply(rate, server={"config.speculative": True})) for rate in rates][-1] == 40


@pytest.mark.parametrize(
    ("setup", "rate", "count", "stands"),
    [("reset", 20, 25, False), ("other", 40, 25, False), ("other", 20, 25, True), ("other", 20, 400, False)],
)
def test_a_new_baseline_ends_an_alert_only_if_it_is_quick_or_the_owner_asked(tmp_path, setup, rate, count, stands):
    """Else the alert expires after an hour."""
    database, clock = Database(tmp_path), itertools.count(step=10)
    monitor = Monitor(load_rules(), Selection(), Experience(database, learns=True))

    def alerts_after(count, rate, setup="s"):
        values = {"server:a": SERVER | {"server.busy": True, "server.setup": setup}}
        points = [Request("server:a", REQUEST | {"request.decode_rate": rate, "request.depth": 1000})]
        monitor.step(Observation(values, points, time=next(clock), elapsed=10) for _ in range(count))
        return {alert.rule for alert in monitor.engine.alerts}

    assert ("decode-slow" in alerts_after(8, 40), "decode-slow" in alerts_after(8, 20)) == (False, True)
    if setup == "reset":
        assert watchdogctl("--state-dir", tmp_path, "baseline", "reset").returncode == 0
    assert ("decode-slow" in alerts_after(count, rate, "s" if setup == "reset" else setup)) == stands
    database.close()


def test_the_command_shows_and_resets_them(reply, tmp_path):
    def baseline(*arguments):
        return watchdogctl("--state-dir", tmp_path, "baseline", *arguments)

    assert (baseline().returncode, list(tmp_path.glob("*.db"))) == (2, [])
    for _ in range(5):
        reply(40)
        reply(10, server={"model.name": "other"})
    assert "m on Card" in baseline().stdout
    assert baseline("reset", "othre").returncode == 2
    assert baseline("reset", "other").stdout == "Forgot 5 samples.\n"
    (left,) = json.loads(baseline("--json").stdout)
    assert left["speeds"] == [{"phase": "decode", "depth": 900, "samples": 5, "rate": 40}]


def test_changed_flags_are_named_against_the_speed_before_them(reply):
    for _ in range(5):
        reply(40, server={"config.threads": 8})
    slower = reply(20, server={"server.setup": "t", "config.threads": 2, "config.cache_type_k": "q4_0"})
    assert (usual(slower), slower["request.decode_before"]) == (None, 40)
    assert slower["request.changed"] == "-t went from 8 to 2 and -ctk went from its default to q4_0"
    assert "request.changed" not in reply(20, server={"server.setup": "u", "config.threads": 2, "model.size": 12e9})
    assert reply(40, server={"config.threads": 8})["request.changed"] == "none"


def test_servers_side_by_side_are_not_each_others_past(reply):
    builds = {"server:a": ("b1", 40), "server:b": ("b2", 25), "server:c": ("b3", 60)}
    seen = [
        (name, reply(rate, name=name, server={"server.build": build}))
        for _ in range(8)
        for name, (build, rate) in builds.items()
    ]
    assert {values.get("request.changed", "none") for _, values in seen} == {"none"}
    assert [usual(values) for _, values in seen[-3:]] == [40, 25, 60]
    assert "request.changed" not in reply(20, name="server:d", server={"server.setup": "t", "config.threads": 2})
    assert (
        reply(20, name="server:b", server={"server.build": "b4"})["request.changed"] == "the build went from b2 to b4"
    )


def test_the_same_build_on_another_port_has_the_same_baseline(reply):
    for _ in range(5):
        reply(40)
    assert usual(reply(20, name="server:b")) == 40


def test_an_estimate_is_held_against_a_baseline_and_teaches_none(reply):
    about = {"request.estimated": "decode_rate"}
    assert [usual(reply(80, request=about)) for _ in range(7)][-1] is None
    assert [usual(reply(40)) for _ in range(5)] + [usual(reply(80, request=about))] == [None] * 5 + [40]


def test_a_request_of_unknown_depth_is_held_against_those_of_its_size(reply):
    def sized(size):
        return usual(reply(40, depth=0, request={"request.size": size}))

    assert [sized(4000) for _ in range(6)] + [sized(40_000)] == [None] * 5 + [40, None]
