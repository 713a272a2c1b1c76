"""What a trial takes over from the owner's command: only what is known to bear on speed."""

import re
from collections.abc import Mapping
from dataclasses import replace

from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.config_ini import ini_flags
from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES, UNKNOWN, Effect, split_options, variable_class
from llama_watchdog.runtimes.llama_server.invocation import Invocation

_OF_THE_SYSTEM = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMP|TMPDIR|TEMP|XDG_\w+|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|PATHEXT|USERPROFILE|(LOCAL)?APPDATA|PROGRAM(DATA|FILES)|PROCESSOR_\w+"
)
_FOR_A_DOWNLOAD = re.compile(r"HF_\w+|HUGGINGFACE_\w+|MODEL_ENDPOINT|SSL_CERT_\w+|(?i:(HTTPS?|ALL|NO)_PROXY)")
_OVERRULED = ("--host", "--port", "LLAMA_ARG_HOST", "LLAMA_ARG_PORT")


def for_a_trial(owners: Invocation) -> Invocation:
    options = list(split_options(owners.arguments))
    arguments = tuple(word for each in options if each.flag_class.effect is Effect.SPEED for word in each.words)
    settings = flags.read_options(("", *owners.arguments), owners.environment)
    downloads = bool(settings.keys() & {"repository", "draft_repository"})
    environment = {name: value for name, value in owners.environment.items() if _is_needed(name, downloads)}
    tokens = [each.values[0] for each in options if each.name in ("-hft", "--hf-token") and each.values]
    if downloads and tokens and tokens[-1] != flags.MASK:
        environment["HF_TOKEN"] = tokens[-1]
    # No trial uses a template, but a model's own can keep it from starting, where the owner has given a better one.
    return replace(owners, arguments=arguments, environment=environment | {"LLAMA_ARG_CHAT_TEMPLATE": "chatml"})


def _is_needed(name: str, downloads: bool) -> bool:
    is_for_a_download = downloads and _FOR_A_DOWNLOAD.fullmatch(name)
    return bool(variable_class(name).effect is Effect.SPEED or _OF_THE_SYSTEM.fullmatch(name) or is_for_a_download)


def unknown_settings(owners: Invocation, inherited: Mapping[str, str]) -> list[str]:
    """The flags and variables that a trial goes without, though they may bear on speed."""
    meant = (
        name for name, value in owners.environment.items() if _is_the_servers(name) or inherited.get(name) != value
    )
    names = [*(each.name for each in split_options(owners.arguments)), *(n for n in meant if not _is_needed(n, True))]
    return [name for name in dict.fromkeys(names) if name and name not in CLASSES]


def _is_the_servers(variable: str) -> bool:
    return variable.startswith(("LLAMA_", "GGML_")) and not variable.startswith("LLAMA_WATCHDOG_")


def unsafe_ini_setting(environment: Mapping[str, str]) -> tuple[str, str] | None:
    """A file that newer builds read by themselves, and a setting in it that no trial may have."""
    for path, names in ini_flags(environment).items():
        for name in names:
            if CLASSES.get(name, UNKNOWN).effect is Effect.OUTWARD and name not in _OVERRULED:
                return str(path), name.lstrip("-")
    return None
