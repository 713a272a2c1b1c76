"""The flags and variables that a build of llama-server lists under --help."""

import re
from typing import NamedTuple

from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES, Effect

_HEAD = re.compile(r"((?:-[\w.-]+,\s+)*-[\w.-]+)( \S.*?)?(?:\s{2,}|$)")
_MAY_REACH_OUT = re.compile(
    r"(?i)\b(files?|fname|paths?|dir|directory|url|port|socket|listen|bind|endpoint|proxy|tunnel|tools|download|log)\b"
)
_VALUE_DIFFERS_BY_BUILD = {"-fa", "--log-colors"}
# Their help has such a word, and a trial may have them all the same: they read a model, fetch one, or log nothing.
_ONLY_READ = {
    *(
        "-m",
        "--ple",
        "-hf",
        "-hff",
        "-mm",
        "--mmproj",
        "--mmproj-auto",
        "--no-mmproj",
        "-md",
        "--spec-draft-model",
        "-lcs",
    ),
    *("--lora", "--lora-scaled", "--control-vector", "--control-vector-scaled", "--rpc", "--offline"),
}


class Entry(NamedTuple):
    flags: list[str]
    takes_value: bool
    variables: list[str]
    text: str


def entries(help_text):
    for block in re.split(r"\n(?=-)", help_text):
        if not block.startswith("---") and (head := _HEAD.match(block.partition("\n")[0])):
            yield Entry(re.split(r",\s+", head[1]), bool(head[2]), re.findall(r"\(env: (\w+)\)", block), block)


def mistakes(help_text):
    """What is not classed, is classed unlike its other names, or reaches a trial though it speaks of files or ports."""
    found = list(entries(help_text))
    assert len(found) > 100
    for entry in found:
        names = entry.flags + entry.variables
        if unclassed := [name for name in names if name not in CLASSES]:
            yield f"not classed: {unclassed}"
        elif len({CLASSES[name][:2] for name in names}) > 1:
            yield f"classed unlike: {names}"
        elif entry.flags[0] not in _VALUE_DIFFERS_BY_BUILD and any(
            CLASSES[flag].takes_value != entry.takes_value for flag in entry.flags
        ):
            yield f"takes a value, or none: {entry.flags}"
        elif CLASSES[names[0]].effect is Effect.SPEED and _MAY_REACH_OUT.search(entry.text):
            yield from [] if entry.flags[0] in _ONLY_READ else [f"may write or listen: {entry.flags}"]
