"""Watches the cards as `doctor` does, with nvidia-smi before and after each reading, while the load comes and goes."""

import os
import time
from bisect import bisect_left, bisect_right
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from llama_watchdog.child import Child, ChildError
from llama_watchdog.config.settings import Settings
from llama_watchdog.pipeline.feeds.live import watch
from tests.gpu import smi

ROOT = Path(__file__).resolve().parents[2]
IDLE, OPEN, WORK, UPLOAD = "idle", "with a context", "under load", "during an upload"
_STAGES = ((OPEN, "open", 1 / 12), (WORK, "work", 1), (UPLOAD, "upload", 1 / 6))  # with its order, and its length
_FEWEST_READINGS = 3
_PATIENCE = 30


@dataclass
class Run:
    theirs: list  # of nvidia-smi's readings, in the order of time
    ours: dict = field(default_factory=dict)  # observations, by stage
    pid: int | None = None  # of the load
    loads: dict = field(default_factory=dict)  # what the load tells of each card that it works on, by UUID
    errors: list = field(default_factory=list)

    @property
    def cards(self):
        return self.theirs[0].cards

    def around(self, seen, uuid, lag=0):
        """nvidia-smi's views of a card, from just before our reading to just after. `lag` reaches further back."""
        at = seen.last_readings.get(f"gpu:{uuid}", (seen.time,))[0]
        first = bisect_right(self.theirs, at, key=lambda reading: reading.ended) - 1
        last = bisect_left(self.theirs, at, key=lambda reading: reading.began)
        return [each.cards[uuid] for each in self.theirs[max(0, first - lag) : last + 1] if uuid in each.cards]

    def last(self, stage, uuid):
        """Our last signals and process list of a stage, by when the card has settled."""
        seen = self.ours[stage][-1]
        return seen.values.get(f"gpu:{uuid}", {}), seen.gpu_use.get(f"gpu:{uuid}")


def measure(first, seconds):
    """`first` is a reading of nvidia-smi's, and `seconds` is how long the cards work."""
    run = Run([first])
    # With many cards nvidia-smi takes seconds, and the collector drops a reading that is a few intervals old.
    interval = max(seconds / 90, min(first.ended - first.began, 5))
    with closing(watch(Settings(discover=False), [], float("inf"), interval)) as feed:
        try:
            _wait_for_the_driver(feed)
            _watch_stage(run, feed, IDLE, seconds / 6)
            _watch_load(run, feed, seconds)
        except (smi.SmiError, ChildError) as error:
            run.errors.append(str(error))
    return run


def _wait_for_the_driver(feed):
    """Without persistence mode, opening the cards may take longer than the first reading waits."""
    deadline = time.monotonic() + _PATIENCE
    for seen in feed:
        is_late = any("takes too long" in spot.problem for spot in seen.blind_spots)
        if not is_late or time.monotonic() > deadline:
            return


def _watch_stage(run, feed, stage, seconds):
    print(f"Reading the cards {stage}.", flush=True)
    observations, deadline = [], time.monotonic() + seconds
    run.theirs.append(smi.read())
    while len(observations) < _FEWEST_READINGS or time.monotonic() < deadline:
        observations.append(next(feed))
        run.theirs.append(smi.read())
    run.ours[stage] = observations


def _watch_load(run, feed, seconds):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with closing(Child("tests.gpu.load", os.environ | {"PYTHONPATH": path})) as child:
        for stage, order, length in _STAGES:
            _order(run, child, order)
            _watch_stage(run, feed, stage, seconds * length)
        _order(run, child, "stop")


def _order(run, child, order):
    try:
        answer = child.ask(order, _PATIENCE)
    except ChildError as error:
        answer = {"error": f"it {error}"}
    if error := answer.get("error") or next((card["error"] for card in answer["cards"] if card["error"]), None):
        raise ChildError(f"The load failed: {error}")
    run.pid, run.loads = answer["pid"], {_uuid_of(card, run.cards): card for card in answer["cards"]}
    if None in run.loads or not run.loads:
        raise ChildError("The load failed: CUDA's cards are not those that nvidia-smi lists")


def _uuid_of(load, cards):
    """A MIG instance may have a UUID of its own. nvidia-smi pads the address with more zeros."""
    at_address = (uuid for uuid, card in cards.items() if card.address.lower().endswith(load["address"].lower()))
    return load["uuid"] if load["uuid"] in cards else next(at_address, None)
