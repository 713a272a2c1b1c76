"""What `watchdogctl run` adds so that a build is seen whole. As variables, so the command line stays as typed."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from llama_watchdog.runtimes.llama_server import flags

KEPT_LOG = f"{flags.RUN_VARIABLE}_LOG"  # in the server's environment, the path of the log that is kept

_METRICS, _SLOTS = "LLAMA_ARG_ENDPOINT_METRICS", "LLAMA_ARG_ENDPOINT_SLOTS"
_LEVEL = ("LLAMA_LOG_VERBOSITY", "LLAMA_ARG_LOG_VERBOSITY")  # its old name, and its new
_SLOTS_CHOICES = {"--slots", "--no-slots", _SLOTS, "LLAMA_ARG_NO_ENDPOINT_SLOTS"}
_LEVEL_CHOICES = {"-v", "--verbose", "--log-verbose", "-lv", "--verbosity", "--log-verbosity", "--log-disable", *_LEVEL}
_LONGEST_TRIAL = 30

# The lines that level 4 adds to the default. Warnings, errors and lines that are not known here are never among them.
_TRACE = re.compile(
    rb"(?:\[ ?\d+\] )?(?:\t\w+ = .*|\.+\s*$|[\d.]+ I (?:"
    rb"(?:llama_\w+|ggml_\w+|print_info|load|load_tensors|create_tensor|sched_reserve|graph_reserve|resolve_fused_ops"
    rb"|common_fit_params|common_memory_breakdown_print|common_params_print_info): "
    rb"|common_params_fit_impl: (?!projected to use \d+ MiB of host)|common_init_result: added |srv  log_server_r: "
    rb"|slot .*\| (?:sampler (?:chain|params):|new prompt,|cached n_tokens =|init sampler,)))"
)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


def additions(argv: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Nothing that the owner has set, by a flag or by a variable."""
    chosen = {*environment, *(word.replace("_", "-") if word[:2] == "--" else word.partition("=")[0] for word in argv)}
    added = {} if chosen & {"--metrics", _METRICS} else {_METRICS: "1"}
    if server := _server_in(argv):
        if not chosen & _SLOTS_CHOICES and _is_private(flags.read_options(argv, environment)):
            added[_SLOTS] = "1"
        if not chosen & _LEVEL_CHOICES and _has_trace_level(server, environment):
            added |= dict.fromkeys(_LEVEL, "4")
    return added


def adds_trace(added: Mapping[str, str]) -> bool:
    return _LEVEL[0] in added


def without_trace(line: bytes) -> bytes:
    """A line as the default level would have left it. A colour that the line before it began may end at its start."""
    if not _TRACE.match(_COLOUR.sub(b"", line)):
        return line
    return b"\x1b[0m" if line.startswith(b"\x1b[0m") else b""


def _server_in(argv: Sequence[str]) -> list[str] | None:
    """The words that start llama-server, which may follow `nice` or the like. Other programs are never tried out."""
    for index, word in enumerate(argv):
        name, following = Path(word).name.lower().removesuffix(".exe"), list(argv[index + 1 : index + 2])
        if name == "llama" and following in (["serve"], ["server"]) and shutil.which(word):
            return [word, *following]
        if re.fullmatch(r"llama[-_]server[\w-]*", name) and shutil.which(word):
            return [word]
    return None


def _is_private(options: Mapping[str, str]) -> bool:
    """The builds that have /slots off show prompts there, to anyone who can reach it."""
    host = options.get("host", "localhost")
    is_local = host in ("localhost", "::1") or bool(re.fullmatch(r"127\.[\d.]+|[^,]*\.sock", host))
    return is_local or bool(options.get("api_key") or options.get("api_key_file"))


def _has_trace_level(server: list[str], environment: Mapping[str, str]) -> bool:
    """Level 4 logs prompts, except on the builds that state their level as they start.

    Neither a build's number nor its --help tells which it is, so it is started with nothing to load or listen on.
    """
    nowhere = Path(os.devnull)
    command = [*server, "-m", str(nowhere / "none.gguf"), "--host", str(nowhere / "none.sock")]
    bare = {name: value for name, value in environment.items() if not name.startswith("LLAMA_")}
    try:
        trial = subprocess.run(command, env=bare, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST_TRIAL)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"(adjust with the `-lv" in trial.stdout + trial.stderr
