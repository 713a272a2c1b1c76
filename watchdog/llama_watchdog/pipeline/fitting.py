"""Whether a model will fit, how fast it will be, and the command that starts it so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_letters

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.derive.fit import LEAST_CONTEXT
from llama_watchdog.derive.plan import Machine, Plan, plan, roomiest_context
from llama_watchdog.gguf.header import DamagedModelError
from llama_watchdog.gguf.sizing import BYTES_PER_NUMBER, ModelShape
from llama_watchdog.model.observation import Launch
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.interface import NoSuchModelError, StoredModel
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.masking import masked
from llama_watchdog.runtimes.registry import RUNTIMES, fixed_command, where_it_goes
from llama_watchdog.userfiles.problems import BadInputError

SMALL_CACHE: Values = {"config.cache_type_k": "q8_0", "config.cache_type_v": "q8_0"}
_ROWS = (4096, 8192, 16384, 32768, 65536, 131072)
_WITHOUT_A_GPU = 8192  # RAM would take any context, and the speed would suffer long before it is full
_UNMODELLED = ("tensor_overrides", "draft_model", "draft_repository")
_ONE_MODEL = ("model", "repository")


@dataclass(frozen=True)
class Fitting:
    name: str
    shape: ModelShape
    machine: Machine
    plan: Plan
    command: list[str]
    where: str | None  # the settings that the command cannot hold
    roomiest: int  # the largest context that fits whole, or 0
    roomiest_with_small_cache: int
    fits_if_emptied: bool
    table: list[tuple[Plan, Plan]]  # as asked and with a small cache, if no context was asked for
    cache: str
    notes: list[str]


def fit_model(model: str, context: int | None, extra: Sequence[str], machine: Machine) -> Fitting:
    """`model` is a file or a launcher's name for one, and `extra` are llama-server's flags. Raises BadInputError."""
    shape, stored = _read(model)
    options = flags.read_options(["llama-server", *extra], {})
    machine = _with_chosen_cards(machine, options)
    config = _checked_config(options) | ({"config.slots": 1.0} if stored and "slots" not in options else {})
    asked, trained = context or int(config.get("config.context", 0)), shape.trained_context or _ROWS[-1]
    is_small_possible = config.get("config.flash_attention") != "off"
    small = config | SMALL_CACHE if is_small_possible else config
    most = max(trained * int(config.get("config.slots", 1)), asked)
    roomiest = [roomiest_context(shape, each, machine, most) for each in (config, small)]
    least = LEAST_CONTEXT if machine.cards else _WITHOUT_A_GPU
    chosen = plan(shape, config, machine, asked or max(roomiest[0], min(least, trained)))
    rows = [] if asked else [size for size in _ROWS if size < trained] + [trained] * (trained <= _ROWS[-1])
    launch = stored.launch if stored else _launch(model, extra)
    settings = _settings(chosen, shape, machine, is_launched=bool(stored))
    if stored:  # its variables hold what the flags would
        settings = {key: value for key, value in options.items() if key in flags.SETTABLE} | settings
    return Fitting(
        name=model if stored else flags.name_from_path(Path(model).name),
        shape=shape,
        machine=machine,
        plan=chosen,
        command=stored.command if stored else fixed_command(launch, settings) or [],
        where=where_it_goes(launch, settings),
        roomiest=roomiest[0],
        roomiest_with_small_cache=roomiest[1],
        fits_if_emptied=plan(shape, config, machine.emptied, chosen.context).fits,
        table=[(plan(shape, config, machine, size), plan(shape, small, machine, size)) for size in rows],
        cache="/".join(dict.fromkeys(str(config[f"config.cache_type_{cache}"]) for cache in "kv")),
        notes=_notes(options, extra, chosen.context // int(config.get("config.slots", 1)), shape),
    )


def _read(model: str) -> tuple[ModelShape, StoredModel | None]:
    try:
        stored = None if Path(model).exists() or model.lower().endswith(".gguf") else _stored(model)
        shape = read_model(stored.file if stored else Path(model))
    except (DamagedModelError, NoSuchModelError) as error:
        raise BadInputError.at(model, str(error)) from None
    except OSError as error:
        raise BadInputError.at(model, error.strerror or "it cannot be read") from None
    if shape.memories is None:
        cause = f"the cache of the architecture '{shape.architecture}' cannot be sized"
        raise BadInputError.at(model, f"{cause}; llama-fit-params, which comes with llama.cpp, can tell")
    return shape, stored


def _stored(name: str) -> StoredModel | None:
    return next(filter(None, (runtime.stored_model(name) for runtime in RUNTIMES.values())), None)


def _checked_config(options: dict[str, str]) -> Values:
    config = flags.config_signals(options, complete=True)
    if given := [flags.FLAGS[key].names[0] for key in _ONE_MODEL if key in options]:
        raise BadInputError.at(given[0], "give the model before the --, and only flags after it")
    for key in ("context", "slots", "batch", "ubatch", "cpu_expert_layers"):
        if key in options and not (options[key].isdecimal() and len(options[key]) < 9):
            raise BadInputError.at(flags.FLAGS[key].names[0], "it takes a whole number of up to eight digits")
    for key in ("cache_type_k", "cache_type_v"):
        if config[f"config.{key}"] not in BYTES_PER_NUMBER:
            raise BadInputError.at(flags.FLAGS[key].names[0], "it takes a type such as f16, q8_0 or q4_0")
    if config.get("config.flash_attention") == "off" and "q" in str(config["config.cache_type_v"]):
        raise BadInputError.at("-ctv", "llama-server does not start with a quantised V cache and -fa off")
    return config | {"config.experts_on_cpu": "config.cpu_expert_layers" in config}


def _with_chosen_cards(machine: Machine, options: dict[str, str]) -> Machine:
    """-dev picks cards by the numbers in their names, and -sm none then picks one of those."""
    chosen = list(range(len(machine.cards)))
    if devices := options.get("devices"):
        names = [] if devices == "none" else devices.split(",")
        chosen = [_card_among(chosen, name.lstrip(ascii_letters), "-dev") for name in dict.fromkeys(names)]
    if options.get("split_mode") == "none" and chosen:
        chosen = [_card_among(chosen, options.get("main_gpu", "0"), "-mg")]
    cards, free = [machine.cards[index] for index in chosen], [machine.free[index] for index in chosen]
    return replace(machine, cards=cards, free=free)


def _card_among(cards: list[int], number: str, flag: str) -> int:
    if number not in map(str, range(len(cards))):
        raise BadInputError.at(flag, f"it names no card of the {len(cards)} that there are; they count from 0")
    return cards[int(number)]


def _launch(model: str, extra: Sequence[str]) -> Launch:
    """With the features of a recent build, except for those that a plain number can stand in for."""
    features = frozenset([flags.FLASH_ATTENTION_TAKES_VALUE])
    return Launch(masked(["llama-server", "-m", model, *extra]), features)


def _settings(chosen: Plan, shape: ModelShape, machine: Machine, is_launched: bool) -> dict[str, str]:
    settings, offload = {"context": str(chosen.context)}, chosen.offload
    if is_launched or not machine.cards:  # a launcher places the layers itself
        return settings
    settings["gpu_layers"] = "all" if offload.layers > len(shape.blocks) else str(offload.layers)
    settings |= {"cpu_expert_layers": str(offload.cpu_experts)} if offload.cpu_experts else {}
    return settings | ({"tensor_split": ",".join(map(str, offload.split))} if offload.split else {})


def _notes(options: dict[str, str], extra: Sequence[str], per_chat: int, shape: ModelShape) -> list[str]:
    unmodelled = [flags.FLAGS[key].names[0] for key in _UNMODELLED if key in options]
    unmodelled += [word for word in extra if word in ("-mm", "--mmproj")]
    unmodelled += ["-sm"] * (options.get("split_mode", "layer") not in ("layer", "none"))
    notes = [f"What {' and '.join(unmodelled)} would change is not counted."] if unmodelled else []
    if per_chat > shape.trained_context > 0:
        notes.append(f"It was trained for a context of {shape.trained_context:,} tokens.")
    return notes
