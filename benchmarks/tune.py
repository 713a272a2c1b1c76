"""`tune` against an exhaustive grid, on real servers, and its search against Optuna's on that grid's readings.

Usage: python -m benchmarks.tune TRAINED.gguf [CASE...]     It needs: pip install --editable ".[dev,bench]"
"""

import argparse
import itertools
import json
import math
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import optuna

from llama_watchdog.config.settings import Settings
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import Launch
from llama_watchdog.model.tuning import Changes, Command
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.tune.bench import Bench, Run
from llama_watchdog.tune.knobs import Ground
from llama_watchdog.tune.program import Program, TrialError
from llama_watchdog.tune.run import REQUEST_SHARE, prose_of
from llama_watchdog.tune.search import Search
from llama_watchdog.tune.watcher import Watcher
from llama_watchdog.tune.workload import PRESETS
from tests.support import needs
from tests.support.daemon import watchdogctl
from tests.support.model import write_model

BUDGET, ROUNDS, SEEDS, WORK = 120, 3, 50, PRESETS["chat"]
ON_THE_CPU = {
    "threads": [{"threads": "1"}, {"threads": "1", "threads_batch": "2"}, {"threads": "2"}, {"threads": "4"}],
    "ubatch": [{"ubatch": size} for size in ("16", "128", "512")],
    "flash_attention": [{"flash_attention": each} for each in ("on", "off")],
}
ON_VULKAN = {
    "placement": [
        {"gpu_layers": "0", "devices": "none"},
        *({"gpu_layers": layers} for layers in ("0", "2", "all")),
        {"gpu_layers": "all", "split_mode": "none"},
    ],
}
BAD = {"threads": "4", "ubatch": "16", "flash_attention": "off"}
TWO_DEVICES = {"GGML_VK_VISIBLE_DEVICES": "0,0", "GALLIVM_PERF": "nopt"}


class Case(NamedTuple):
    model: Path
    axes: dict[str, list[Changes]]
    starts: dict[str, Changes]
    variables: dict[str, str]


def merged(parts: object) -> Changes:
    return {key: value for part in parts for key, value in part.items()}


def measured(bench: Bench, changes: Changes, size: object) -> Run | None:
    try:
        return bench.run(changes, size, math.inf, math.inf)
    except TrialError:
        return None


def tuned(program: Program, start: Changes, config: Path, case: Case) -> dict:
    argv = [*program.launch.argv, *program.flags_of(start).split()]
    words = ["--config", config, "tune", "--json", "--budget", f"{BUDGET}s", "--", *argv]
    done = watchdogctl(*words, env=os.environ | case.variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Table:
    """A bench that answers from the grid's readings."""

    def __init__(self, runs: dict[str, Run], start: Changes) -> None:
        self.runs, self.start, self.asked = runs, start, set()

    def size_at(self, rates: object) -> object:
        return next(iter(self.runs.values())).size

    def run(self, changes: Changes, *_: object) -> Run:
        options = {"threads": "2", "ubatch": "512", "flash_attention": "on"} | self.start | changes
        options["ubatch"] = "512" if int(options["ubatch"]) > 128 else options["ubatch"]
        self.asked.add(key := key_of({name: value for name, value in options.items() if name != "batch"}))
        return self.runs[key]


def key_of(changes: Changes) -> str:
    return json.dumps(changes, sort_keys=True)


def replayed(runs: dict[str, Run], case: Case, start: Changes) -> str:
    """How much slower than the grid's best each search ends, after as many settings."""
    best, table = min(WORK.seconds(run.rates) for run in runs.values()), Table(runs, start)
    search = Search(table, Ground(start, None, (), ()), WORK, time.monotonic() + 1e6, str, lambda step: None)
    search.run()

    def cost(trial: optuna.Trial) -> float:
        parts = (steps[trial.suggest_int(axis, 0, len(steps) - 1)] for axis, steps in case.axes.items())
        return WORK.seconds(runs[key_of(merged(parts))].rates)

    theirs = []
    for seed in range(SEEDS):
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=3))
        study.optimize(cost, n_trials=len(table.asked))
        theirs.append(study.best_value)
    ours = WORK.seconds(search.best_runs[-1].rates)
    return f"{ours / best - 1:+.0%} and {median(theirs) / best - 1:+.0%}, after {len(table.asked)}"


def compare(name: str, case: Case, config: Path) -> None:
    argv = (str(needs.llama_server(9222)), "-m", str(case.model), "-c", "2048")
    program, rules = Program(Command(Launch(argv), variables=case.variables)), checklist(load_rules())
    results = {start: tuned(program, changes, config, case) for start, changes in case.starts.items()}
    with closing(Watcher(Settings(discover=False), [], program.server, rules)) as watcher:
        bench = Bench(program, watcher, WORK, prose_of(rules), BUDGET * REQUEST_SHARE)
        size, grid = measured(bench, {}, None).size, list(map(merged, itertools.product(*case.axes.values())))
        runs = {key_of(each): run for each in grid if (run := measured(bench, each, size))}
        best = json.loads(min(runs, key=lambda key: WORK.seconds(runs[key].rates)))
        ends = {start: case.starts[start] | result["settings"] for start, result in results.items()}
        # Anew and in turns, since the grid's best was picked for a fast run.
        seconds = {key_of(each): [] for each in (best, *case.starts.values(), *ends.values())}
        for _, key in itertools.product(range(ROUNDS), seconds):
            seconds[key].append(WORK.seconds(measured(bench, json.loads(key), size).rates))
    for start, result in results.items():
        at_best, at_start, at_end = (median(seconds[key_of(each)]) for each in (best, case.starts[start], ends[start]))
        tried = f"{len({each['flags'] for each in result['trials']})} ({len(result['trials'])}) of {len(grid)}"
        replay = replayed(runs, case, case.starts[start]) if case.axes is ON_THE_CPU else "-"
        cells = (name, start, result["flags"] or "none", f"{at_start / at_end:.2f}", f"{at_end / at_best - 1:+.0%}")
        print("|", " | ".join([*cells, tried, replay, program.flags_of(best)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trained", type=Path)
    parser.add_argument("cases", nargs="*")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder, starts = Path(name), {"default": {}, "bad": BAD}
        (config := folder / "config.yaml").write_text("{state_dir: ., discover: false}")
        cases = {
            "MoE": Case(write_model(folder / "moe.gguf", 4, 512, experts=8), ON_THE_CPU, starts, {}),
            "trained": Case(arguments.trained, ON_THE_CPU, starts, {}),
            "dense": Case(write_model(folder / "dense.gguf", 14, 1024), ON_THE_CPU, starts, {}),
            "Vulkan": Case(write_model(folder / "tiny.gguf"), ON_VULKAN, {"default": {}}, TWO_DEVICES),
        }
        print("| Model | From | Chosen | Gain | Over the best | Settings (starts) | Ours and Optuna | Grid's best |")
        for title in arguments.cases or cases:
            compare(title, cases[title], config)


if __name__ == "__main__":
    main()
