"""Starts the client so that it talks to the relay, and waits for its end."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from llama_watchdog.collect.clients import name_of_command
from llama_watchdog.runtimes.clients import BASE_URLS
from llama_watchdog.trace.target import is_same_server

_TO_END, _TO_ANSWER = 5.0, 20.0  # seconds
_OPENCODE_CONFIG = "OPENCODE_CONFIG_CONTENT"


def environment_for(argv: Sequence[str], relay: str, server: str, own: Mapping[str, str]) -> dict[str, str]:
    environment = dict(own) | {name: relay + path for name, path in BASE_URLS.items()}
    if any(name.lower() in ("http_proxy", "all_proxy") for name in own):
        exempt = ",".join(filter(None, [own.get("no_proxy") or own.get("NO_PROXY"), urlsplit(relay).hostname]))
        environment |= {"no_proxy": exempt, "NO_PROXY": exempt}
    return environment | (_for_opencode(argv[0], relay, server, own) if name_of_command(argv[:1]) == "opencode" else {})


def _for_opencode(program: str, relay: str, server: str, own: Mapping[str, str]) -> dict[str, str]:
    """It has each provider's address in its own files. One variable overrules those, by the provider's name."""
    errors = (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError, AttributeError)
    with suppress(*errors):
        asking = [program, "debug", "config"]
        output = subprocess.run(asking, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TO_ANSWER).stdout
        config = json.loads(own.get(_OPENCODE_CONFIG) or "{}")
        for name, provider in json.loads(output)["provider"].items():
            if is_same_server(url := provider.get("options", {}).get("baseURL", ""), server):
                options = config.setdefault("provider", {}).setdefault(name, {}).setdefault("options", {})
                options["baseURL"] = relay + urlsplit(url).path.removeprefix(urlsplit(server).path)
        return {_OPENCODE_CONFIG: json.dumps(config)}
    return {}


def wait_for(client: subprocess.Popen[bytes], deadline: float | None) -> int | None:
    """Its exit status, or None if it had to be ended. Agents take Ctrl-C to stop one reply, so that is left to it."""
    if _has_the_keyboard():
        signal.signal(signal.SIGINT, lambda *_: None)
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        return client.wait(None if deadline is None else max(0.0, deadline - time.monotonic()))
    _end(client)
    return None


def _has_the_keyboard() -> bool:
    """Whether Ctrl-C reaches the client too."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb") as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _end(client: subprocess.Popen[bytes]) -> None:
    """With its children, since many agents are started through a script."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = [psutil.Process(client.pid)]
        family += family[0].children(recursive=True)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.Error):
                stop(process)
        family = psutil.wait_procs(family, _TO_END)[1]
    client.poll()
