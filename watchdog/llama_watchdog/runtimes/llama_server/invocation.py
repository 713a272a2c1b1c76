"""Which llama-server a command will start, and with what variables. One that could do anything else is refused."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)

# Each starts the words after its own options, with the variables that it was given.
_WRAPPERS = (
    "nice",
    "ionice",
    "chrt",
    "taskset",
    "numactl",
    "nohup",
    "stdbuf",
    "caffeinate",
    "prime-run",
    "gamemoderun",
)
_VALUE = r"[-+!]?\d[\d,:-]{0,200}|(?:0x)?[0-9a-fA-F]{1,16}|all|idle|best-effort|realtime|L"
_WRAPPER_OPTION = re.compile(rf"--|-[A-Za-z]{{1,4}}[\d,-]*|--[a-z-]+(?:=(?:{_VALUE}))?|{_VALUE}")
_OURS = ("watchdogctl", "run", "--")  # as a fix's command begins
_COMPILED = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Linux, Windows, and macOS twice


class UnclearCommandError(Exception):
    """Its text says why, and quotes no value."""


@dataclass(frozen=True)
class Invocation:
    wrappers: tuple[str, ...]  # without `env`, whose work is in the environment
    server: tuple[str, ...]  # the program's path, and `serve` if it needs that
    arguments: tuple[str, ...]
    environment: dict[str, str]  # as the server gets it


def server_position(argv: Sequence[str]) -> int | None:
    """Of the last word before the server's flags. Others may come first, as in `nice llama-server` or `llama serve`."""
    for index, word in enumerate(argv):
        if index and "=" in word:  # a variable, or a whole line for a shell
            continue
        if word.lower().endswith(".gguf"):
            break
        if _name(word) == "llama" and list(argv[index + 1 : index + 2]) in (["serve"], ["server"]):
            return index + 1
        if re.search(r"llama[-_]server", _name(word)) and not (index and " " in _name(word)):
            return index
    return None


def is_wrapper_word(word: str) -> bool:
    return _name(word) in (*_WRAPPERS, "env", *_OURS) or bool(_WRAPPER_OPTION.fullmatch(word))


def understand(argv: Sequence[str], environment: Mapping[str, str], folder: str | None = None) -> Invocation:
    """`folder` is where the command will run. Raises UnclearCommandError."""
    if (position := server_position(argv)) is None:
        raise UnclearCommandError("the command names no llama-server")
    start = position - (argv[position] in ("serve", "server"))
    wrappers, variables = _read_wrappers(list(argv[:start]), dict(environment))
    program = _compiled_program(argv[start], variables, folder)
    return Invocation(
        tuple(wrappers), (program, *argv[start + 1 : position + 1]), tuple(argv[position + 1 :]), variables
    )


def _read_wrappers(words: list[str], variables: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    wrappers = []
    while words:
        first = words.pop(0)
        if _name(first) == "env":
            _read_env(words, variables)
        elif (_name(first), *words[:2]) == _OURS:
            del words[:2]
        elif _name(first) in _WRAPPERS:
            wrappers.append(first)
            while words and _WRAPPER_OPTION.fullmatch(words[0]):
                wrappers.append(words.pop(0))
        else:
            raise UnclearCommandError(f"what {first.partition('=')[0]} does to llama-server is not known")
    return wrappers, variables


def _read_env(words: list[str], variables: dict[str, str]) -> None:
    while words[:1] in (["-u"], ["--unset"]) and words[1:]:
        variables.pop(words[1], None)
        del words[:2]
    if words[:1] == ["--"]:
        del words[0]
    while words and (assignment := ASSIGNMENT.fullmatch(words[0])):
        variables[assignment[1]] = assignment[2]
        del words[0]


def _compiled_program(word: str, variables: Mapping[str, str], folder: str | None) -> str:
    """A script may start another build than it shows, add flags, or ignore those that it is given."""
    has_folder = Path(word).name != word
    wanted = str(Path(folder or "", word).absolute()) if has_folder else word
    if not (path := shutil.which(wanted, path=variables.get("PATH", os.defpath))):
        raise UnclearCommandError(f"{word} cannot be used: there is no such program")
    try:
        with Path(path).open("rb") as file:
            is_compiled = file.read(4).startswith(_COMPILED)
    except OSError as error:
        raise UnclearCommandError(f"{word} cannot be read: {error.strerror}") from None
    if not is_compiled:
        raise UnclearCommandError(f"{word} is a script, and what it starts is not known")
    return str(Path(path).absolute())


def _name(word: str) -> str:
    return Path(word).name.lower().removesuffix(".exe")
