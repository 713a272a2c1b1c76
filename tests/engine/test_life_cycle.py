import pytest

from llama_watchdog.engine.alerts.alert import State
from llama_watchdog.model.subjects import Severity
from tests.support.rules import Clockwork, own_rules

HOT, WARM, COOL = ({"server.busy": True, "gpu.temperature": degrees} for degrees in (90, 75, 60))
RESTING = {"server.busy": False, "gpu.temperature": 40}
HEAT = """
  - id: hot
    about: gpu
    while: server.busy
    when: gpu.temperature > 80C
    for: 10s
    clear: gpu.temperature < 70C
    clear_for: 20s
    expire_after: 5m
    title: hot
    fix: cool it
"""
SLOW = "  - {id: slow, when: server.decode_rate < 10 tok/s, title: slow, fix: x}\n"
CRAWLING = {"server.decode_rate": 2}


@pytest.fixture
def clockwork(tmp_path):
    return lambda rules, **options: Clockwork(own_rules(tmp_path, f"rules:\n{rules}"), **options)


def test_for_needs_its_whole_time_without_a_break(clockwork):
    clock = clockwork(HEAT).run(10, HOT).run(1, WARM).run(10, HOT)
    assert clock.sent == []
    assert clock.run(1, HOT).sent == ["hot"]


@pytest.mark.parametrize(
    "pause", [RESTING, {"server.busy": True, "gpu.temperature": None}, {"gpu.temperature": 40}, {}]
)
def test_rest_and_unknown_pause_both_timers(clockwork, pause):
    clock = clockwork(HEAT).run(6, HOT).run(100, pause)
    assert clock.sent == []
    assert clock.run(5, HOT).run(11, COOL).run(100, pause).sent == ["hot"]
    assert clock.run(10, COOL).sent == ["hot", "hot resolved"]


def test_between_when_and_clear_it_stands_and_the_clearing_starts_over(clockwork):
    clock = clockwork(HEAT).run(11, HOT).run(15, COOL).run(1000, WARM).run(15, COOL)
    assert clock.firing == ["hot gpu:main"]


def test_when_wins_over_clear(clockwork):
    clock = clockwork("  - {id: r, when: gpu.temperature > 80C, clear: 'true', title: t, fix: x}").run(50, HOT)
    assert clock.sent == ["r"]


def test_without_evidence_it_expires_without_a_word(clockwork):
    clock = clockwork(HEAT).run(11, HOT).run(301, RESTING)
    assert (clock.sent, [alert.state for alert in clock.over]) == (["hot"], [State.EXPIRED])


def test_a_default_cannot_resolve_what_a_lost_signal_fired(clockwork):
    clock = clockwork("  - {id: r, when: 'default(gpu.temperature, 0C) > 80C', title: t, fix: x}").run(1, HOT)
    assert clock.run(100, {"gpu.temperature": None}).sent == ["r"]
    assert clock.run(1, COOL).sent == ["r", "r resolved"]


def test_a_signal_that_was_never_known_does_not_block_the_cure(clockwork):
    clock = clockwork("  - {id: r, when: 'gpu.temperature > 80C and default(gpu.fan < 1, true)', title: t, fix: x}")
    assert clock.run(1, HOT).run(1, COOL).sent == ["r", "r resolved"]


def test_sleep_is_no_cure(clockwork):
    clock = clockwork("  - {id: r, when: server.memory > 1GiB, title: t, fix: x}").run(1, {"server.memory": 2**31})
    assert clock.run(100, {"server.memory": 0, "server.state": "sleeping"}).sent == ["r"]


def test_a_rule_on_the_state_sees_sleep(clockwork):
    clock = clockwork("""  - {id: r, when: 'server.state == "sleeping"', title: t, fix: x}""")
    assert clock.run(1, {"server.state": "sleeping"}).sent == ["r"]


def test_an_event_fires_at_once_outlives_its_subject_and_ends_without_a_message(clockwork):
    clock = clockwork("  - {id: r, when: 'count(event.load, 1m) > 0', for: 5m, title: 'took {event.load}', fix: x}")
    assert clock.run(1, {"server.busy": None}, [{"event.load": 7}]).sent == ["r"]
    assert clock.run(58).finding.title == "took 7 s"
    assert (clock.run(2).firing, clock.sent) == ([], ["r"])


