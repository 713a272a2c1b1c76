"""Where time goes, which finding it is charged to, and the order that follows."""

import json
import random

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from llama_watchdog.cli.main import cli
from llama_watchdog.derive.losses import losses_of
from llama_watchdog.engine.blame import Claim
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.account import Account, account_of
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event, Request
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support import logs

RULES = checklist(load_rules())
SERVER = {"server.up": True, "server.local": True, "server.busy": True, "server.state": "busy", "server.setup": "one"}
AMOUNTS = """duration load_time queue_time first_token_time prefill_time decode_time prompt_tokens generated_tokens
    repeated_tokens prefill_rate decode_rate decode_baseline prefill_baseline mended_decode_rate fresh_decode_rate
    cache_swap_time decode_before assured_decode_rate undrafted_decode_rate image_time repeat_time"""
SHARES = ("clock_share", "cpu_wait", "gpu_others", "gpu_busy_share")


def request(subject="server:a", **values):
    return Request(subject, {f"request.{key}": value for key, value in values.items()})


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(AMOUNTS.split()), st.just(0.0) | st.floats(0.01, 5000)),
    st.dictionaries(st.sampled_from(SHARES), st.floats(0, 1)),
)
def test_the_parts_add_up_and_no_second_is_lost_twice(values, shares):
    account = account_of(request(**values))
    lost = [loss.seconds for loss in losses_of(request(**values, **shares, changed="a flag")).items]
    assert account.total == pytest.approx(values.get("duration", account.total))
    assert min(*filter(None, account), *lost, 0, 0) == 0
    assert sum(lost) <= account.total + 1e-6


def test_an_unknown_part_says_so():
    assert account_of(request(duration=9.0)) == Account(other=9.0)
    assert account_of(request(duration=9.0, first_token_time=4.0)) == Account(decode=5.0, other=4.0)
    assert account_of(request(duration=9.0, first_token_time=4.0, queue_time=3.0)) == Account(
        queue=3, prefill=1, decode=5, other=0
    )


@pytest.mark.parametrize("first_token", [{"first_token_time": 4.8}, {}])
def test_a_wait_behind_another_prompt_is_not_also_reading(first_token):
    times = {"duration": 5.8, "queue_time": 4.1, "cache_swap_time": 0.2, "prefill_time": 4.6, "decode_time": 1.0}
    account = account_of(request(**times, **first_token))
    assert account == pytest.approx(Account(queue=4.1, cache=0.2, prefill=0.5, decode=1.0, other=0.0))


@pytest.mark.parametrize(("estimated", "lost"), [("", 1.0), ("decode_rate", 0.0)])
def test_an_estimate_loses_nothing_within_its_error(estimated, lost):
    slow = request(decode_rate=40.0, generated_tokens=200, decode_baseline=50.0, estimated=estimated)
    assert sum(loss.seconds for loss in losses_of(slow).items) == pytest.approx(lost)


def test_the_request_that_raised_an_alert_is_under_it_though_it_ended_before_the_tick():
    claim = Claim(Finding("r", "warning", "server:a", "", [], []), since=1000.0)
    assert [claim.covers(Request("server:a", {}, time)) for time in (900.0, 996.0)] == [False, True]


@pytest.mark.parametrize(("growth", "repeated"), [(100.0, 9.0), (600.0, 0.0)])
def test_a_longer_prompt_is_read_again_only_if_it_is_likely_the_same_chat(growth, repeated):
    figures = {"prompt_tokens": 1000.0, "repeated_tokens": 1000 - growth, "prompt_growth": growth, "prefill_time": 10.0}
    assert account_of(request(**figures)).repeated == repeated


def test_a_lost_cache_is_priced_and_its_own_request_is_quoted():
    misses = "".join(logs.request(task=n, prompt=5000 + 50 * n, prefill_rate=500.0) for n in range(4))
    report = logs.analyze(logs.start() + misses + logs.request(task=9, prompt=600))
    (finding,) = report["findings"]
    assert finding["time_lost"] == pytest.approx((5000 + 5050 + 5100) / 500, rel=0.01)
    assert (finding["speedup"], finding["speedup_of"]) == (pytest.approx(5.8, rel=0.02), "request")
    assert "600 tokens" not in " ".join(finding["evidence"])
    assert report["account"]["repeated"] == pytest.approx(finding["time_lost"])


def test_a_trifle_is_no_warning():
    misses = "".join(logs.request(task=n, prompt=5000, prefill_rate=2000.0, generated=2500) for n in range(5))
    assert logs.rules_in(logs.analyze(logs.start() + misses)) == set()


def test_the_costliest_comes_first_and_one_that_has_no_ground_has_no_cost():
    misses = "".join(logs.request(task=n, prompt=5000) for n in range(4))
    off = logs.start().replace("llama_context: n_ctx", "llama_context: flash_attn    = disabled\nllama_context: n_ctx")
    findings = logs.analyze(off + misses)["findings"]
    assert [each["rule"] for each in findings] == ["prompt-cache-miss", "flash-attention-off"]
    assert (findings[1]["time_lost"], findings[1]["speedup"]) == (None, None)


