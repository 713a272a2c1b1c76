"""Finds the devices that each server computes on, and gives servers and requests their expected speed."""

from collections.abc import Mapping

from llama_watchdog.derive.cards import Card, Kind, card_of
from llama_watchdog.derive.demand import amount
from llama_watchdog.derive.expected import Devices, expected_signals
from llama_watchdog.derive.fit import numbers_in
from llama_watchdog.derive.placement import held_on_each, shape_of
from llama_watchdog.derive.speed import ram_bandwidth
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, known, name_of

_USUAL_BACKENDS = {"Apple": "metal"}  # the others' differ too little to guess between them


def expect_speeds(observation: Observation) -> None:
    gpus = {name: values for name, values in observation.values.items() if name.startswith(Side.GPU)}
    cards = {name: card_of(values, observation.bandwidths) for name, values in gpus.items()}
    for name, card in cards.items():
        gpus[name] |= known({"gpu.bandwidth": card.bandwidth})
    for server, values in observation.values.items():
        if not server.startswith(Side.SERVER) or values.get("server.router") or "config.pooling" in values:
            continue
        if not (devices := _devices(server, observation, cards)):
            continue
        shape, last = shape_of(observation.models.get(server), values), amount(values, "server.deep_decode_depth")
        is_working = "server.phase" in values
        depth = amount(values, "server.depth") or None if is_working else last
        values |= expected_signals(shape, values, devices, depth, last)
        for request in observation.points:
            if request.subject == server and isinstance(request, Request) and request.rate("decode"):
                signals = expected_signals(shape, values, devices, _middle(request), request.tokens("decode") / 2)
                keys = ("expected_decode_rate", "assured_decode_rate", "mended_decode_rate")
                request.values.update(known({f"request.{key}": signals.get(f"server.{key}") for key in keys}))


def devices_of(
    gpus: list[tuple[Card, float]], host: Values, server: Values, bandwidths: Mapping[str, float]
) -> Devices:
    """`host` is empty for another machine."""
    owners = next((rate for name, rate in bandwidths.items() if name.lower() == Kind.CPU), None) if host else None
    shared = next((card.bandwidth for card, _ in gpus if card.kind == Kind.UNIFIED), None)
    threads = amount(server, "config.threads") or amount(host, "host.cpu_cores")
    threads = min(threads, amount(server, "server.cpus") or threads)
    measured = ram_bandwidth(amount(host, "host.core_read_rate"), amount(host, "host.memory_read_rate"), threads)
    backend = _USUAL_BACKENDS.get(gpus[0][0].name.partition(" ")[0]) if gpus else None
    return Devices(tuple(gpus), owners or shared or measured or None, backend)


def _middle(request: Request) -> float | None:
    """Its depth halfway through the reply."""
    end = request.number("depth")
    return max(0.0, end - request.tokens("decode") / 2) if end else None


def _devices(server: Subject, observation: Observation, cards: dict[Subject, Card]) -> Devices | None:
    """None if it may compute on a device of which nothing is known."""
    values = observation.values[server]
    host = observation.values.get(HOST, {}) if values.get("server.local") else {}
    at_hand = cards if host else {}
    used = [gpu for gpu in at_hand if name_of(gpu) in str(values.get("server.gpus", "")).split()]
    if used:
        gpus = _with_parts([cards[gpu] for gpu in used], held_on_each(used, values, observation))
    elif "server.devices" in values:
        by_name = {str(observation.values[gpu].get("gpu.name")): card for gpu, card in at_hand.items()}
        names = str(values["server.devices"]).split(" + ")
        logged = [by_name.get(name) or card_of({"gpu.name": name}, observation.bandwidths) for name in names]
        gpus = _with_parts(logged, list(numbers_in(values.get("config.tensor_split") or values.get("fit.vram_split"))))
    else:
        gpus = [(card, 1.0) for card in _likeliest(list(at_hand.values()))]
    is_on_cpu = (
        values.get("server.cpu_bound") and not values.get("server.gpu_layers") and not values.get("server.offloaded")
    )
    return devices_of(gpus, host, values, observation.bandwidths) if gpus or is_on_cpu else None


def _with_parts(cards: list[Card], parts: list[float]) -> list[tuple[Card, float]]:
    parts = parts if len(parts) == len(cards) and any(parts) else [1.0] * len(cards)
    return [(card, round(part / sum(parts), 2)) for card, part in zip(cards, parts, strict=True) if part]


def _likeliest(cards: list[Card]) -> list[Card]:
    """llama.cpp takes an integrated GPU only if there is no other. Of unlike cards it may use just the slowest."""
    cards = [card for card in cards if card.kind != Kind.INTEGRATED] or cards
    slowest = min((card.bandwidth or 0 for card in cards), default=0)
    return [card._replace(bandwidth=slowest or None) for card in cards]