def test_a_symptom_waits_for_its_pending_cause_and_is_then_listed_under_it(clockwork):
    clock = clockwork(HEAT + "    explains: slow\n" + SLOW).run(5, HOT | CRAWLING).run(60, RESTING | CRAWLING)
    assert clock.firing == []
    clock.run(10, HOT | CRAWLING)
    assert [(alert.rule, alert.explained_by) for alert in clock.engine.alerts] == [("hot", None), ("slow", "hot")]
    assert clock.run(30, COOL | {"server.decode_rate": 40}).sent == ["hot", "hot resolved"]


@pytest.mark.parametrize("then", [COOL, {"server.busy": True, "gpu.temperature": None}])
def test_a_symptom_speaks_once_its_pending_cause_is_ruled_out_or_blind(clockwork, then):
    clock = clockwork(HEAT + "    explains: slow\n" + SLOW).run(5, HOT | CRAWLING)
    assert clock.run(1, then | CRAWLING).sent == ["slow"]


def test_a_symptom_that_outlasts_its_cause_speaks(clockwork):
    clock = clockwork(HEAT + "    explains: slow\n" + SLOW).run(15, HOT | CRAWLING).run(30, COOL | CRAWLING)
    assert clock.sent == ["hot", "hot resolved", "slow"]


def test_a_cause_that_is_not_sent_mutes_nothing(clockwork):
    clock = clockwork(HEAT + "    explains: slow\n    severity: info\n" + SLOW)
    assert clock.run(1, HOT | CRAWLING).run(20, HOT | CRAWLING).sent == ["slow"]


def test_a_target_that_is_not_sent_the_cause_is_sent_the_symptom(clockwork):
    rules = HEAT + "    explains: slow\n" + SLOW.replace("id: slow", "id: slow, severity: critical")
    clock = clockwork(rules, targets={"owner": Severity.WARNING, "pager": Severity.CRITICAL})
    assert clock.run(20, HOT | CRAWLING).sent == ["hot", "slow to pager"]


def test_a_cause_explains_nothing_on_a_server_that_does_not_use_its_gpu(clockwork):
    others = {"server.gpus@b": "", "server.decode_rate@b": 2, "server.local@far": False, "server.decode_rate@far": 2}
    clock = clockwork(HEAT + "    explains: slow\n" + SLOW).run(20, HOT | CRAWLING | others)
    assert sorted(clock.sent) == ["hot", "slow", "slow"]


@pytest.mark.parametrize(
    ("signals", "firing"),
    [
        ({"server.busy": True, "gpu.temperature@a": 90}, ["r server:main"]),
        ({"server.busy": True, "gpu.temperature@a": 90, "gpu.temperature@b": 90}, []),
        ({"server.gpus": "a b", "gpu.temperature@a": 40, "gpu.temperature@b": 90}, ["r server:main"]),
        ({"server.gpus": "a", "gpu.temperature@a": 40, "gpu.temperature@b": 90}, []),
        ({"server.local": False, "gpu.temperature": 90}, []),
        ({"gpu.temperature": 90}, []),
    ],
    ids=["sole gpu", "attribution unknown", "any pair", "another's gpu", "remote", "no server"],
)
def test_a_rule_that_names_both_sides_runs_on_pairs(clockwork, signals, firing):
    clock = clockwork("  - {id: r, when: 'gpu.temperature > 80C and default(server.busy, true)', title: t, fix: x}")
    assert clock.run(1, signals).firing == firing


def test_with_no_partner_a_rule_runs_once(clockwork):
    rule = "  - {id: r, about: gpu, when: 'gpu.temperature > 80C and not known(server.busy)', title: t, fix: x}"
    assert clockwork(rule).run(1, {"gpu.temperature": 90}).firing == ["r gpu:main"]


