"""Which of several faults is charged, how much, and that every view gives the same figure."""

import json
from contextlib import closing

import pytest

from benchmarks.blame import play
from llama_watchdog.model.report import problems
from llama_watchdog.pipeline.digest import build_digest
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.pipeline.why import explain_request
from llama_watchdog.store.alerts import load_active_alerts, save_alerts
from llama_watchdog.store.charges import load_bills, load_causes
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History, load_requests
from tests.support.daemon import watchdogctl
from tests.support.faults import CLOCK, Fault, Scenario
from tests.support.machines import RULES

HEAT = Fault("gpu-thermal-throttle", 3, {"gpu.clock": CLOCK / 3, "gpu.throttled_by_heat": True})
HARMLESS = Fault("cpu-contention", 1, {"server.cpu_wait": 0.25, "host.cpu_usage": 1.0})


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


@pytest.fixture
def scenario(database):
    """A card at 135 tok/s, with its baseline. What it does is kept as the daemon keeps it."""
    scenario, history = Scenario(database, seed=1, rate=135), History(database)

    def keep(frame):
        history.add(frame, charged=scenario.monitor.ledger.charged)
        history.save()
        with database.transaction() as connection:
            save_alerts(connection, [*scenario.monitor.ended, *scenario.monitor.engine.alerts], frame.time)

    scenario.on_frame = keep
    return scenario.work(7)


def costs(scenario):
    return {each.rule: each.time_lost for each in problems(scenario.report.findings)}


def test_of_two_faults_the_main_one_comes_first_and_each_has_its_own_cost():
    outcomes = [play(seed) for seed in range(60)]
    assert sum(each.is_main_first for each in outcomes) >= 0.95 * len(outcomes)
    assert sum(len(each.misses) for each in outcomes) <= 0.05 * 2 * len(outcomes)


def test_a_harmless_wait_for_the_cpu_does_not_take_over_what_heat_costs(scenario):
    scenario.work(10, HEAT).work(10, HEAT, HARMLESS)
    heat, wait = problems(scenario.report.findings)
    assert (heat.rule, heat.speedup) == (HEAT.rule, pytest.approx(3, rel=0.1))
    assert (wait.rule, wait.time_lost, wait.speedup) == (HARMLESS.rule, 0, None)
    assert scenario.report.answer.text.startswith("Slow: Card is slowed down by heat.")


def test_a_fault_is_charged_no_more_than_its_reading_explains(scenario):
    mild = Fault(HEAT.rule, 1.3, {"gpu.clock": CLOCK / 1.3, "gpu.throttled_by_heat": True})
    scenario.work(15, mild, Fault("decode-slow", 3))
    assert list(costs(scenario)) == ["decode-slow", HEAT.rule]
    assert costs(scenario) == pytest.approx(scenario.truth, rel=0.25)


def test_every_view_gives_one_cost_also_after_a_restart(scenario, database, tmp_path):
    cost = costs(scenario.work(10, HEAT).work(10, HEAT, HARMLESS))[HEAT.rule]
    listed = json.loads(watchdogctl("--state-dir", tmp_path, "alerts", "--json").stdout)
    with database.transaction() as connection:
        alerts, requests = load_active_alerts(connection), list(load_requests(connection, 0))
        bills, causes = load_bills(connection, [each.id for each in alerts]), load_causes(connection, 0, 2e9)
        told = [explain_request(connection, each, None).findings for each in requests]
        digest = build_digest(connection, 0, 2e9, None)
    scenario.monitor = Monitor(RULES, Selection(), Experience(database), alerts, bills)
    assert costs(scenario.rest(2))[HEAT.rule] == pytest.approx(cost)
    assert {each["rule"]: each["time_lost"] for each in listed}[HEAT.rule] == pytest.approx(cost, abs=0.1)
    assert {each.rule: each.time_lost for each in digest.causes}[HEAT.rule] == pytest.approx(cost, abs=0.1)
    assert sum(each.time_lost for findings in told for each in findings) == pytest.approx(cost)
    assert [[each.rule for each in findings] for findings in told] == [[]] * 7 + [[HEAT.rule]] * 20
    assert [causes.get(each.id) for each in requests] == [None] * 7 + [HEAT.rule] * 20


def test_why_gives_the_fix_for_a_loss_that_raised_no_alert(scenario, database):
    scenario.work(1, Fault("", waits={"queue": 9.0}))
    with database.transaction() as connection:
        (finding,) = explain_request(connection, list(load_requests(connection, 0))[-1], None).findings
    assert (costs(scenario), finding.rule, finding.time_lost) == ({}, "requests-queued", 9)
    assert "fewer requests at once" in finding.fix[0]


def test_a_card_that_has_cooled_is_not_blamed(scenario):
    cost = costs(scenario.work(10, HEAT))[HEAT.rule]
    scenario.work(7).rest(600)
    assert costs(scenario) in ({}, {HEAT.rule: cost})
    assert scenario.report.answer.speed == "ok"
    assert costs(scenario.work(10)) == {}


def test_slowness_says_what_has_changed_since_it_was_quick(scenario):
    scenario.server["server.build"] = "b1"
    assert "are the same as when it was quick" in scenario.work(15).work(10, HEAT).report.findings[0].evidence[-1]
    scenario.work(25).server["server.build"] = "b2"
    assert (
        scenario.work(10, HEAT).report.findings[0].evidence[-1].startswith("Since the build went from b1 to b2, decode")
    )


def test_a_lost_cache_is_resolved_by_its_reuse_and_a_later_cause_does_not_take_its_cost(scenario):
    lost = Fault("prompt-cache-miss", waits={"repeated": 8.0})
    cost = costs(scenario.work(5, lost))[lost.rule]
    scenario.work(10).server |= {"server.cut_prompt": 9000}
    assert {each.rule: each.time_lost for each in scenario.work(1).report.findings}[lost.rule] == cost
    del scenario.server["server.cut_prompt"]
    assert lost.rule not in [each.rule for each in scenario.work(80).report.findings]
