"""A few seconds of watching without a daemon, for `doctor` and `report`."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from llama_watchdog.analysis.checkup import Checkup
from llama_watchdog.config.load import Config, read_api_keys
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.engine.rule import Rule
from llama_watchdog.gguf.header import DamagedModelError
from llama_watchdog.signals.samples import Event, Observation, Point, Side, subject_of
from llama_watchdog.signals.wording import printable
from llama_watchdog.sources.collector import Collector
from llama_watchdog.sources.server.model_file import read_model
from llama_watchdog.store.database import Database
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

_INTERVAL, _DURATION = 0.5, 4.0
_RECALLED = 3600.0


def check_up(config: Config, rules: list[Rule], url: str | None = None, model: Path | None = None) -> dict[str, Any]:
    servers, reader = read_api_keys(config), StateReader(config)
    if url is not None:
        servers = [server_at(url, servers)]
    changes = {"interval": _INTERVAL, "discover": config.settings.discover and url is None}
    with ExitStack() as stack:
        checkup = Checkup(rules, _history(reader, stack))
        if model:
            checkup.take(_model_file(model), 0.0)
        for observation, elapsed in _watch(config.settings.model_copy(update=changes), servers):
            checkup.take(observation, elapsed)
        checkup.recall(time.time() - _RECALLED)
    report = checkup.report(reader.status_if_running())
    if model:
        _pass_intact_model(report)
    return report


def _model_file(path: Path) -> Observation:
    """As a server of that name would see it. One whose file is damaged exits too soon to be caught running."""
    subject = subject_of(Side.SERVER, path.name)
    points: list[Point] = []
    try:
        read_model(path)
    except DamagedModelError as error:
        points.append(Event(subject, {"event.damaged_model": str(error)}))
    except OSError as error:
        raise click.BadParameter(f"{printable(str(path))}: {error.strerror}", param_hint="--model") from None
    return Observation({subject: {"server.name": path.name}}, points) if points else Observation()


def _pass_intact_model(report: dict[str, Any]) -> None:
    for check in report["checks"]:
        if (check["rule"], check["result"]) == ("model-file-damaged", "unknown"):
            check.update(result="pass", needs=None)


def _history(reader: StateReader, stack: ExitStack) -> Database | None:
    try:
        return stack.enter_context(reader.database())
    except BadInputError:
        return None


def server_at(url: str, configured: list[Server]) -> Server:
    """A configured server brings its key and its log."""
    if re.fullmatch(r"[^/]+:\d+", url):  # as alerts name a server
        url = f"http://{url}"
    try:
        named = Server.model_validate({"url": url})
    except ValidationError as failure:
        raise click.BadParameter(failure.errors()[0]["msg"].removeprefix("Value error, "), param_hint="--url") from None
    return next((server for server in configured if server.url == named.url), named)


def _watch(settings: Settings, servers: list[Server]) -> Iterator[tuple[Observation, float]]:
    """Each observation, with the time since the one before."""
    collector = Collector({}, reads_idle_hardware=True)
    collector.configure(settings, servers)
    began = last = time.monotonic()
    try:
        while True:
            observation, now = collector.observe(), time.monotonic()
            yield observation, now - last
            if now - began >= _DURATION:
                return
            last = now
            time.sleep(_INTERVAL)
    finally:
        collector.close()
