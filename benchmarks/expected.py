"""Usage: python -m benchmarks.expected FOLDER

Scores the expected speed on published runs. FOLDER has runs.tsv, models.tsv and devices.tsv.
Each author's runs are foretold by costs that were fitted without them.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from llama_watchdog.derive.cards import Kind, card_of
from llama_watchdog.derive.speed import COSTS, Share, Traits, amounts, decode_rate

FITTED_ON = ("core", "depth > 8k")
NOT_ALL_ON_A_GPU = ("partial offload", "CPU only")
ALARM = 0.5


class Run(NamedTuple):
    author: str
    group: str
    share: Share
    traits: Traits
    rate: float


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_runs(folder):
    """The healthy runs with all of the model on GPUs. A card's bandwidth is found as the product finds it."""
    models = {row.pop("name"): {key: float(cell) for key, cell in row.items()} for row in table(folder / "models.tsv")}
    rows = table(folder / "runs.tsv")
    return [
        run_of(row, models[row["model"]])
        for row in rows
        if row["status"] == "ok" and row["group"] not in NOT_ALL_ON_A_GPU
    ]


def run_of(row, model):
    unused = model["expert_params_b"] * (1 - model["experts_used"] / model["experts"]) if model["experts"] else 0
    weights = float(row["file_bytes"]) * (1 - (model["unread_params_b"] + unused) / model["params_b"])
    depth = float(row["depth"] or 0) + float(row["n_gen"] or 128) / 2
    cache = model["kv_bytes_per_token"] * depth + model["swa_bytes_per_token"] * min(depth, model["swa_window"])
    cache *= 17 / 32 if row["kv_type"] == "q8_0" else 1
    card = card_of({"gpu.name": row["device"]}, {})
    share = Share(card.kind, card.bandwidth, weights, cache, model["layers"])
    traits = Traits(row["backend"].lower(), model["experts"] > 0, row["quant"])
    return Run(row["author"], row["group"], share, traits, float(row["decode_tps"]))


def fitted(runs):
    """The costs with the least sum of relative errors, by reweighted least squares."""
    runs = [run for run in runs if run.group in FITTED_ON and run.share.kind not in (Kind.ARC, Kind.OLD)]
    times = np.array([[amounts(run.share, run.traits).get(name, 0) * run.rate for name in COSTS] for run in runs])
    scale, weights = np.array(list(COSTS.values())), np.ones(len(runs))  # the scale only keeps the columns alike
    for _ in range(30):
        costs = scale * np.linalg.lstsq(times * scale * weights[:, None], weights, rcond=None)[0]
        weights = np.maximum(abs(times @ costs - 1), 0.05) ** -0.5
    # A cost that only this author's runs have cannot be fitted, so the nearest stands in.
    return {name: cost or costs[0] for name, cost in zip(COSTS, costs, strict=True)}


def ratios_by_group(runs):
    """Measured over expected."""
    ratios = defaultdict(list)
    for author in sorted({run.author for run in runs}):
        costs = fitted([run for run in runs if run.author != author])
        for run in (run for run in runs if run.author == author):
            ratios[run.group].append(run.rate / decode_rate([run.share], run.traits, costs))
    return {group: np.array(values) for group, values in ratios.items()}


def score(ratios):
    """The median error, its 90th percentile, and the share of false alarms."""
    errors = abs(1 / ratios - 1)
    return np.median(errors), np.percentile(errors, 90), np.mean(ratios < ALARM)


def main():
    runs = read_runs(Path(sys.argv[1]))
    print(f"{'Set-ups':<24}{'Runs':>5}{'Median':>8}{'90th':>8}{'Under half':>12}{'0.7 to 1.3':>12}")
    for group, ratios in sorted(ratios_by_group(runs).items()):
        median, high, alarms = score(ratios)
        within = np.mean(abs(ratios - 1) <= 0.3)
        print(f"{group:<24}{len(ratios):>5}{median:>8.1%}{high:>8.1%}{alarms:>12.1%}{within:>12.0%}")
    print("Fitted on all:", ", ".join(f"{name} {cost:.4g}" for name, cost in fitted(runs).items()))


if __name__ == "__main__":
    main()
