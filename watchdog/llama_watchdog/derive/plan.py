"""How a model that is not running yet would lie on a machine's GPUs, and how fast it would be."""

from dataclasses import dataclass, replace

from llama_watchdog.derive.cards import Card
from llama_watchdog.derive.dealing import Gpus, needs, usual_deal
from llama_watchdog.derive.demand import Demand, amount, demand_of, load_of, vram_of
from llama_watchdog.derive.devices import devices_of
from llama_watchdog.derive.expected import expected_signals
from llama_watchdog.derive.fit import MARGIN, Offload, best_offload, largest_context, numbers_in
from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.subjects import Values


@dataclass(frozen=True)
class Machine:
    cards: list[Card]
    free: list[float]  # of each card
    is_ordered: bool  # as llama.cpp will number them
    ram: float | None
    host: Values  # empty for another machine
    bandwidths: dict[str, float]

    @property
    def emptied(self) -> "Machine":
        """With no other program on its cards."""
        return replace(
            self, free=[max(free, card.memory or 0) for card, free in zip(self.cards, self.free, strict=True)]
        )


@dataclass(frozen=True)
class Plan:
    context: int
    fits: bool  # all of it is on the GPUs, but for what the owner keeps off them
    offload: Offload
    needed: list[float]  # on each card
    ram_needed: float
    whole: float  # the VRAM that all of it would take
    fresh: Values  # the signals of its expected speed in a new chat
    full: Values  # and with the context full
    exceeds_ram: bool = False  # it would be read from disk, at no speed that can be told


def plan(shape: ModelShape, config: Values, machine: Machine, context: int) -> Plan:
    """`config` has the config.* signals of the owner's flags. The shape's cache must be one that can be sized."""
    values = shape.signals() | config | {"config.context": float(context)}
    demand, gpus = _demand(shape, values, machine), _gpus(values, machine)
    most = int(values.get("config.gpu_layers", demand.layers))
    offload = best_offload(demand, demand.present, gpus, most) if machine.cards else Offload(0)
    fits = 0 < offload.layers == min(most, demand.layers) and offload.cpu_experts <= demand.cpu_experts
    load = load_of(demand, demand.present, offload.cpu_experts, demand.layers - offload.layers)
    needed = needs(load, offload.split or usual_deal(load, gpus)) if offload.layers else [0.0] * len(machine.cards)
    everything = load_of(demand._replace(cpu_experts=0, weights=shape.gpu_weights, kv_offload=True), demand.present)
    on_gpus = sum(load.layers) if offload.layers else 0.0
    ram_needed = shape.host_weights + max(0.0, sum(everything.layers) - on_gpus)

    is_shared = any(card.shares_ram for card in machine.cards)
    whole = vram_of(demand, demand.present)
    if machine.ram and ram_needed + sum(needed) * is_shared > machine.ram:
        return Plan(context, fits, offload, needed, ram_needed, whole, {}, {}, exceeds_ram=True)

    values |= {"server.gpu_layers": float(offload.layers)}
    values |= {"config.cpu_expert_layers": float(max(offload.cpu_experts, demand.cpu_experts))}
    parts = needed if any(needed) else machine.free
    used = [(card, part) for card, part in zip(machine.cards, parts, strict=True) if part]
    devices = devices_of(used, machine.host, values, machine.bandwidths)
    fresh, full = (expected_signals(shape, values, devices, depth) for depth in (0, context / demand.present.streams))
    return Plan(context, fits, offload, needed, ram_needed, whole, fresh, full)


def roomiest_context(shape: ModelShape, config: Values, machine: Machine, most: int) -> int:
    """The largest with which all of it is on the GPUs, or 0."""
    values = shape.signals() | config | {"config.context": float(most)}
    demand = _demand(shape, values, machine)
    return largest_context(demand, demand.present, _gpus(values, machine), most) if machine.cards else 0


def _demand(shape: ModelShape, values: Values, machine: Machine) -> Demand:
    # With no -np, recent builds share one cache among four slots.
    slots: Values = {} if amount(values, "config.slots") else {"config.slots": 4.0, "config.kv_unified": True}
    demand = demand_of(shape, slots | values, max(1, len(machine.cards)))
    assert demand
    return demand


def _gpus(values: Values, machine: Machine) -> Gpus:
    return Gpus(tuple(machine.free), MARGIN, numbers_in(values.get("config.tensor_split")), machine.is_ordered)
