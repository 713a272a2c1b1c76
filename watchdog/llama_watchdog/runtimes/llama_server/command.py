"""Applies a fix's settings to a server's own command line, in the syntax that its build accepts."""

from collections.abc import Mapping, Sequence

from llama_watchdog.model.observation import Launch
from llama_watchdog.model.units import MIB, parse_truth
from llama_watchdog.runtimes.llama_server import flags


def with_settings(launch: Launch, settings: Mapping[str, str]) -> list[str]:
    argv, placed = list(launch.argv), set()
    # From the end, so that earlier positions stay valid. The last mention is the one in force, and keeps its place.
    for argument in reversed(flags.find_arguments(launch.argv)):
        if argument.key in settings:
            words = _words(argument.key, settings[argument.key], launch, argv[argument.start])
            argv[argument.start : argument.end] = [] if argument.key in placed else words
            placed.add(argument.key)
    return argv + flag_words(launch, {key: value for key, value in settings.items() if key not in placed})


def flag_words(launch: Launch, settings: Mapping[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in _words(key, value, launch, flags.FLAGS[key].names[0])]


def _words(key: str, value: str, launch: Launch, name: str) -> list[str]:
    flag, truth = flags.FLAGS[key], parse_truth(value)
    if flag.switch:
        # The state that needs no flag is reached by dropping it, since old builds know only the one form.
        if flag.negations:
            return [] if truth else [flag.negations[0]]
        return [flag.names[0]] if truth else []
    features = _shown_by_flags(launch.argv) if launch.features is None else launch.features
    is_old = flags.FLASH_ATTENTION_TAKES_VALUE not in features
    if key == "flash_attention" and launch.features is None and key not in flags.read_options(launch.argv, {}):
        return []  # either form could keep it from starting, and new builds turn it on by themselves
    if key == "flash_attention" and is_old:
        return [] if truth is False else [name]
    if key == "gpu_layers" and value in ("all", "auto") and flags.LAYERS_TAKE_WORDS not in features:
        return [name, str(flags.ALL_LAYERS)]
    if key == "cpu_expert_layers" and is_old:  # which has no --n-cpu-moe
        layers = "|".join(map(str, range(int(flag_value(key, value)))))
        return ["-ot", rf"blk\.({layers})\.ffn_.*_exps=CPU"]
    return [name, flag_value(key, value)]


def _shown_by_flags(argv: Sequence[str]) -> frozenset[str]:
    """The features of a server that failed before it was asked. Other flags get the form that all builds take."""
    has_value = any(each.key == "flash_attention" and each.end - each.start == 2 for each in flags.find_arguments(argv))
    return frozenset([flags.FLASH_ATTENTION_TAKES_VALUE] if has_value else [])


def flag_value(key: str, value: str) -> str:
    """A setting, which is in base units, as its flag takes it."""
    if key == "flash_attention" and (truth := parse_truth(value)) is not None:
        return "on" if truth else "off"
    is_number = value.replace(".", "", 1).isdecimal()
    return str(round(float(value) / (MIB if key == "cache_ram" else 1))) if is_number else value
