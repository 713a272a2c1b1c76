"""The parts of `make test-gpu` that need no card."""

import pytest

from llama_watchdog.model.observation import Observation
from tests.gpu import signals, smi
from tests.gpu.measure import IDLE, Run
from tests.gpu.verdict import FAILED

BARE = "<log><driver_version>610.62 [Deprecated]</driver_version><gpu><uuid>GPU-0</uuid></gpu></log>"


def failures(check, *ours):
    """Of one reading a second, against an nvidia-smi that shows next to nothing."""
    theirs = [smi.Reading(at - 0.6, at - 0.4, smi.parse(BARE), BARE) for at in range(len(ours) + 1)]
    run = Run(theirs, {IDLE: [Observation({"gpu:GPU-0": values}, time=at) for at, values in enumerate(ours)]})
    return {each.what for each in check(run) if each.result == FAILED}


def test_each_signal_of_the_source_is_compared_or_excused():
    assert signals.signals_in_the_source() == signals.TOLERANCES.keys() | signals.NOT_IN_NVIDIA_SMI.keys()
    assert smi.parse(BARE)["GPU-0"].values.keys() == signals.TOLERANCES.keys()
    assert failures(signals.check_coverage, {"gpu.fan": 0.5, "gpu.hotspot_temperature": 70}) == {
        "gpu.hotspot_temperature"
    }


@pytest.mark.parametrize(("odd", "failed"), [(0, set()), (1, {"gpu.driver"}), (2, {"gpu.driver", "gpu.fan"})])
def test_only_a_signal_that_moves_may_miss_now_and_then(odd, failed):
    same = {name: value for name, value in smi.parse(BARE)["GPU-0"].values.items() if value is not None}
    same["gpu.driver"] = "610.62"
    readings = [same | {"gpu.driver": "610", "gpu.fan": 0.0}] * odd + [same] * (3 - odd)
    assert failures(lambda run: signals.check_signals(run, "GPU-0"), *readings) == failed


@pytest.mark.parametrize(
    ("ours", "theirs", "holds"),
    [
        (150, [100, 200], True),
        (221, [100, 200], True),
        (222, [100, 200], False),
        (78, [100, 200], False),
        (None, [None, None], True),
        (None, [0, 0], False),
        (0, [None, None], False),
        (False, [None, None], False),
        (True, [False, True], True),
    ],
)
def test_ours_must_lie_between_theirs(ours, theirs, holds):
    assert signals.agrees(ours, theirs, signals.Tolerance(1, 0.1)) == holds
