"""A change that costs speed: when it is reported, how it is undone, and that `compare` agrees."""

import json
import random
from contextlib import closing

import pytest

from llama_watchdog.derive.settings import changes_between, settings_of
from llama_watchdog.model.observation import Launch, Observation
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.report import problems
from llama_watchdog.pipeline.comparison import compare_stored
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from llama_watchdog.store.lookup import Period
from tests.support.daemon import watchdogctl
from tests.support.machines import NEWEST, RULES

SERVER = {"server.up": True, "server.local": True, "server.busy": True, "server.state": "busy", "server.setup": "one"}
SERVER |= {
    "model.name": "m",
    "model.size": 8e9,
    "server.build": "b1",
    "server.launcher": "direct",
    "config.ubatch": 512,
}
OLLAMA = {"server.launcher": "ollama", "server.build": "0.20.3", "server.backend": "cuda", "config.context": 128_000}


class Server:
    def __init__(self, database, seed=1):
        self.database, self.history, self.chance = database, History(database), random.Random(seed)
        self.monitor = Monitor(RULES, Selection(), Experience(database, learns=True))
        self.time, self.ended = 1.8e9, []

    def run(self, rate, count=10, values=None, noise=0.01, argv=(), **figures):
        values = SERVER | {"server.started": self.time} | (values or {})
        launch = Launch(argv, NEWEST, values["server.launcher"])
        for _ in range(count):
            own = {"decode_rate": rate * self.chance.lognormvariate(0, noise), "generated_tokens": 300}
            own |= {"depth": 400, "alone": True} | figures
            point, self.time = Request("server:a", {f"request.{key}": each for key, each in own.items()}), self.time + 6
            seen = Observation({"host": {}, "server:a": values}, [point], time=self.time, elapsed=6)
            seen.launches = {"server:a": launch}
            self.report = self.monitor.step([seen], self.history.add)
            self.ended += [(each.rule, each.state) for each in self.monitor.ended if each.has_fired]
        return problems(self.report.findings)

    def restart_the_daemon(self):
        alerts = self.monitor.engine.alerts
        for alert in alerts:
            alert.saved_runs = [run.export() for run in alert.runs.values()]
        self.monitor = Monitor(RULES, Selection(), Experience(self.database, learns=True), alerts)

    def steps(self):
        self.history.save()
        with self.database.transaction() as connection:
            return compare_stored(connection, Period(0))["m"]


@pytest.fixture
def server(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield Server(database)


def test_an_update_is_named_with_the_pair_that_compare_shows_and_its_undoing_is_seen(server):
    server.run(60, values=OLLAMA | {"server.build": "0.32.1"})
    (finding,) = server.run(52, values=OLLAMA | {"server.build": "0.33.2"})
    found = server.steps()[1].differences["decode"]
    assert finding.title == f"m is {1 - found.ratio:.0%} slower since a change"
    assert finding.evidence[0].startswith(f"Since Ollama went from 0.32.1 to 0.33.2, it generates at {found.after:.3g}")
    assert server.report.answer.text == f"Slow: {finding.title}. {finding.evidence[0]}"
    assert "OLLAMA_VERSION=0.32.1" in finding.fix[0]
    assert server.run(60, values=OLLAMA | {"server.build": "0.32.1"}) == []
    assert server.ended == [("speed-regression", "resolved")]
    assert [step.changes for step in server.steps()][1:] == [
        ["Ollama went from 0.32.1 to 0.33.2"],
        ["Ollama went from 0.33.2 to 0.32.1"],
    ]


def test_a_flag_is_undone_by_a_command(server):
    server.run(60, values={"config.threads": 8})
    values = {"server.setup": "two", "config.threads": 3, "config.cache_type_k": "q4_0"}
    (finding,) = server.run(40, values=values, argv=("llama-server", "-t", "3", "-ctk", "q4_0", "-m", "m"))
    assert (finding.fix[0], finding.command) == ("Undo it.", ["llama-server", "-t", "8", "-m", "m"])


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"server.gpu_layers": 41}, {"server.gpu_layers": 38}, "the layers on the GPU fell from 41 to 38"),
        ({"config.speculative": True}, {"config.speculative": True, "server.build": "b2"}, "from b1 to b2"),
    ],
)
def test_no_kind_of_change_or_setup_is_left_out(server, before, after, words):
    server.run(60, values=before)
    (finding,) = server.run(40, 20, after)
    assert (finding.rule, words in finding.evidence[0]) == ("speed-regression", True)


def test_slower_reading_is_not_resolved_by_quick_replies(server):
    long = {"prompt_tokens": 4000, "depth": 4300}
    server.run(60, prefill_rate=2000, **long)
    (finding,) = server.run(60, values={"server.build": "b2"}, prefill_rate=1400, **long)
    assert "reads prompts at 1,400 tok/s; at like depth that was 2,000 tok/s" in finding.evidence[0]
    assert server.run(60, 20, {"server.build": "b3"}, depth=4300) != []
    assert server.run(60, values={"server.build": "b3"}, prefill_rate=2000, **long) == []


@pytest.mark.parametrize(
    ("noise", "slowed_to", "least", "most"), [(0.15, 1, 0, 0), (0.02, 0.86, 20, 20), (0.15, 0.5, 19, 20)]
)
def test_the_threshold_follows_the_setups_noise(tmp_path, noise, slowed_to, least, most):
    alarms = 0
    for seed in range(20):
        (tmp_path / str(seed)).mkdir()
        with closing(Database(tmp_path / str(seed))) as database:
            server = Server(database, seed)
            server.run(60, 20, noise=noise)
            found = [each.rule for each in server.run(60 * slowed_to, 15, {"server.build": "b2"}, noise)]
            alarms += "speed-regression" in found + [rule for rule, _ in server.ended]
    assert least <= alarms <= most


