"""`watchdogctl fit`."""

import re

import click

from llama_watchdog.cli.output import FAILED, FINE, current_config, json_option, print_json
from llama_watchdog.cli.views.fit import print_fitting
from llama_watchdog.derive.plan import Plan
from llama_watchdog.model.export import Json
from llama_watchdog.model.units import GIB, KIB, MIB, TIB
from llama_watchdog.pipeline.fitting import Fitting, fit_model
from llama_watchdog.pipeline.machines import named_machine, this_machine

_MOST_CONTEXT, _MOST_GPUS = 1 << 26, 16
_SCALES = {"m": MIB, "g": GIB, "t": TIB}


def _context(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}) ?(k?)", re.sub(r"(?<=\d)[,_](?=\d{3})", "", text.strip().lower()))
    if not match or not 0 < (tokens := int(match[1]) * (KIB if match[2] else 1)) <= _MOST_CONTEXT:
        raise click.BadParameter(f"give a number of tokens from 1 to {_MOST_CONTEXT:,}, such as 8192 or 32k")
    return tokens


def _memory(text: str) -> float:
    """Memory is sold by the GiB, whatever its box says."""
    match = re.fullmatch(r"(\d{1,7}(?:\.\d{1,6})?) ?(?:([mgt])(?:i?b)?)?", text.strip().lower())
    if not match or not 256 * MIB <= (size := float(match[1]) * _SCALES[match[2] or "g"]) <= 8 * TIB:
        raise click.BadParameter("give a size from 256MiB to 8TiB, such as 16GiB")
    return size


@click.command("fit")
@click.argument("model")
@click.argument("flags", nargs=-1, metavar="[-- FLAGS]")
@click.option("--context", type=_context, metavar="N", help="In tokens. Without it, several are shown.")
@click.option("--gpu", "gpus", multiple=True, metavar="NAME", help="A card, such as 3090. Repeat it for several.")
@click.option("--vram", type=_memory, metavar="SIZE", help="Each card's memory.")
@click.option("--ram", type=_memory, metavar="SIZE", help="The machine's memory.")
@json_option
def command(
    model: str,
    flags: tuple[str, ...],
    context: int | None,
    gpus: tuple[str, ...],
    vram: float | None,
    ram: float | None,
    as_json: bool,
) -> int:
    """Say whether a model fits, how fast, and with what command.

    MODEL is a GGUF file or an Ollama tag, and FLAGS are llama-server's. It plans for this machine, unless --gpu names
    other cards. Exits with 1 if the model does not fit the GPUs.

    Example: watchdogctl fit model.gguf --context 32k --gpu "rtx 4070 ti"
    """
    settings = current_config().settings
    if flags and not flags[0].startswith("-"):
        raise click.UsageError("give one model; put a card's name in quotes, and llama-server's flags after --")
    if len(gpus) > _MOST_GPUS:
        raise click.BadParameter(f"llama.cpp takes at most {_MOST_GPUS} cards", param_hint="--gpu")
    try:
        machine = named_machine(gpus, vram, ram, settings) if gpus else this_machine(vram, ram, settings)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--gpu") from None
    fitting = fit_model(model, context, flags, machine)
    if as_json:
        print_json(_json(fitting))
    else:
        print_fitting(fitting)
    return FINE if fitting.plan.fits else FAILED


def _json(fitting: Fitting) -> Json:
    plan, machine = fitting.plan, fitting.machine
    cards = zip(machine.cards, plan.needed, machine.free, strict=True)
    caches = (fitting.cache, "q8_0")
    return _plan(plan) | {
        "devices": [
            {"name": card.name, "needed": round(needed), "total": round(card.memory or 0), "free": round(free)}
            for card, needed, free in cards
        ],
        "ram": {"needed": round(plan.ram_needed), "total": machine.ram and round(machine.ram)},
        "command": fitting.command,
        "where": fitting.where,
        "largest_context": fitting.roomiest,
        "table": [
            _plan(each) | {"cache": cache} for row in fitting.table for cache, each in zip(caches, row, strict=True)
        ],
        "notes": fitting.notes,
    }


def _plan(plan: Plan) -> Json:
    speeds = {
        f"expected_decode_{key}": plan.fresh.get(f"server.expected_decode_{key}") for key in ("rate", "low", "high")
    }
    layers = {"gpu_layers": plan.offload.layers, "cpu_expert_layers": plan.offload.cpu_experts}
    return {"fits": plan.fits, "context": plan.context, **layers, **speeds}
