"""A command line as it may be stored and sent: a value stays only if it is known to be no secret and no prompt."""

import re
from collections.abc import Sequence

from llama_watchdog.runtimes.llama_server.flag_classes import Option, Privacy, split_options, variable_class
from llama_watchdog.runtimes.llama_server.flags import MASK
from llama_watchdog.runtimes.llama_server.invocation import ASSIGNMENT, is_wrapper_word, server_position

_SUBCOMMANDS = ("serve", "runner")  # Ollama's
_CHOICE = r"-?\d{1,6}(?:[.,]\d{1,6}){0,15}|on|off|auto|true|false|enabled|disabled|none|all|low|medium|high"
_TEMPLATE_NAME = (
    r"chatml|(?:llama|phi|gemma|deepseek|chatglm)\d?|mistral-v\d(?:-tekken)?|command-r|gpt-oss|vicuna|zephyr"
)
_SWITCH = rf'\s*"[a-z_]{{1,32}}"\s*:\s*"?(?:{_CHOICE})"?\s*'  # as in {"enable_thinking": false}
_METADATA = r"(?:[\w.]{1,80}=(?:int|float|bool):(?:[\d.-]{1,20}|true|false),?)+"  # as --override-kv takes it
_NO_PROMPT = re.compile(rf"{_CHOICE}|{_METADATA}|{_TEMPLATE_NAME}|\{{{_SWITCH}(?:,{_SWITCH})*\}}")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=[?#])\S+")


def masked(argv: Sequence[str]) -> tuple[str, ...]:
    """With whatever stands before the server, such as `env NAME=VALUE`."""
    if (position := server_position(argv)) is None:
        if "llama" not in "".join(argv[:1]).lower():
            return (*argv[:1], *map(_masked_before, argv[1:]))
        position = int(len(argv) > 1 and argv[1] in _SUBCOMMANDS)
    start = position - (position > 0 and argv[position] in ("server", *_SUBCOMMANDS))
    options = (word for option in split_options(argv[position + 1 :]) for word in _masked_option(option))
    return (*map(_masked_before, argv[:start]), *argv[start : position + 1], *options)


def masked_value(value: str, privacy: Privacy) -> str:
    if privacy is Privacy.SECRET or (privacy is Privacy.TEXT and not _NO_PROMPT.fullmatch(value)):
        return MASK
    return _URL_CREDENTIALS.sub(MASK, value) if "://" in value else value


def _masked_option(option: Option) -> tuple[str, ...]:
    privacy, (flag, equals, value) = option.flag_class.privacy, option.flag.partition("=")
    flag += f"={masked_value(value, privacy)}" if equals else ""
    own = int(option.flag_class.takes_value and not equals)  # further words are numbers, or strays
    values = (masked_value(each, privacy if index < own else Privacy.TEXT) for index, each in enumerate(option.values))
    return Option(flag, tuple(values)).words


def _masked_before(word: str) -> str:
    if assignment := ASSIGNMENT.fullmatch(word):
        name, value = assignment.groups()
        return f"{name}={masked_value(value, variable_class(name).privacy)}"
    is_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", word)  # as `env -u` takes it
    return word if is_variable or is_wrapper_word(word) else MASK
