"""The search, on a made-up machine whose best settings are known. tests/live/test_tune.py has real servers."""

import math
import random
import time

import pytest

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.tuning import Rates
from llama_watchdog.model.units import GIB
from llama_watchdog.runtimes.llama_server.program import Device
from llama_watchdog.runtimes.ollama.fixes import LACKING
from llama_watchdog.tune.bench import GivenUpError, Run
from llama_watchdog.tune.knobs import Ground
from llama_watchdog.tune.program import TrialError, TuneError
from llama_watchdog.tune.run import outcome_of
from llama_watchdog.tune.search import Search, exceeds_noise
from llama_watchdog.tune.watcher import Judgement
from llama_watchdog.tune.workload import PRESETS, Size, size_for
from tests.support.outlines import write_outline

SIZE = Size(0, 4096, 64)
HOST = {"host.cpus": 16.0, "host.cpu_cores": 8.0, "config.context": 8192.0, "model.layers": 33.0}
OWN = {"threads": "8", "ubatch": "512", "gpu_layers": "0"}
CARD = Device("CUDA0", "NVIDIA GeForce RTX 3060", 12 * GIB, 4 * GIB)


class Machine:
    def __init__(self, own, speed, noise=0.0, seed=0, spoiled=lambda options: {}, advice=None):
        self.own, self.speed, self.spoiled, self.advice = own, speed, spoiled, advice or {}
        self.chance, self.noise = random.Random(seed), noise

    def size_at(self, rates):
        return SIZE

    def run(self, changes, size, deadline, patience):
        options = OWN | self.own | changes
        speed = self.speed(options) * self.chance.lognormvariate(0, self.noise)
        layers = float(options["gpu_layers"].replace("all", "33"))
        values = HOST | {"config.threads": float(options["threads"]), "server.gpu_layers": layers}
        spoiled = {by: FindingReport(rule, "warning", "host", "", [], []) for by, rule in self.spoiled(options).items()}
        return Run(Rates(20 * speed, speed), SIZE, Judgement(values, self.advice, spoiled), 0.0, 0.0)


def searched(machine, shape=None, devices=(), lacks=()):
    ground = Ground(machine.own, shape, devices, lacks, best=HOST)
    search = Search(machine, ground, PRESETS["chat"], time.monotonic() + 600, str, lambda step: None)
    search.run()
    return search


def peaked(options):
    return 100 / (1 + abs(math.log(int(options["threads"]) / 4))) / (1 + abs(math.log(int(options["ubatch"]) / 2048)))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return read_model(write_outline(tmp_path_factory.mktemp("dense") / "m.gguf", 32, 4096, 14336, 32000))


@pytest.fixture(scope="module")
def moe(tmp_path_factory):
    return read_model(write_outline(tmp_path_factory.mktemp("moe") / "m.gguf", 32, 2048, 768, 32000, 64, 4))


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_peak_through_noise_and_proves_it(seed):
    search = searched(Machine({}, peaked, noise=0.01, seed=seed))
    assert (search.best["threads"], search.best["ubatch"]) == ("4", "2048")
    assert exceeds_noise(search.speedups)
    assert [bool(each.settings) for each in search.trials if each.stage == "final"][:4] == [False, True, True, False]


def test_a_gain_that_one_unlucky_run_hid_is_found_at_the_second_look():
    luck = iter([0.8])

    def speed(options):
        return 60 * next(luck, 1) if options.get("flash_attention") == "off" else 50

    assert searched(Machine({}, speed)).best == {"flash_attention": "off"}


def test_noise_alone_is_seldom_taken_for_a_gain():
    searches = [searched(Machine({}, lambda options: 50, noise=0.1, seed=seed)) for seed in range(200)]
    assert sum(bool(each.best) for each in searches) > 50
    assert sum(exceeds_noise(each.speedups) for each in searches) <= 10


def test_findings_are_tried_first_but_never_the_context_or_the_cache():
    advice = {"threads": "4.0", "context": "1024", "cache_type_k": "q4_0"}
    search = searched(Machine({}, peaked, advice=advice))
    assert search.trials[1].settings == {"threads": "4"}
    assert not any(each.settings.keys() & {"context", "cache_type_k"} for each in search.trials)


def test_a_start_that_fails_is_reported_and_the_search_goes_on():
    def speed(options):
        if options["threads"] in ("8", "16"):
            raise TrialError("it did not start")
        return peaked(options)

    search = searched(Machine({}, speed))
    assert (search.trials[0].error, search.originals, search.best["ubatch"]) == ("it did not start", [], "2048")


