"""llama-swap: a proxy that starts each model's `cmd` on demand, and serves its log over HTTP."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import LogStream, Output, Row, Runtime
from llama_watchdog.runtimes.llama_server.command import flag_words
from llama_watchdog.runtimes.llama_server.direct import LlamaServer
from llama_watchdog.runtimes.llama_server.flags import FLAGS, UNSET, read_options
from llama_watchdog.runtimes.shell import file_line

if TYPE_CHECKING:
    from psutil import Process

    from llama_watchdog.runtimes.log.matcher import Line
    from llama_watchdog.runtimes.log.run import Run


_EXIT = r"<[^>]{1,200}> (?:ExitError >>|cmd.Wait\(\) returned error:) (?P<how>signal: [a-z]+(?: fault)?)"


def _on_exit(run: Run, line: Line) -> None:
    how = str(line.text("how"))
    if not how.endswith("killed"):  # llama-swap itself kills a server that is slow to stop
        run.troubles.note_end(how, line)


def _on_death(run: Run, line: Line) -> None:
    if not run.startup.path:  # by default, llama-swap's output has none of its children's lines
        run.alias = line.text("model")
    run.troubles.note_death("none; llama-swap says that it exited unexpectedly", line)


class LlamaSwap(Runtime):
    name = title = "llama-swap"
    programs = ("llama-swap",)
    keep_loaded = "raise its ttl"
    remedies = LlamaServer.remedies
    whole_log = "set `logToStdout: both` in llama-swap's configuration, which adds the models' own lines"
    log_rows = (
        Row("swap_exit", _EXIT, _on_exit),
        Row("swap_death", r"<(?P<model>[^>]{1,200})> upstream process exited unexpectedly", _on_death),
        Row("swap", r"\[INFO\] <[^>]{1,200}> (?:Health check passed|Unloading model)"),
    )

    def child_log(self, launcher: Process, port: int | None, has_log_file: bool) -> Output | LogStream:
        if has_log_file:
            return Output.OWN
        listen = re.search(r"-listen[ =]\S*:(\d+)", " ".join(launcher.cmdline()))
        problem = "llama-swap does not give its log stream; it may ask for an API key"
        return LogStream(int(listen[1]) if listen else 8080, partial(_stream_path, port), problem)

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str:
        words = file_line(flag_words(launch, settings))
        own = read_options(launch.argv, {})
        dropped = [FLAGS[key].names[0] for key, value in settings.items() if value == UNSET and key in own]
        without = f", without {' and '.join(dropped)}" + "," * bool(words) if dropped else ""
        return (
            f"In llama-swap's configuration, change this model's `cmd`{without}{f' to have: {words}' if words else '.'}"
        )


def _stream_path(port: int | None, get: Callable[[str], bytes], with_history: bool) -> str | None:
    """Neither /running nor the stream loads a model or keeps it alive."""
    body = get("/running")
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        for entry in json.loads(body)["running"]:
            if urlsplit(entry["proxy"]).port == port:
                return f"/logs/stream/{quote(str(entry['model']))}{'' if with_history else '?no-history'}"
    return None
