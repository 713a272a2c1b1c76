"""Signals that reconcile several others, so that no rule has to choose among sources.

They are computed when a rule reads them, so tests, history and recordings hold only their inputs. None is unknown.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from llama_watchdog.model.catalogue import SIGNALS, Signal
from llama_watchdog.model.clients import is_address
from llama_watchdog.model.units import BOOLEAN, BYTES, NUMBER, SECONDS, TEXT, TOKEN_RATE, TOKENS, Unit, Value

Flag = bool | None
Number = float | None
Text = str | None
Compute = TypeVar("Compute", bound=Callable[..., Value | None])

_FEWEST_TOKENS = 16  # the speed of a shorter reply is mostly noise


@dataclass(frozen=True, kw_only=True)
class Fact(Signal):
    inputs: tuple[str, ...]  # signals or other facts, in the order of the arguments of `compute`
    compute: Callable[..., Value | None]


FACTS: dict[str, Fact] = {}


def sources_of(name: str) -> frozenset[str]:
    """The measured signals that a name stands for."""
    return frozenset().union(*map(sources_of, FACTS[name].inputs)) if name in FACTS else frozenset([name])


def _fact(name: str, unit: Unit, meaning: str, inputs: str) -> Callable[[Compute], Compute]:
    def register(compute: Compute) -> Compute:
        FACTS[name] = Fact(name, unit, meaning, inputs=tuple(inputs.split()), compute=compute)
        return compute

    return register


def _all(*flags: Flag) -> Flag:
    """As `and` in a rule."""
    return False if False in flags else None if None in flags else True


def _less(one: Number, other: Number) -> Flag:
    return None if one is None or other is None else one < other


@_fact(
    "server.latest_decode_rate",
    TOKEN_RATE,
    "Its live generation speed, else that of its last reply.",
    "server.decode_rate request.decode_rate",
)
@_fact(
    "server.vram_held", BYTES, "The VRAM that it holds, else the most that it can.", "server.vram server.vram_at_most"
)
@_fact(
    "config.chat_context", TOKENS, "The context of one request, else that of all.", "config.slot_context config.context"
)
def _first_known(best: Number, other: Number) -> Number:
    return other if best is None else best


@_fact(
    "server.usable_cores",
    NUMBER,
    "The cores that are worth a thread: its fast ones, else the host's, else half of its CPUs.",
    "server.fast_cores host.cpu_cores server.cpus",
)
def _usable_cores(fast: Number, physical: Number, cpus: Number) -> Number:
    return _first_known(fast, _first_known(physical, cpus and cpus / 2))


@_fact(
    "server.has_gpu",
    BOOLEAN,
    "Its log or its host shows a GPU. A software renderer alone is none.",
    "server.gpu_found server.software_gpu fit.vram_free host.gpus",
)
def _has_gpu(found: Flag, is_software: Flag, vram: Number, gpus: Number) -> Flag:
    sees_one = False if is_software and vram is None else found
    return sees_one if gpus is None else bool(sees_one) or gpus > 0


@_fact(
    "server.gpu_may_be_hidden",
    BOOLEAN,
    "It runs with a variable that can hide a GPU, and is not seen to have found one. Never unknown.",
    "config.gpu_variables host.gpus server.gpu_found",
)
def _gpu_may_be_hidden(variables: Text, gpus: Number, found: Flag) -> bool:
    return variables is not None and gpus != 0 and not found


@_fact(
    "server.gpu_failed",
    BOOLEAN,
    "It complains of a GPU, or one may be hidden, and it uses none. Never unknown.",
    "server.gpu_problem server.gpu_may_be_hidden server.gpu_layers server.gpu_found",
)
def _gpu_failed(problem: Text, may_be_hidden: bool, on_gpu: Number, found: Flag) -> bool:
    if problem is None and not may_be_hidden:
        return False
    if on_gpu is not None:
        return on_gpu == 0
    return problem is not None if found is None else not found


@_fact(
    "server.uses_gpu",
    BOOLEAN,
    "It has layers on a GPU; else it has found one; else it holds VRAM.",
    "server.gpu_layers server.gpu_found server.vram",
)
def _uses_gpu(on_gpu: Number, found: Flag, vram: Number) -> Flag:
    if on_gpu is not None:
        return on_gpu > 0
    return _less(0, vram) if found is None else found


@_fact(
    "server.partly_on_gpu",
    BOOLEAN,
    "Only some layers are on a GPU, by its log, else by its launcher. Weights that a flag keeps off do not count.",
    "server.gpu_layers model.layers server.offloaded config.experts_on_cpu config.weights_on_cpu",
)
def _partly_on_gpu(on_gpu: Number, layers: Number, share: Number, keeps_experts: Flag, keeps_weights: Flag) -> Flag:
    by_log = _all(_less(0, on_gpu), _less(on_gpu, layers))
    if by_log is not None or share is None:
        return by_log
    return 0 < share < 1 and not (keeps_experts or keeps_weights)


@_fact(
    "server.all_on_gpu",
    BOOLEAN,
    "Every layer is on a GPU, by its log, else by its launcher, else by its flags.",
    "server.gpu_layers model.layers server.offloaded config.gpu_layers",
)
def _all_on_gpu(on_gpu: Number, layers: Number, share: Number, asked: Number) -> Flag:
    if on_gpu is not None and layers is not None:
        return on_gpu >= layers
    if share is not None:
        return share == 1
    return None if asked is None or layers is None else asked >= layers


@_fact(
    "fit.experts_pushed_out",
    BOOLEAN,
    "Experts are on the CPU though no flag asks for that, and a smaller cache would let them fit. Never unknown.",
    "config.experts_on_cpu fit.remedy config.cpu_expert_layers config.tensor_overrides fit.weights_gpu",
)
def _experts_pushed_out(on_cpu: Flag, remedy: Text, asked: Number, overrides: Text, weights: Number) -> bool:
    return bool(on_cpu) and remedy in ("context", "cache") and (asked, overrides, weights) == (None, None, None)


@_fact(
    "fit.short_of_room",
    BOOLEAN,
    "It ran out of memory, or it has layers or experts on the CPU and nothing shows that all would fit.",
    "server.out_of_memory server.was_all_on_gpu fit.remedy fit.experts_pushed_out "
    "server.gpu_layers model.layers server.gpu_found",
)
def _short_of_room(
    ran_out: Flag, fitted: Flag, remedy: Text, experts_out: bool, on_gpu: Number, layers: Number, found: Flag
) -> Flag:
    if ran_out or fitted or remedy == "none":
        return bool(ran_out)
    return experts_out or _all(_less(on_gpu, layers), _less(0, on_gpu) if found is None else found)


@_fact(
    "server.placed_for_gpu_attention",
    BOOLEAN,
    "It uses flash attention with every layer on a GPU, and neither its experts nor its cache are known to be off it.",
    "server.flash_attention server.gpu_layers model.layers config.experts_on_cpu fit.kv_gpu",
)
def _placed_for_gpu_attention(is_on: Flag, on_gpu: Number, layers: Number, keeps_experts: Flag, cache: Number) -> Flag:
    has_all = None if on_gpu is None or layers is None else on_gpu == layers
    return _all(is_on, has_all, not keeps_experts, cache != 0)


@_fact(
    "config.has_attention_kernel",
    BOOLEAN,
    "The build has flash attention for its cache types. Only CUDA and ROCm are taken to lack it, for mixed ones.",
    "config.cache_types_native config.cache_type_k config.cache_type_v server.backend",
)
def _has_attention_kernel(is_native: Flag, keys: Text, values: Text, backend: Text) -> Flag:
    if is_native is not None:
        return is_native
    are_mixed = None if keys is None or values is None else keys != values
    lacks_it = _all(are_mixed, None if backend is None else backend in ("cuda", "rocm"))
    return None if lacks_it is None else not lacks_it


@_fact("request.shared", BOOLEAN, "It is known to have run beside another request. Never unknown.", "request.alone")
def _shared(alone: Flag) -> bool:
    return alone is not None and not alone


@_fact(
    "request.fair",
    BOOLEAN,
    f"Its speed is a fair measure: it is not known to be shared, or under {_FEWEST_TOKENS} tokens. Never unknown.",
    "request.alone request.generated_tokens",
)
def _fair(alone: Flag, generated: Number) -> bool:
    return not (_shared(alone) or _less(generated, _FEWEST_TOKENS))


@_fact(
    "request.reading_time",
    SECONDS,
    "The time spent on its prompt, else its wait for the first token less those for a load and a slot.",
    "request.prefill_time request.first_token_time request.load_time request.queue_time",
)
def _reading_time(prefill: Number, first_token: Number, load: Number, queue: Number) -> Number:
    if prefill is not None or first_token is None:
        return prefill
    return first_token - (load or 0.0) - (queue or 0.0)


@_fact(
    "request.new_reading_time",
    SECONDS,
    "That time, less what is known to have gone into text that was read before.",
    "request.reading_time request.repeat_time",
)
def _new_reading_time(reading: Number, again: Number) -> Number:
    return None if reading is None else reading - (again or 0.0)


@_fact("request.length", TOKENS, "Its prompt's tokens, cached or not.", "request.prompt_tokens request.cached_tokens")
def _length(read: Number, cached: Number) -> Number:
    return None if read is None or cached is None else read + cached


@_fact("request.command", TEXT, "Its client as a command: the program's name, else CLIENT.", "request.client")
def _command(client: Text) -> str:
    return client if client and not is_address(client) and re.fullmatch(r"\w[\w.+-]*", client) else "CLIENT"


RULE_SIGNALS: dict[str, Signal] = {**SIGNALS, **FACTS}
