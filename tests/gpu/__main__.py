"""`make test-gpu`: holds the NVIDIA source against nvidia-smi on this machine's cards, idle and under load."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from tests.gpu import smi
from tests.gpu.measure import IDLE, ROOT, measure
from tests.gpu.rules import check_rules
from tests.gpu.save import name_of, save_nvidia_smi, save_recording
from tests.gpu.signals import check_coverage, check_processes, check_signals
from tests.gpu.verdict import FAILED, OK, UNCHECKED, Verdict
from tests.gpu.work import check_bandwidth, check_load

_OF_A_CARD = (check_signals, check_processes, check_bandwidth, check_load, check_rules)


def main():
    parser = argparse.ArgumentParser(prog="make test-gpu", description=__doc__)
    parser.add_argument("--seconds", type=float, default=90, help="how long the cards work; the default is 90")
    seconds = parser.parse_args().seconds
    try:
        first = smi.read()
    except smi.SmiError as error:
        sys.exit(f"make test-gpu needs an NVIDIA card and its driver, but {error}")
    folder = Path(os.environ.get("OUT") or ROOT / "gpu-results")
    folder.mkdir(parents=True, exist_ok=True)

    run = measure(first, seconds)
    save_nvidia_smi(run, folder)
    whole = [*_troubles(run), *check_coverage(run), *([save_recording(run, folder)] if IDLE in run.ours else [])]
    sections = {**dict(_cards(run)), "All cards": whole}
    report = _report(sections, run)
    (folder / f"{name_of(run)}.txt").write_text(report)
    print(f"\n{report}The recording, nvidia-smi's readings and this report are in {folder}.")
    sys.exit(any(each.result == FAILED for verdicts in sections.values() for each in verdicts))


def _cards(run):
    for uuid, card in run.cards.items() if IDLE in run.ours else ():
        title = f"GPU {card.values['gpu.index']}: {card.values['gpu.name']}"
        yield title, [each for check in _OF_A_CARD for each in check(run, uuid)]


def _troubles(run):
    observations = [seen for stage in run.ours.values() for seen in stage]
    problems = {spot.problem for seen in observations for spot in seen.blind_spots if "NVIDIA" in spot.problem}
    ours = {gpu for seen in observations for gpu, card in seen.gpus.items() if card.get("gpu.vendor") == "nvidia"}
    if extra := ours - {f"gpu:{uuid}" for uuid in run.cards}:
        problems.add(f"The source has cards that nvidia-smi does not list: {len(extra)}.")
    return [Verdict(FAILED, "the run", problem) for problem in [*run.errors, *sorted(problems)]]


def _report(sections, run):
    lines = [f"Several figures are ours at the end of each stage: {', '.join(run.ours)}."]
    for title, verdicts in sections.items():
        in_order = sorted(verdicts, key=lambda each: (OK, UNCHECKED, FAILED).index(each.result))
        lines += ["", title, *(f"  {each.result:<9}  {each.what:<29}  {each.detail}" for each in in_order)]
    counts = Counter(each.result for verdicts in sections.values() for each in verdicts)
    return "\n".join([*lines, "", f"{counts[FAILED]} failed, {counts[OK]} ok, {counts[UNCHECKED]} unchecked.", ""])


if __name__ == "__main__":
    main()
