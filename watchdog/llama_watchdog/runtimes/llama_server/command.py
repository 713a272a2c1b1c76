"""Applies a fix's settings to a server's own command line, in the syntax that its build accepts."""

from collections.abc import Mapping

from llama_watchdog.model.observation import Launch
from llama_watchdog.model.units import MIB, parse_truth
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.terms import respelt

# A setting also takes away these flags, which would overrule it.
_REPLACES = {"cpu_expert_layers": "cpu_moe", "draft_model": "draft_repository"}
# By the feature that a build needs for them: flags, with what older builds take in their place, if anything.
_BEFORE: dict[str, dict[str, str | None]] = {
    flags.FLASH_ATTENTION_TAKES_VALUE: {"-fa on": "-fa", "--n-cpu-moe": "-ot exps=CPU"},
    flags.LAYERS_TAKE_WORDS: {"-ngl all": f"-ngl {flags.ALL_LAYERS}", "--cache-ram": None, "--ctx-checkpoints": None},
    flags.DRAFT_FLAGS_RENAMED: {"--spec-draft-n-max 2": "--draft-max 2", "--no-cache-idle-slots": None},
}


def for_its_build(launch: Launch, step: str) -> str | None:
    """A step with the flags that this build takes. None if it lacks one."""
    features = _features(launch)
    older = {new: old for feature, table in _BEFORE.items() if feature not in features for new, old in table.items()}
    # A log shows for sure only that a build is among the oldest.
    is_sure = bool(launch.argv and launch.features is not None) or launch.features == frozenset()

    def spell(flag: str, words: str) -> str | None:
        old = older.get(words, older.get(flag, words))
        if old is None:
            return None if is_sure and flag not in launch.argv else words
        return old if is_sure or old == words or flag == "-ngl" else f"{words}; on older builds {old}"

    return respelt(step, spell)


def accepted(launch: Launch, settings: Mapping[str, str]) -> dict[str, str]:
    """Without those whose flag this build lacks."""
    return {key: value for key, value in settings.items() if for_its_build(launch, f" ({flags.FLAGS[key].names[0]})")}


def with_settings(launch: Launch, settings: Mapping[str, str]) -> list[str]:
    argv, placed = list(launch.argv), set()
    settings = {_REPLACES[key]: flags.UNSET for key in settings.keys() & _REPLACES.keys()} | dict(settings)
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
    if value == flags.UNSET:
        return []
    if flag.switch:
        # The state that needs no flag is reached by dropping it, since old builds know only the one form.
        if flag.negations:
            return [] if truth else [flag.negations[0]]
        return [flag.names[0]] if truth else []
    features = _features(launch)
    is_old = flags.FLASH_ATTENTION_TAKES_VALUE not in features
    if key == "flash_attention" and launch.features is None and key not in flags.read_options(launch.argv, {}):
        return []  # either form could keep it from starting, and new builds turn it on by themselves
    if key == "flash_attention" and is_old:
        return [] if truth is False else [name]
    if key == "gpu_layers" and value in ("all", "auto") and flags.LAYERS_TAKE_WORDS not in features:
        return [name, str(flags.ALL_LAYERS)]
    if key == "draft_tokens" and flags.DRAFT_FLAGS_RENAMED not in features:
        return ["--draft-max", value]
    if key == "cpu_expert_layers" and is_old:  # which has no --n-cpu-moe
        layers = "|".join(map(str, range(int(flag_value(key, value)))))
        return ["-ot", rf"blk\.({layers})\.ffn_.*_exps=CPU"] if layers else []
    return [name, flag_value(key, value)]


def _features(launch: Launch) -> frozenset[str]:
    """A server that failed before it was asked shows only its flags. Others get the form that all builds take."""
    if launch.features is not None:
        return launch.features
    arguments = flags.find_arguments(launch.argv)
    has_value = any(each.key == "flash_attention" and each.end - each.start == 2 for each in arguments)
    return frozenset([flags.FLASH_ATTENTION_TAKES_VALUE] if has_value else [])


def flag_value(key: str, value: str) -> str:
    """A setting, which is in base units, as its flag takes it."""
    if key == "flash_attention" and (truth := parse_truth(value)) is not None:
        return "on" if truth else "off"
    is_number = value.replace(".", "", 1).isdecimal()
    return str(round(float(value) / (MIB if key == "cache_ram" else 1))) if is_number else value
