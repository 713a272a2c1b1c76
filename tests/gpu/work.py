"""Holds our readings against what the load is known to do, and against the cards' published bandwidth."""

from statistics import median

from llama_watchdog.derive.cards import card_of, is_virtual
from llama_watchdog.derive.gpus import describe_gpus
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.units import MIB
from tests.gpu.load import SIZE
from tests.gpu.measure import IDLE, OPEN, UPLOAD, WORK
from tests.gpu.verdict import FAILED, UNCHECKED, Verdict, shown, verdict

_OF_THE_BUS, _OF_THE_TABLE = 0.03, 0.05  # makers round, and HBM has spare lanes
_COPY_REACHES = 0.5, 1.02  # of the peak. Some 0.8 is usual, so a peak that is doubled or halved falls outside
_ALLOCATION = SIZE - 16 * MIB, SIZE + 128 * MIB  # the driver adds a little at the first launch
_BUSY, _OTHERS_ARE_IDLE, _OF_THE_SHARE = 0.5, 0.1, 0.25
_STREAM = 200e6  # bytes a second that stand out from the tolerance for PCIe traffic


def check_bandwidth(run, uuid):
    ours, theirs, load = run.last(IDLE, uuid)[0], run.cards[uuid].values, run.loads.get(uuid)
    describe_gpus(derived := Observation({"gpu:card": dict(ours)}))
    bandwidth = derived.values["gpu:card"].get("gpu.bandwidth")
    if load and not _is_slice(ours) and not theirs["gpu.unified_memory"]:
        yield _near("gpu.memory_bus", ours.get("gpu.memory_bus"), load["bus"], "CUDA", _OF_THE_BUS)
        product = (theirs["gpu.memory_clock_max"] or 0) * 2 * load["bus"] / 8
        yield _near("bandwidth by bus and clock", bandwidth, product, "CUDA's bus at nvidia-smi's clock", _OF_THE_BUS)
    else:
        yield Verdict(UNCHECKED, "gpu.memory_bus", "CUDA does not show the whole of a card with its own memory")

    listed = card_of({"gpu.name": theirs["gpu.name"], "gpu.vram_total": theirs["gpu.vram_total"] or 0}, {}).bandwidth
    if listed and "gpu.bandwidth" in ours:
        yield _near("bandwidth by the table", bandwidth, listed, "derive/cards.csv", _OF_THE_TABLE)
    else:
        yield Verdict(UNCHECKED, "bandwidth by the table", "ours is the table's" if listed else "it has no such card")

    if load and load["rate"] and bandwidth:
        least, most = _COPY_REACHES
        least = least if _is_alone(run, uuid) and not _is_slice(ours) else 0
        detail = f"a copy moves {shown(load['rate'])} of {shown(bandwidth)}; allowed {least:.0%} to {most:.0%}"
        yield verdict(least <= load["rate"] / bandwidth <= most, "bandwidth by a copy", detail)
    else:
        yield Verdict(UNCHECKED, "bandwidth by a copy", "no copy ran, or the card has no known bandwidth")


def check_load(run, uuid):
    if WORK not in run.ours or uuid not in run.loads:
        yield Verdict(UNCHECKED, "the load", "it did not run on this card")
        return
    yield from (check(run, uuid) for check in (_check_busy, _check_allocation, _check_listing, _check_share))
    if UPLOAD in run.ours and (_their_median(run, UPLOAD, uuid, "gpu.link_received") or 0) < _STREAM:
        yield Verdict(UNCHECKED, "PCIe traffic", "nvidia-smi saw too little of the upload for agreement to prove much")


def _is_slice(values):
    return bool(values.get("gpu.mig")) or is_virtual(values)


def _is_alone(run, uuid):
    return (_their_median(run, IDLE, uuid, "gpu.utilization") or 0) <= _OTHERS_ARE_IDLE


def _their_median(run, stage, uuid, name):
    values = [card.values[name] for seen in run.ours[stage] for card in run.around(seen, uuid)]
    return median(values) if values and None not in values else None


def _near(what, ours, theirs, source, share):
    is_near = bool(ours and theirs) and abs(ours - theirs) <= share * theirs
    return verdict(is_near, what, f"ours {shown(ours)}, {source} {shown(theirs)}; allowed {share:.0%}")


def _check_busy(run, uuid):
    """Two readings of an idle card would agree too easily."""
    busy, what = _their_median(run, WORK, uuid, "gpu.utilization"), "the load keeps it busy"
    if busy is None:
        return Verdict(UNCHECKED, what, "nvidia-smi shows no utilisation")
    if busy < _BUSY and not run.loads[uuid]["has_kernel"]:
        return Verdict(UNCHECKED, what, "the driver could not compile the kernel, and does not count plain copies")
    return verdict(busy >= _BUSY, what, f"nvidia-smi shows {busy:.0%}; at least {_BUSY:.0%}")


def _processes(run, stage, uuid):
    use = run.last(stage, uuid)[1]
    return use.processes if use else {}


def _listed_pid(run, uuid):
    """From inside a container the load may be listed under another pid: then it is the one that came with it."""
    if run.pid in _processes(run, WORK, uuid):
        return run.pid
    new = _processes(run, WORK, uuid).keys() - _processes(run, IDLE, uuid).keys()
    return new.pop() if len(new) == 1 else None


def _check_allocation(run, uuid):
    pid, what = _listed_pid(run, uuid), "a known allocation"
    held = [getattr(_processes(run, stage, uuid).get(pid), "vram", None) for stage in (OPEN, WORK)]
    whose = "the process's VRAM"
    if None in held:
        whose, held = "gpu.vram_used", [run.last(stage, uuid)[0].get("gpu.vram_used") for stage in (OPEN, WORK)]
    if None in held:
        return Verdict(UNCHECKED, what, "the driver gives neither the process's VRAM nor the card's")
    (least, most), growth = _ALLOCATION, held[1] - held[0]
    detail = f"{whose} grew by {growth / MIB:.0f} MiB for {SIZE // MIB}; allowed {least // MIB} to {most // MIB}"
    return verdict(least <= growth <= most, what, detail)


def _check_listing(run, uuid):
    """A list that passes for complete and lacks a server makes the rules think that the server has no GPU."""
    use, what = run.last(WORK, uuid)[1], "the load's process"
    if use is None:
        return Verdict(FAILED, what, "the source gives no list of processes")
    if run.pid in use.processes:
        return verdict(True, what, "listed under its own pid")
    belief = "takes its list for complete" if use.is_complete else "knows that its list is incomplete"
    return verdict(not use.is_complete, what, f"not listed under its own pid, and the source {belief}")


def _check_share(run, uuid):
    pid, what = _listed_pid(run, uuid), "the load's share of the time"
    uses = (seen.gpu_use.get(f"gpu:{uuid}") for seen in run.ours[WORK])
    shares = [use.processes[pid].utilization for use in uses if use and pid in use.processes]
    shares, busy = [each for each in shares if each is not None], _their_median(run, WORK, uuid, "gpu.utilization")
    if not shares or busy is None or not _is_alone(run, uuid):
        return Verdict(UNCHECKED, what, "the driver does not give it, or other programs work too")
    detail = f"ours {median(shares):.0%}, nvidia-smi's for the card {busy:.0%}; allowed {_OF_THE_SHARE:.0%}"
    return verdict(abs(median(shares) - busy) <= _OF_THE_SHARE, what, detail)
