"""Watching without a daemon, for `doctor`, `report`, `record` and `probe`."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
from pydantic import ValidationError

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.config.load import Config, read_api_keys
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.gguf.header import DamagedModelError
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event
from llama_watchdog.model.report import Report
from llama_watchdog.model.subjects import Side, subject_of
from llama_watchdog.model.wording import printable
from llama_watchdog.pipeline.checkup import check_up
from llama_watchdog.pipeline.feeds.live import watch
from llama_watchdog.store.reader import StateReader

_SECONDS = 4.0

url_option = click.option("--url", metavar="URL", help="Only this server.")


def check_machine(config: Config, rules: list[Rule], url: str | None = None, model: Path | None = None) -> Report:
    model_file = _model_file(model) if model else None
    watched, reader = list(watch(*what_to_watch(config, url), _SECONDS)), StateReader(config)
    if model_file:
        watched.insert(0, replace(model_file, time=watched[0].time))
    status = reader.status_if_running()
    with ExitStack() as stack:
        return check_up(rules, watched, reader.database_if_any(stack), status.report if status else None)


def what_to_watch(config: Config, url: str | None) -> tuple[Settings, list[Server]]:
    """All servers, or only the one at `url`."""
    servers = read_api_keys(config)
    if url is None:
        return config.settings, servers
    return config.settings.model_copy(update={"discover": False}), [server_at(url, servers)]


def server_at(url: str, configured: list[Server]) -> Server:
    """The server at this URL. If it is in the configuration, its key and its log come with it."""
    if re.fullmatch(r"[^/]+:\d+", url):  # as alerts name a server
        url = f"http://{url}"
    try:
        named = Server.model_validate({"url": url})
    except ValidationError as failure:
        raise click.BadParameter(failure.errors()[0]["msg"].removeprefix("Value error, "), param_hint="--url") from None
    return next((server for server in configured if server.url == named.url), named)


def _model_file(path: Path) -> Observation:
    """The file as a made-up server's model: a real server with a damaged file exits too soon to be observed."""
    subject = subject_of(Side.SERVER, path.name)
    try:
        return Observation(models={subject: read_model(path)})
    except DamagedModelError as error:
        return Observation({subject: {"server.name": path.name}}, [Event(subject, {"event.damaged_model": str(error)})])
    except OSError as error:
        raise click.BadParameter(f"{printable(str(path))}: {error.strerror}", param_hint="--model") from None
