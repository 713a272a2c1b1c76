"""Chats are followed for each client, and a lost cache gets its own cause."""

import json
import random
from contextlib import closing

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.evidence import Evidence, Exchange
from llama_watchdog.model.export import to_json
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import problems
from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.store.alerts import load_active_alerts, save_alerts
from llama_watchdog.store.database import Database
from tests.support import logs

SERVER = "server:a"
RULES = load_rules()


def turn(length, cached=0, client="aider", **more):
    read = length - cached
    values = {"prompt_tokens": read, "cached_tokens": cached, "generated_tokens": 50, "depth": length + 49}
    values |= {"prefill_rate": 100, "prefill_time": read / 100, "first_token_time": read / 100, "decode_time": 1}
    values |= {"duration": read / 100 + 1, "alone": True, "client": client, "recognised_tokens": cached} | more
    return {f"request.{key}": value for key, value in values.items() if value is not None}


class Watch:
    def __init__(self, alerts=(), **config):
        self.monitor, self.time, self.requests = Monitor(RULES, Selection(), alerts=alerts), 1e9, []
        self.server = {"server.name": "a", "server.busy": True} | {f"config.{k}": v for k, v in config.items()}

    def serve(self, *turns):
        for values in turns:
            self.time += 30
            seen = Observation({"host": {}, SERVER: self.server}, [Request(SERVER, values)], time=self.time, elapsed=2)
            self.report = self.monitor.step([seen])
            self.requests += self.monitor.frame.requests
        return {(each.rule, each.client): each for each in problems(self.report.findings)}

    @property
    def last(self):
        return self.requests[-1].values


def test_a_healthy_client_neither_pays_for_an_alert_nor_ends_it():
    watch = Watch(slots=4, cache_ram=2**33)
    for at in range(6):
        found = watch.serve(turn(5000 + 100 * at, 479), turn(4000 + 100 * at, 3900 + 100 * at, "opencode"))
    assert list(found) == [("prompt-cache-miss", "aider")]
    lost = found["prompt-cache-miss", "aider"].time_lost
    assert lost == pytest.approx(sum(5000 + 100 * at - 479 for at in range(5)) / 100)
    assert "from token 479 of 5,500" in " ".join(found["prompt-cache-miss", "aider"].evidence)

    found = watch.serve(*(turn(4600 + 100 * at, 4500 + 100 * at, "opencode") for at in range(9)))
    assert found["prompt-cache-miss", "aider"].time_lost == lost
    assert watch.serve(turn(5600, 5500), turn(5700, 5600)) == {}
    (ended,) = watch.monitor.ended
    assert (ended.state, ended.wait, watch.monitor.ledger.waits(ended)[1]) == ("resolved", pytest.approx(48.21), 1)


def test_two_clients_alerts_outlast_a_restart_and_end_apart(tmp_path):
    watch = Watch(slots=4, cache_ram=2**33)
    for at in range(4):
        watch.serve(turn(5000 + 100 * at, 40), turn(5000 + 100 * at, 90, "10.0.0.7"))
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        save_alerts(connection, watch.monitor.engine.alerts, 0)
        watch = Watch(load_active_alerts(connection))
    assert list(watch.serve(turn(5500, 5400), turn(5600, 5500))) == [("prompt-cache-miss", "10.0.0.7")]


@pytest.mark.parametrize(("cached", "client"), [(5000, "aider"), (5049, "aider"), (3000, ""), (5090, "")])
def test_a_request_too_quick_to_be_named_is_known_by_the_chat_that_it_reuses(cached, client):
    (watch := Watch()).serve(turn(5000), turn(900, client="other"), turn(5100, cached, "127.0.0.1"))
    assert watch.requests[-1].client == client


TITLE = turn(300)


@pytest.mark.parametrize(
    ("config", "turns", "cause", "matched"),
    [
        ({}, [turn(5000), turn(5100, 479)], "changed", 479),
        ({}, [turn(5000), turn(5100, 0, recognised_tokens=300, missed_tokens=300)], "changed", 300),
        ({}, [turn(5000), turn(5100, 0, recognised_tokens=5000, missed_tokens=5000)], "unused", 5000),
        ({}, [turn(5000), turn(5100, 0, recognised_tokens=None)], None, None),
        ({}, [turn(5000), turn(5100, 5049)], None, 5049),
        ({"slots": 1}, [turn(5000), TITLE, turn(5100)], "displaced", None),
        ({"slots": 1}, [turn(5000), turn(4000, client="other"), turn(5100)], "displaced", None),
        ({"slots": 1}, [turn(4900), turn(5000, 20), TITLE, turn(5100)], "changed", None),
        ({"slots": 1, "cache_ram": 2**33}, [turn(5000), TITLE, turn(5100)], "changed", None),
        ({"slots": 4, "cache_ram": 2**33}, [turn(4900), turn(5000, 4900), TITLE, turn(5100)], "displaced", None),
        ({"slots": 4}, [turn(5000), turn(300, dropped_chat="slot"), turn(5100)], "displaced", None),
        ({"slots": 4}, [turn(5000), turn(300, unsaved_size=1e10), turn(5100)], "too_large", None),
        ({"slots": 4}, [turn(5000), turn(5100, unsaved_size=1e10)], "changed", None),
        ({}, [turn(5000), TITLE, turn(5100)], None, None),
        ({"slot_context": 4096}, [turn(3300), turn(3700, 3349), turn(3650, 200)], "context", 200),
        ({"slot_context": 4096}, [turn(3300), turn(3700, 3349), turn(4000, 200)], "context", 200),
        ({"slot_context": 4096}, [turn(3900), turn(3890, 200), turn(3950, 200)], "context", 200),
        ({"slot_context": 4096}, [turn(3300), turn(3600, 20), turn(3900, 20)], "changed", 20),
        ({"slot_context": 4096}, [turn(size) for size in (2164, 3192, 2658, 3126, 2472)], None, None),
        ({"slot_context": 32768}, [turn(3300), turn(3700, 3349), turn(3750, 200)], "changed", 200),
    ],
)
def test_a_lost_cache_has_its_own_cause(config, turns, cause, matched):
    (watch := Watch(**config)).serve(*turns)
    assert (watch.last.get("request.cache_loss"), watch.last.get("request.matched_tokens")) == (cause, matched)


