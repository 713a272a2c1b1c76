"""The expected speed, and the answer that is made of it, through the whole pipeline."""

import dataclasses

import pytest

from benchmarks import expected as benchmark
from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.derive.speed import COSTS
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import GpuUse, Observation, ProcessUse
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import problems
from llama_watchdog.model.subjects import known
from llama_watchdog.model.units import GIB
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from tests.support import logs, needs
from tests.support.outlines import LARGE_MOE, LLAMA_8B, write_outline

RULES = checklist(load_rules())
CARD = {"gpu.name": "NVIDIA GeForce RTX 4070", "gpu.vram_total": 12 * GIB, "gpu.vram_free": 5 * GIB}
SERVER = {"server.name": "a", "server.up": True, "server.local": True, "server.state": "busy", "server.busy": True}
SERVER |= {"server.pid": 7, "server.setup": "one", "model.name": "heron", "config.context": 8192.0}
HEALTHY = 84  # 4.2 GB over 504 GB/s


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return read_model(write_outline(tmp_path_factory.mktemp("dense") / "m.gguf", **LLAMA_8B))


def judge(shape, *rates, card=None, server=None, vram=6, **figures):
    def observation(rate):
        request = {"decode_rate": rate, "generated_tokens": 300, "depth": 400, "alone": True} | figures
        points = [Request("server:a", known({f"request.{key}": each for key, each in request.items()}))] * bool(rate)
        values = {"host": {"host.platform": "linux"}, "gpu:0": CARD | (card or {}), "server:a": SERVER | (server or {})}
        use = GpuUse({7: ProcessUse("llama-server", vram * GIB)}, True, frozenset([7]))
        return Observation(values, points, models={"server:a": shape}, gpu_use={"gpu:0": use}, elapsed=2.0)

    return Monitor(RULES, Lasting(RULES)).step(map(observation, rates))


def outcome(report):
    return report.answer.speed, [finding.rule for finding in problems(report.findings)]


@pytest.mark.parametrize(
    ("rate", "expected"),
    [(None, ("unknown", [])), (80, ("ok", [])), (50, ("unknown", [])), (0.1, ("slow", ["below-expected"]))],
)
def test_the_answer_needs_no_history(dense, rate, expected):
    report = judge(dense, rate, rate, rate)
    assert outcome(report) == expected
    assert f"about {HEALTHY if rate else HEALTHY + 1}" in report.answer.text  # a new chat has no cache to read
    assert f"{rate} tok/s" in report.answer.text if rate else "watchdogctl probe" in report.answer.text


def test_each_request_is_held_against_its_own_depth(dense):
    (shallow,), (deep,) = (judge(dense, 80, depth=depth).requests for depth in (400, 8000))
    assert deep.number("expected_decode_rate") == pytest.approx(0.8 * shallow.number("expected_decode_rate"), rel=0.03)


@pytest.mark.parametrize(
    "setup",
    [
        {"card": {"gpu.name": "Intel Arc B580"}},
        {"card": {"gpu.name": "NVIDIA GeForce GTX 1080 Ti"}},
        {"card": {"gpu.mig": True}},
        {"server": {"config.speculative": True}},
        {"server": {"config.split_mode": "row"}},
        {"server": {"model.quantization": "BF16"}},
        {"server": {"model.bits_per_weight": 2.1}},
        {"server": {"config.context": 65536.0}, "depth": 30000},
    ],
    ids=str,
)
def test_outside_the_safe_setups_there_is_a_range_and_no_alarm(dense, setup):
    report = judge(dense, 5, 5, 5, **setup)
    assert outcome(report) == ("unknown", [])
    assert "only 5 tok/s" in report.answer.text


def test_replies_that_share_the_server_say_nothing_of_its_speed(dense):
    assert outcome(judge(dense, 9, 9, 9, alone=False)) == ("unknown", [])


def test_at_an_unknown_depth_only_a_speed_that_no_depth_explains_is_an_alarm(dense):
    long = {"config.context": 65536.0}
    assert outcome(judge(dense, 25, 25, 25, server=long, depth=None))[1] == []
    assert outcome(judge(dense, 3, 3, 3, server=long, depth=None))[1] == ["below-expected"]


def test_a_cause_explains_it(dense):
    report = judge(dense, 20, 20, 20, card={"gpu.throttled_by_heat": True})
    assert outcome(report) == ("slow", ["gpu-thermal-throttle"])
    assert {each.rule: each.explained_by for each in report.findings}["below-expected"] == "gpu-thermal-throttle"