def test_our_own_advice_is_taken_back_and_not_given_again(server, tmp_path):
    off, on = (OLLAMA | {"config.flash_attention": each} for each in ("off", "on"))
    (advice,) = server.run(60, 9, off)
    assert (advice.rule, "OLLAMA_FLASH_ATTENTION=1" in advice.where) == ("flash-attention-off", True)
    (finding,) = server.run(43, 18, on)
    assert (finding.rule, "OLLAMA_FLASH_ATTENTION=0" in finding.where) == ("speed-regression", True)
    server.restart_the_daemon()
    assert server.run(60, 9, off) == []
    assert "OLLAMA_FLASH_ATTENTION" not in json.dumps([each.fix for each in server.report.findings])
    watchdogctl("--state-dir", tmp_path, "baseline", "reset")
    assert [each.rule for each in server.run(60, 2, off)] == ["flash-attention-off"]


def test_two_models_under_one_name_and_embeddings_are_never_compared(server):
    server.run(60)
    assert server.run(30, values={"model.size": 16e9}) == []
    server.run(10, values={"model.size": 16e9, "server.build": "b2"}, kind="embedding", alone=False)
    assert [step.differences["decode"] for step in server.steps()] == [None] * 3


def test_variants_that_take_turns_all_the_time_are_listed_once(server):
    for _ in range(15):
        server.run(60, 1, {"config.context": 4096})
        server.run(50, 1, {"config.context": 8192})
    assert [step.spell.requests for step in server.steps()] == [15, 15]


@pytest.mark.parametrize("then", [{}, {"server.setup": "two", "config.threads": 5}])
def test_only_the_lost_speed_resolves_a_regression_whatever_restarts(server, then):
    server.run(60, values={"config.threads": 8})
    newer = {"config.threads": 8, "server.build": "b2"}
    server.run(40, values=newer)
    server.restart_the_daemon()
    server.run(40, 20, newer | then, depth=6000)
    assert server.ended == []
    server.run(60, values=newer | then | {"server.build": "b3"})
    assert ("speed-regression", "resolved") in server.ended


def test_going_back_resolves_it_without_another_long_prompt(server):
    long = {"prompt_tokens": 4000, "depth": 4300}
    server.run(60, prefill_rate=2000, **long)
    server.run(40, values={"server.build": "b2"}, prefill_rate=1000, **long)
    assert server.run(60, depth=4300) == []


def test_a_reset_accepts_the_new_speed(server, tmp_path):
    server.run(60)
    server.run(40, values={"server.build": "b2"})
    watchdogctl("--state-dir", tmp_path, "baseline", "reset")
    assert server.run(40, values={"server.build": "b2"}, depth=6000) == []
    assert {state for _, state in server.ended} == {"ended"}


def test_a_slow_start_of_a_new_build_does_not_outweigh_its_later_replies(server):
    server.run(60)
    assert server.run(40, 30, {"server.build": "b2"}) != []
    assert server.run(60, 12, {"server.build": "b2"}) == []


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [
        ({"config.draft_model": "small"}, {}, "put those flags back"),
        ({"config.threads": 6}, {"config.threads": 8, "config.tensor_overrides": "exps=CPU"}, "put those flags back"),
        (
            {"config.context": 32768, "server.gpu_layers": 41},
            {"config.context": 8192, "server.gpu_layers": 20},
            "Close",
        ),
    ],
)
def test_no_command_is_given_or_remembered_that_would_not_undo_the_change(server, before, after, advice):
    server.run(60, values=before)
    (finding,) = server.run(30, values=after | {"server.setup": "two"}, argv=("llama-server",))
    assert (finding.command, advice in finding.fix[0]) == (None, True)
    assert Experience(server.database).setbacks == {}


def test_a_setback_holds_only_from_where_it_started(server):
    server.run(60, values={"config.threads": 6})
    server.run(40, values={"config.threads": 8, "server.setup": "two"})
    crowded = {"config.threads": 32, "server.cpus": 8, "server.cores": 8, "server.cpu_bound": True, "server.setup": "3"}
    assert server.run(5, values=crowded)[0].rule == "too-many-threads"


def test_settings_that_were_only_unknown_have_not_changed():
    unlogged = {name: value for name, value in SERVER.items() if name != "config.ubatch"}
    before = Variant("b1", None, tuple(settings_of(unlogged | {"config.slot_context": 4096}).items()))
    after = Variant("b1", None, tuple(settings_of(SERVER | {"config.context": 8192, "config.threads": 4}).items()))
    assert changes_between(before, after) == ["-c went from 4096 to 8192"]


def test_two_files_of_nearly_one_size_and_a_few_hard_texts_are_no_regression(server):
    server.run(120, values={"model.size": 10.6e9, "config.speculative": True})
    assert server.run(75, 6, {"model.size": 10.6e9, "config.speculative": True, "server.build": "b2"}) == []
    server.run(40, 20, {"model.size": 11.4e9, "server.build": "b3"})
    assert "speed-regression" not in [each.rule for each in server.report.findings]


def test_a_loss_at_a_depth_that_is_no_longer_used_expires(server):
    server.run(60, depth=8000)
    assert server.run(45, values={"server.build": "b2"}, depth=8000) != []
    assert server.run(45, 620, {"server.build": "b2"}) == []
    assert server.ended == [("speed-regression", "expired")]
