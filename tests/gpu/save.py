"""The files that a run leaves: a recording for tests/recordings/, and nvidia-smi's readings beside it."""

import json
import re
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.feeds.recording import read_recording, write_recording
from tests.gpu import smi
from tests.gpu.measure import ROOT, WORK
from tests.gpu.rules import as_a_server, judge, warnings_of
from tests.gpu.verdict import verdict


def name_of(run):
    card = next(iter(run.cards.values())).values
    return "-".join(re.findall(r"[a-z0-9]+", f"{card['gpu.name']} {card['gpu.driver']}".lower()))


def save_recording(run, folder):
    """Gives the verdict on a replay of what was saved."""
    observations, path = as_a_server(run), folder / f"{name_of(run)}.rec"
    anonymiser = Anonymiser((values for seen in observations for values in seen.values.values()), ())
    with path.open("wb") as file, _as_installed():
        write_recording(file, [anonymiser.observation(seen) for seen in observations])
    path.with_suffix(".yaml").write_text(_expectation(run))
    with path.open("rb") as file:
        warnings = [finding.rule for finding in warnings_of(judge(read_recording(file)))]
    return verdict(not warnings, "a replay of the recording", ", ".join(warnings) or "no warning")


def save_nvidia_smi(run, folder):
    """Every reading as figures, and one whole output each from idle and from under load."""
    lines = (
        {"began": each.began, "ended": each.ended, "values": card.values, "processes": card.processes}
        for each in run.theirs
        for card in each.cards.values()
    )
    (folder / f"{name_of(run)}.nvidia-smi.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    outputs = {"idle": run.theirs[0]}
    if WORK in run.ours:
        outputs["load"] = [each for each in run.theirs if each.began <= run.ours[WORK][-1].time][-1]
    for word, reading in outputs.items():
        (folder / f"{name_of(run)}.nvidia-smi-{word}.xml").write_text(smi.anonymous(reading.xml))


def _expectation(run):
    """What is so of a healthy card, whatever a replay says. No request was made, so there is no speed."""
    cards = [card.values for card in run.cards.values()]
    names = ", ".join(str(card["gpu.name"]) for card in cards)
    return (
        f"# {names}, driver {cards[0]['gpu.driver']}. The server is the load of `make test-gpu`.\n"
        "warnings: []\nspeed: unknown\n"
    )


@contextmanager
def _as_installed():
    """A recording names the installed version, and this Python may have only the dependencies."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory() as folder:
        (info := Path(folder, f"llama_watchdog-{project['version']}.dist-info")).mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        sys.path.insert(0, folder)
        try:
            yield
        finally:
            sys.path.remove(folder)