def test_a_faster_trial_that_spills_does_not_count():
    def spills(options):
        return {"settings": "vram-spill"} if int(options["ubatch"]) > 1024 else {}

    search = searched(Machine({}, peaked, spoiled=spills))
    assert search.best["ubatch"] == "1024"
    assert [each.error for each in search.trials if each.error] == ["it does not count, for vram-spill"]


def test_the_owners_settings_count_although_they_spill_but_not_on_a_hot_card():
    assert searched(Machine({}, peaked, spoiled=lambda options: {"settings": "vram-spill"})).originals
    with pytest.raises(TuneError, match="while gpu-thermal-throttle stands"):
        searched(Machine({}, peaked, spoiled=lambda options: {"machine": "gpu-thermal-throttle"}))


def verdict(machine):
    return outcome_of(searched(machine), PRESETS["chat"])[:2]


def test_the_owners_settings_are_as_good_as_any_only_if_the_others_were_measured():
    def busy(*keys):
        return lambda options: {"machine": "cpu-contention"} if any(options.get(k) != OWN.get(k) for k in keys) else {}

    assert verdict(Machine({}, lambda options: 50)) == ("same", {})
    assert verdict(Machine({}, peaked, spoiled=busy("threads", "ubatch", "flash_attention"))) == ("unconfirmed", {})
    assert verdict(Machine({}, lambda options: 50, spoiled=busy("threads"))) == ("unconfirmed", {})


@pytest.mark.parametrize(("rules", "expected"), [({}, "same"), ({"machine": "cpu-contention"}, "unconfirmed")])
def test_a_trial_that_is_given_up_on_a_busy_machine_proves_nothing(rules, expected):
    def speed(options):
        if options != OWN:
            spoiled = {by: FindingReport(rule, "warning", "host", "", [], []) for by, rule in rules.items()}
            raise GivenUpError(Judgement({}, {}, spoiled))
        return 50

    assert verdict(Machine({}, speed)) == (expected, {})


def by_layers(options):
    return 10 * 1.3 ** float(options["gpu_layers"].replace("all", "33"))


def test_the_fit_bounds_the_layers_holds_the_context_and_offers_a_small_cache_apart(dense):
    search = searched(Machine({"gpu_layers": "2", "context": "65536"}, by_layers), dense, [CARD])
    tried = [int(each.settings.get("gpu_layers", 2)) for each in search.trials if each.stage != "offer"]
    assert 2 < int(search.best["gpu_layers"]) == max(tried) < 16
    assert search.best.keys() == {"gpu_layers"}
    assert (search.offer[0]["cache_type_v"], search.offer[1] > 1) == ("q8_0", True)
    assert searched(Machine({"gpu_layers": "2"}, by_layers), dense, [CARD]).best["context"] == "8192"


def test_experts_go_to_the_cpu_before_layers_unless_the_launcher_cannot_say_so(moe):
    own = {"gpu_layers": "2", "context": "4096"}
    best = searched(Machine(own, by_layers), moe, [CARD]).best
    assert (best["gpu_layers"], 0 < int(best["cpu_expert_layers"]) < 32) == ("all", True)
    assert not any(
        each.settings.keys() & set(LACKING) for each in searched(Machine(own, by_layers), moe, [CARD], LACKING).trials
    )


@pytest.mark.parametrize(("free", "alone"), [(12 * GIB, True), (4 * GIB, False)])
def test_one_card_is_tried_only_if_the_model_fits_it(dense, free, alone):
    cards = [CARD._replace(free=free)] * 2
    machine = Machine({"gpu_layers": "all", "context": "4096"}, lambda it: 60 if it.get("split_mode") == "none" else 50)
    search = searched(machine, dense, cards)
    assert (search.best.get("split_mode") == "none") is alone
    assert not any("threads" in each.settings for each in search.trials)


def test_a_trial_fits_its_time_and_its_context():
    assert size_for(PRESETS["chat"], Rates(1000, 50), 2, 32768) == Size(2976, 1024, 40)
    assert sum(size_for(PRESETS["prompts"], Rates(1e6, 1e4), 2, 2048)) <= 2048
    assert size_for(PRESETS["chat"], Rates(5, 1), 2, 4096) == Size(0, 128, 16)
