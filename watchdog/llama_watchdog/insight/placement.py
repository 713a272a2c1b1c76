"""Where a server's model is, from its log or else from its VRAM."""

from llama_watchdog.signals.samples import HOST, Observation, Side, Values, known


def surely_has_no_gpu(observation: Observation) -> bool:
    """Linux lists the cards of all three vendors. Elsewhere, or if a driver fails, an unlisted one may be at work."""
    sees_all = observation.values.get(HOST, {}).get("host.platform") == "linux"
    sees_all = sees_all and not any("gpu." in spot.signals for spot in observation.blind_spots)
    return sees_all and not any(subject.startswith(Side.GPU) for subject in observation.values)


def place_models(observation: Observation) -> None:
    has_no_gpu = surely_has_no_gpu(observation)
    for subject, values in observation.values.items():
        if subject.startswith(Side.SERVER):
            share = _gpu_share(values)
            values |= known({"server.gpu_share": share, "server.cpu_bound": _is_cpu_bound(values, share, has_no_gpu)})


def _gpu_share(values: Values) -> float | None:
    """At most this much of the weights is on a GPU, since the KV cache and buffers take VRAM too."""
    vram, size = values.get("server.vram", values.get("server.vram_at_most")), values.get("model.size")
    if vram is None or not size or values.get("server.state") not in ("idle", "busy"):
        return None
    return min(1.0, (float(vram) + float(values.get("server.vram_spill", 0))) / float(size))


def _is_cpu_bound(values: Values, gpu_share: float | None, has_no_gpu: bool) -> bool | None:
    if values.get("config.experts_on_cpu") or values.get("config.gpu_layers") == 0:
        return True
    if "server.gpu_layers" in values and "model.layers" in values:
        return float(values["server.gpu_layers"]) < float(values["model.layers"])
    if gpu_share is not None and (gpu_share < 0.7 or "server.vram" in values):
        return gpu_share < 0.7  # an embedding table, which stays in host memory, can be a quarter of a small model
    if values.get("server.gpu_found") is False:
        return True
    return True if has_no_gpu and values.get("server.local") and "server.gpu_found" not in values else None