def test_a_partial_offload_is_priced_against_all_on_the_gpu(dense):
    report = judge(dense, 15, 15, 15, server={"server.gpu_layers": 16.0}, vram=3)
    values = report.servers[0].values
    assert outcome(report) == ("slow", ["partial-offload"])
    assert values["server.expected_decode_rate"] == pytest.approx(1000 / (5.7 + 55.3), rel=0.02)  # ms on each device
    assert f"all on the GPU, it should reach about {HEALTHY}" in report.answer.text


def test_experts_that_were_moved_without_a_word_are_no_fault(tmp_path):
    shape = read_model(write_outline(tmp_path / "m.gguf", **LARGE_MOE | {"experts": 104}))
    report = judge(shape, 40, 40, 40, vram=11)
    assert (outcome(report)[1], report.servers[0].values["server.runs_on"][-7:]) == ([], "the CPU")


def test_an_encoder_in_the_file_is_not_read_for_each_token(dense, tmp_path):
    seeing = read_model(write_outline(tmp_path / "m.gguf", **LLAMA_8B, more={"v.blk.0.ffn_up": (4096, 400_000)}))
    assert judge(seeing, 80).answer == judge(dense, 80).answer


def test_a_moe_model_in_an_older_recording_gets_no_estimate(dense):
    assert "nothing to hold that against" in judge(dataclasses.replace(dense, experts=8), 50).answer.text


def on_a_3090(*rates, more=""):
    start = (
        logs.start()
        .replace("Some GPU", "NVIDIA GeForce RTX 3090")
        .replace("load_tensors: off", f"{more}load_tensors: off")
    )
    return logs.analyze(start + "".join(logs.request(decode_rate=rate) for rate in rates))


def test_a_log_is_enough():
    slow, fast = on_a_3090(0.1), on_a_3090(130)
    assert (slow["answer"]["speed"], logs.rules_in(slow)) == ("slow", {"below-expected"})
    assert (fast["answer"]["speed"], logs.rules_in(fast)) == ("ok", set())
    assert fast["requests"][0]["expected_decode_rate"] == pytest.approx(140, rel=0.02)


def test_a_log_tells_how_much_of_a_moe_model_a_token_reads():
    keys = {"n_embd": 2048, "n_ff_exp": 768, "n_expert": 32, "n_expert_used": 4, "model params": "5.30 B"}
    report = on_a_3090(130, more="".join(f"print_info: {key} = {value}\n" for key, value in keys.items()))
    assert report["starts"][0]["model"]["expert_size"] == pytest.approx(0.91 * 4.58 * GIB, rel=0.01)
    assert report["requests"][0]["expected_decode_rate"] > 230


def test_a_log_that_is_slow_throughout_is_not_called_fast_for_matching_itself():
    report = logs.analyze(logs.start() + logs.request(decode_rate=0.5) * 12)
    assert (report["answer"]["speed"], logs.rules_in(report)) == ("unknown", set())


def test_a_collapse_within_one_start_is_found_but_a_restart_starts_afresh():
    fast, slow = logs.request(decode_rate=14) * 7, logs.request(decode_rate=5) * 4
    assert logs.rules_in(logs.analyze(logs.start() + fast + slow)) == {"decode-slow"}
    assert logs.rules_in(logs.analyze(logs.start() + fast + logs.start() + slow)) == set()


def test_the_owners_table_adds_a_card(monkeypatch):
    monkeypatch.setenv("LLAMA_WATCHDOG_BANDWIDTHS", '{"some gpu": "500 GB/s"}')
    assert logs.rules_in(logs.analyze(logs.start() + logs.request(decode_rate=1))) == {"below-expected"}
    monkeypatch.setenv("LLAMA_WATCHDOG_BANDWIDTHS", '{"some gpu": 500}')
    result = logs.run_analyze(logs.start())
    assert (result.exit_code, "504GB/s" in result.output) == (2, True)


def test_the_shipped_costs_are_the_fitted_ones_and_meet_their_goal():
    runs = benchmark.read_runs(needs.shared("data/speeds"))
    assert benchmark.fitted(runs) == pytest.approx(COSTS, rel=0.02)
    median, high, alarms = benchmark.score(benchmark.ratios_by_group(runs)["core"])
    assert (median <= 0.1, high <= 0.25, alarms < 0.01) == (True, True, True)