def test_the_hot_one_of_two_cards_vanishing_is_no_cure(clockwork):
    clock = clockwork("  - {id: r, about: server, when: gpu.temperature > 80C, title: t, fix: x}")
    clock.run(1, {"server.gpus": "a b", "gpu.temperature@a": 40, "gpu.temperature@b": 90})
    assert clock.run(10, {"server.gpus": "a", "gpu.temperature@a": 40}).sent == ["r"]


def test_an_event_keeps_its_words_once_its_server_is_gone(clockwork):
    title = "{server.label} on build {server.build}: {event.crash}"
    clock = clockwork(f"  - {{id: r, when: 'count(event.crash, 1m) > 0', title: '{title}', fix: x}}")
    clock.run(1, {"server.label": "tiny", "server.build": 9222}, [{"event.crash": "killed"}])
    assert clock.run(10).finding.title == "tiny on build 9,222: killed"


def test_new_rules_keep_alerts_and_timers_and_drop_what_is_gone(clockwork, tmp_path):
    clock = clockwork(HEAT + SLOW).run(6, HOT | CRAWLING)
    clock.engine.set_rules(own_rules(tmp_path, "rules:\n" + HEAT.replace("title: hot", "title: very hot")))
    assert clock.run(5, HOT | CRAWLING).sent == ["slow", "hot"]
    assert clock.finding.title == "very hot"


def test_a_hint_is_sent_once_it_becomes_a_warning(clockwork):
    clock = clockwork("  - {id: r, when: gpu.temperature > 70C, hint_if: gpu.temperature < 80C, title: t, fix: x}")
    assert (clock.run(5, WARM).finding.severity, clock.sent) == ("info", [])
    assert clock.run(1, HOT).sent == ["r"]


def test_lines_with_an_unknown_value_or_a_false_condition_are_left_out(clockwork):
    rule = """
  - id: r
    when: gpu.temperature > 80C
    title: "{gpu.name} {{hot}}"
    evidence: ["at {gpu.temperature}", "fan {gpu.fan}"]
    fix:
      - {if: gpu.fan > 50%, text: never, set: {batch: 1}}
      - {text: "limit {gpu.power}"}
      - {text: shrink, set: {context: "{config.context / 2}", gpu_layers: all}}
"""
    finding = clockwork(rule).run(1, HOT | {"gpu.name": "{gpu.fan}\x1b[0m", "config.context": 8192}).finding
    assert (finding.title, finding.evidence, finding.fix) == ("{gpu.fan}?[0m {hot}", ["at 90 °C"], ["shrink"])
    assert finding.settings == {"context": "4096", "gpu_layers": "all"}


def test_a_restart_resolves_nothing_until_the_model_has_loaded(tmp_path):
    clock = Clockwork(own_rules(tmp_path, "rules: [{id: r, when: config.ubatch < 9, title: t, fix: x}]"))
    mended = {"config.ubatch": 512, "server.pid": 2, "server.started": 2}
    clock.run(1, {"config.ubatch": 8}).run(1, mended).run(9, mended | {"server.state": "loading"})
    assert clock.sent == ["r"]
    assert clock.run(1, mended | {"server.state": "idle"}).sent == ["r", "r resolved"]


def test_a_count_that_a_restart_has_emptied_is_no_cure(clockwork):
    clock = clockwork('  - {id: r, when: "count(request.decode_rate < 5, 3 requests) == 3", title: t, fix: x}')
    for setup in "aaabbb":
        clock.run(2, {"server.setup": setup}, [{"request.decode_rate": 1}])
    assert clock.sent == ["r"]
    for _ in range(3):
        clock.run(2, {"server.setup": "c"}, [{"request.decode_rate": 50}])
    assert clock.sent == ["r", "r resolved"]


def test_a_count_that_a_changed_rule_has_emptied_is_no_cure(tmp_path):
    rule = 'rules: [{id: r, when: "count(request.decode_rate < LIMIT, 3 requests) == 3", title: t, fix: x}]'
    clock = Clockwork(own_rules(tmp_path, rule.replace("LIMIT", "5")))
    for limit in "555666":
        clock.engine.set_rules(own_rules(tmp_path, rule.replace("LIMIT", limit)))
        clock.run(2, {"server.setup": "a"}, [{"request.decode_rate": 1}])
    assert clock.sent == ["r"]
