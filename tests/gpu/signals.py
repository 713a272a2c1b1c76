"""Holds each signal of the NVIDIA source, and each process's VRAM, against nvidia-smi's."""

import re
from pathlib import Path
from typing import NamedTuple

from llama_watchdog.collect.gpu import nvidia
from llama_watchdog.model.units import MIB
from tests.gpu.verdict import FAILED, UNCHECKED, Verdict, shown, verdict


class Tolerance(NamedTuple):
    """How far ours may lie outside nvidia-smi's readings before and after it: an amount, plus a share of theirs."""

    amount: float = 0
    share: float = 0
    misses: float = 0  # the share of a stage's readings that may lie further out, since a spike can fall between two
    lag: int = 0  # the readings for which the source keeps a value


EXACT = Tolerance()
_MOVES, _KEPT = 1 / 3, 5
_DEGREES, _FLAG = Tolerance(2, misses=_MOVES), Tolerance(misses=_MOVES)
_CLOCK, _VRAM = Tolerance(share=0.05, misses=_MOVES), Tolerance(16 * MIB, misses=_MOVES)
_LINK, _TRAFFIC = Tolerance(share=0.001, misses=_MOVES, lag=_KEPT), Tolerance(50e6, 0.3, _MOVES)
_PROCESS = Tolerance(2 * MIB, misses=_MOVES)

TOLERANCES = {
    "gpu.vendor": EXACT,
    "gpu.index": EXACT,
    "gpu.name": EXACT,
    "gpu.driver": EXACT,
    "gpu.cuda_version": EXACT,
    "gpu.asleep": EXACT,
    "gpu.fault": EXACT,
    "gpu.licensed": EXACT,
    "gpu.mig": EXACT,
    "gpu.unified_memory": EXACT,
    "gpu.temperature": _DEGREES,
    "gpu.temperature_limit": _DEGREES,
    "gpu.temperature_margin": _DEGREES,
    "gpu.memory_temperature": _DEGREES._replace(lag=_KEPT),
    "gpu.fan": Tolerance(0.03, misses=_MOVES, lag=_KEPT),
    "gpu.clock": _CLOCK,
    "gpu.clock_max": EXACT,
    "gpu.memory_clock": _CLOCK._replace(share=0.01),
    "gpu.memory_clock_max": EXACT,
    "gpu.utilization": Tolerance(0.1, misses=_MOVES),
    "gpu.throttled_by_heat": _FLAG,
    "gpu.throttled_by_power": _FLAG,
    "gpu.power_brake": _FLAG,
    "gpu.power": Tolerance(3, 0.05, _MOVES),
    "gpu.power_limit": Tolerance(0.01, 0.01, _MOVES),  # a laptop's follows what the CPU draws
    "gpu.power_limit_default": Tolerance(0.01),
    "gpu.power_limit_min": Tolerance(0.01),
    "gpu.vram_total": Tolerance(MIB),
    "gpu.vram_used": _VRAM,
    "gpu.vram_free": _VRAM,
    "gpu.link_generation": _LINK,
    "gpu.link_width": _LINK,
    "gpu.link_rate": _LINK,
    "gpu.link_rate_max": Tolerance(share=0.001),
    "gpu.link_received": _TRAFFIC,
    "gpu.link_sent": _TRAFFIC,
}
NOT_IN_NVIDIA_SMI = {
    "gpu.memory_bus": "held against CUDA's figure",
    "gpu.bandwidth": "held against bus width and clock, the table of cards, and the speed of a copy",
    "gpu.xid": "only a fault of the card or of a program makes one",
}
_UNLISTED = "not listed"


def signals_in_the_source():
    """By its text, since no one card gives them all."""
    folder = Path(nvidia.__file__).parent
    files = [*folder.glob("nvidia*.py"), *folder.glob("nvml_*.py"), folder / "pcie.py", folder / "sleep.py"]
    return {name for file in files for name in re.findall(r"""["'](gpu\.\w+)["']""", file.read_text())}


def check_coverage(run):
    cards = (seen.values.get(f"gpu:{uuid}", {}) for stage in run.ours.values() for seen in stage for uuid in run.cards)
    for name in sorted(signals_in_the_source().union(*cards) - TOLERANCES.keys() - NOT_IN_NVIDIA_SMI.keys()):
        yield Verdict(FAILED, name, "the source gives it, and tests/gpu/signals.py neither compares nor excuses it")
    yield Verdict(UNCHECKED, "gpu.xid", NOT_IN_NVIDIA_SMI["gpu.xid"])


def check_signals(run, uuid):
    for name, tolerance in TOLERANCES.items():

        def pair(seen, name=name, lag=tolerance.lag):
            theirs = [card.values[name] for card in run.around(seen, uuid, lag)]
            return seen.values.get(f"gpu:{uuid}", {}).get(name), theirs

        yield _compare(run, name, pair, tolerance)


def check_processes(run, uuid):
    uses = [seen.gpu_use.get(f"gpu:{uuid}") for stage in run.ours.values() for seen in stage]
    ours = {pid for use in uses if use for pid in use.processes}
    if run.cards[uuid].values["gpu.mig"] and not ours:
        yield Verdict(UNCHECKED, "processes", "under MIG, the whole card's list takes root")
        return
    for pid in sorted(ours.union(*(each.cards[uuid].processes for each in run.theirs if uuid in each.cards))):

        def pair(seen, pid=pid):
            use = seen.gpu_use.get(f"gpu:{uuid}")
            theirs = [card.processes.get(pid, _UNLISTED) for card in run.around(seen, uuid)]
            return use.processes[pid].vram if use and pid in use.processes else _UNLISTED, theirs

        yield _compare(run, f"VRAM of process {pid}", pair, _PROCESS)


def agrees(ours, theirs, tolerance):
    """Unknown, a text or a flag must be one of theirs."""
    numbers = [each for each in theirs if _is_number(each)]
    if not _is_number(ours) or not numbers:
        return any(ours == each and type(ours) is type(each) for each in theirs)
    slack = tolerance.amount + tolerance.share * max(map(abs, numbers))
    return min(numbers) - slack <= ours <= max(numbers) + slack


def _is_number(value):
    return type(value) in (int, float)


def _compare(run, what, pair, tolerance):
    differences, values = [], []
    for stage, observations in run.ours.items():
        pairs = [pair(seen) for seen in observations]
        misses = [(ours, theirs) for ours, theirs in pairs if not agrees(ours, theirs, tolerance)]
        values.append(shown(pairs[-1][0]))
        if len(misses) > tolerance.misses * len(pairs):
            ours, theirs = misses[-1]
            figures = f"ours {shown(ours)}, nvidia-smi {' and '.join(dict.fromkeys(map(shown, theirs))) or 'no card'}"
            differences.append(f"{stage}: {figures} ({len(misses)} of {len(pairs)} readings)")
    allowed = f"; allowed {tolerance.amount:g} + {tolerance.share:.1%}" if tolerance.amount or tolerance.share else ""
    return verdict(not differences, what, "; ".join(differences) + allowed if differences else _series(values))


def _series(values):
    return values[0] if len(set(values)) == 1 else ", ".join(values)