@pytest.mark.parametrize("seed", range(20))
def test_a_chat_that_outgrows_its_context_is_never_told_to_move_its_dates(seed):
    chance, watch, messages, last = random.Random(seed), Watch(slot_context=4096, slots=1), [], 0
    for _ in range(30):
        messages.append(chance.randrange(100, 600))
        kept = len(messages)
        while 300 + sum(messages) > 4096:
            messages.pop(0)
        length = 300 + sum(messages)
        found = watch.serve(turn(length, last if kept == len(messages) else 300))
        last = length
        assert "dates" not in json.dumps(to_json(watch.report.findings))
    assert list(found) == [("context-full", None)]


def test_a_full_context_does_not_hide_another_clients_clock():
    watch = Watch(slot_context=8192, slots=2, cache_ram=2**33)
    watch.serve(turn(7300, 7000, "chat"), turn(7700, 7349, "chat"))
    for at in range(6):
        found = watch.serve(turn(7700 - at, 200, "chat"), turn(2000 + 100 * at, 12))
    assert set(found) == {("context-full", None), ("prompt-cache-miss", "aider")}


@pytest.mark.parametrize(
    ("passed_on", "is_full"),
    [([13000, 14500, 14400], True), ([13000, 14500, 16000], False), ([5000, 6500, 6400], False)],
)
def test_a_front_that_passes_on_no_more_has_dropped_messages(passed_on, is_full):
    sizes = ({"request.sent_size": 13000 + 1500 * at, "request.size": size} for at, size in enumerate(passed_on))
    assert list(Watch(slot_context=4096).serve(*sizes)) == [("context-full", None)] * is_full


def test_a_log_tells_where_prompts_part_and_which_chat_was_not_saved():
    def request(task, tokens, before=""):
        slot = f"slot update_slots: id  0 | task {task} | "
        return (
            f"{before}slot select: id  0 | task -1 | selected slot by LRU\n{slot}processing task\n"
            f"{slot}new prompt, n_ctx_slot = 65536, n_keep = 0, task.n_tokens = {tokens}\n{slot}\n"
            f"{logs.timings(tokens)}{slot}stop processing: n_tokens = {tokens + 49}, truncated = 0\n"
        )

    def finding(text):
        return next(
            each for each in logs.analyze(logs.start() + text)["findings"] if each["rule"] == "prompt-cache-miss"
        )

    compared = "slot select: id  0 | task -1 |  - checking sim = 0.023 (479/21000) > 0.100\n"
    changed = finding("".join(request(at, 21000 + at, compared) for at in range(4)))
    assert "from token 479 of 21,00" in " ".join(changed["evidence"])
    unsaved = "srv alloc:  - prompt state size 10240.000 MiB exceeds cache size limit 8192.000 MiB, skipping\n"
    too_large = finding("".join(request(2 * at, 21000 + at) + request(2 * at + 1, 300, unsaved) for at in range(4)))
    assert too_large["fix"][0].startswith("Raise the prompt cache (--cache-ram) to 20")
    assert "dates" not in " ".join(too_large["fix"])


@pytest.mark.parametrize("client", ["192.168.7.31", "fd00::7:31", "payroll-bot"])
def test_what_is_shared_keeps_no_address_and_no_private_name(client):
    watch = Watch()
    watch.serve(*(turn(5000 + 100 * at, 479, client) for at in range(4)))
    assert client in watch.report.answer.text
    anonymiser = Anonymiser([], [])
    evidence = Evidence(SERVER, None, [Exchange(1, 0, 900, client=client), Exchange(2, 0, 900, client="10.0.0.1")])
    seen = anonymiser.observation(
        Observation({SERVER: {}}, [Request(SERVER, turn(900, client=client))], evidence=[evidence])
    )
    assert client not in json.dumps(to_json(anonymiser.report(watch.report))) + repr(seen)
    assert [each.client for each in seen.evidence[0].exchanges] == ["client-1", "client-2"]