def test_a_cause_comes_before_its_effect_and_bears_its_cost():
    monitor, slow = (
        Monitor(RULES, Selection()),
        {"decode_rate": 20.0, "decode_baseline": 40.0, "generated_tokens": 200.0},
    )
    for tick in range(60):
        values = {"host": {}, "server:a": SERVER, "gpu:0": {"gpu.throttled_by_heat": tick >= 30}}
        points = [request(**slow)] * (tick % 5 == 0)
        report = monitor.step([Observation(values, points, time=2.0 * tick, elapsed=2.0)])
    costs = [(each.rule, each.time_lost, each.speedup) for each in report.findings]
    assert costs == [("gpu-thermal-throttle", 12 * 5.0, 2.0), ("decode-slow", None, None)]


def turns(models, load, work, pause=1.0):
    """A router loads a model for each request."""
    monitor, now, requests = Monitor(RULES, Selection()), 0.0, []
    for number, model in enumerate(models):
        subject = f"server:router/{model}"
        values = {"host": {}, subject: SERVER | {"server.launcher": "router", "server.started": number}}
        served = request(subject, duration=work, prefill_time=0.0, decode_time=work, first_token_time=0.0)
        for seconds, point in ((load, Event(subject, {"event.load": load})), (pause + work, served)):
            now += seconds
            report = monitor.step([Observation(values, [point], time=now, elapsed=seconds)])
            requests += report.requests
    return {finding.rule: finding.time_lost for finding in report.findings}, requests


@pytest.mark.parametrize(
    ("models", "work", "found"),
    [("ababab", 4.0, {"model-swapping": 48.0}), ("aaaa", 4.0, {"model-reloading": 32.0}), ("ababab", 300.0, {})],
)
def test_loads_are_judged_by_their_share_of_the_time(models, work, found):
    costs, requests = turns(models, 8.0, work)
    assert costs == found
    assert account_of(requests[-1]) == Account(load=8.0, prefill=0.0, decode=work, other=0.0)


def test_a_model_that_was_loaded_ahead_kept_nobody_waiting():
    assert account_of(turns("a", 8.0, 4.0, pause=60.0)[1][0]).load == 0


def write_log(path, build, rate, count=12, depth=100):
    chance = random.Random(build)
    requests = (logs.request(task=n, prompt=depth, decode_rate=rate * chance.gauss(1, 0.04)) for n in range(count))
    path.write_text(logs.start().replace("7000", str(build)) + "".join(requests))
    return str(path)


def compared(tmp_path, **after):
    paths = write_log(tmp_path / "a.log", 7000, 40), write_log(tmp_path / "b.log", 7100, **after)
    (model,) = json.loads(CliRunner().invoke(cli, ["compare", "--json", *paths]).stdout)["models"]
    return model["variants"][1], CliRunner().invoke(cli, ["compare", *paths]).stdout


def test_only_one_log_can_come_from_standard_input():
    result = CliRunner().invoke(cli, ["compare", "-", "-"], input="main: model loaded\n")
    assert (result.exit_code, "only one of the logs" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("after", "exceeds", "words"),
    [
        ({"rate": 32}, True, "slower, beyond the noise"),
        ({"rate": 40}, False, "within the noise"),
        ({"rate": 32, "count": 2}, None, "too few to tell"),
    ],
)
def test_two_logs_are_compared_against_their_noise(tmp_path, after, exceeds, words):
    variant, text = compared(tmp_path, **after)
    assert (variant["decode"]["exceeds_noise"], variant["decode"]["requests_before"]) == (exceeds, 12)
    assert words in text
    assert "The build went from 7000 (abcdef012) to 7100" in text


def test_unlike_depths_are_not_compared(tmp_path):
    variant, text = compared(tmp_path, rate=20, depth=6000)
    assert (variant["decode"], "no requests of like depth" in text) == (None, True)


def test_two_builds_in_one_log_do_not_share_a_median():
    old, new = logs.start() + logs.request(decode_rate=40), logs.start().replace("7000", "7100") + logs.request()
    assert [band["decode_rate"] for band in logs.analyze(old + new)["speeds"]] == [40, 25]


def test_a_queue_has_a_cost_but_promises_no_gain():
    monitor, waited = Monitor(RULES, Selection()), request(duration=6.0, queue_time=4.0, decode_time=2.0)
    for tick in range(30):
        values = {"host": {}, "server:a": SERVER | {"server.queued": 2}}
        report = monitor.step([Observation(values, [waited], time=2.0 * tick, elapsed=2.0)])
    assert [(each.rule, each.time_lost, each.speedup) for each in report.findings] == [("requests-queued", 120, None)]


def test_a_running_servers_problem_leads_though_a_stopped_ones_has_cost_more():
    rules = [rule for rule in RULES if rule.id in ("prompt-cache-miss", "small-batch")]
    monitor, small = Monitor(rules, Selection()), {"config.ubatch": 4.0, "config.batch": 4.0}
    lost = request(prompt_tokens=5000.0, cached_tokens=0.0, missed_tokens=5000.0, prefill_rate=50.0, prefill_time=100.0)
    lost.values["request.repeated_tokens"] = 5000.0

    def leading(start, values, points=()):
        seen = [Observation({"host": {}} | values, list(points), time=start + n, elapsed=5.0) for n in range(6)]
        return [each.subject for each in monitor.step(seen).findings if each.is_problem]

    assert leading(0, {"server:a": SERVER, "server:b": SERVER | small}, [lost]) == ["server:a", "server:b"]
    assert leading(9, {"server:b": SERVER | small}) == ["server:b", "server:a"]
