"""Which GPUs each server uses, and whose the VRAM is."""

from llama_watchdog.signals.samples import GpuUse, Observation, Subject, Values, name_of


def attribute_gpus(observation: Observation) -> None:
    """Adds server.gpus, server.vram and gpu.vram_others, where the drivers' process lists settle them."""
    servers = {int(values["server.pid"]): values for values in observation.values.values() if "server.pid" in values}
    for pid, values in servers.items():
        values |= _server_share(pid, observation.gpu_use)
    for gpu, use in observation.gpu_use.items():
        values = observation.values[gpu]
        ours = [use.memory_by_pid[pid] for pid in servers if pid in use.memory_by_pid]
        if "gpu.vram_used" in values and None not in ours and (ours or use.complete):
            values["gpu.vram_others"] = max(0.0, float(values["gpu.vram_used"]) - sum(filter(None, ours)))


def _server_share(pid: int, gpu_use: dict[Subject, GpuUse]) -> Values:
    held = {gpu: use.memory_by_pid[pid] for gpu, use in gpu_use.items() if pid in use.memory_by_pid}
    if not held and not (gpu_use and all(use.complete for use in gpu_use.values())):
        return {}
    values: Values = {"server.gpus": " ".join(sorted(map(name_of, held)))}
    if None not in held.values():
        values["server.vram"] = sum(filter(None, held.values()))
    return values
