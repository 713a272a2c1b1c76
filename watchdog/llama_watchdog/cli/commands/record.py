"""`watchdogctl record`."""

import contextlib
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from llama_watchdog.cli.checkup import url_option, what_to_watch
from llama_watchdog.cli.output import current_config, duration_between, end_as_on_ctrl_c
from llama_watchdog.cli.views.page import Page
from llama_watchdog.config.load import Config
from llama_watchdog.derive.baseline import COMPARISONS
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Side
from llama_watchdog.model.units import BYTES, SECONDS, format_value
from llama_watchdog.model.wording import plural, printable
from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.feeds.live import WATCH_INTERVAL, watch
from llama_watchdog.pipeline.feeds.recording import is_recording, write_recording
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

_MOST_SAMPLES = 1200  # a long recording is sampled less often, and so stays small
_MOST_PAST = 200  # of the requests that a log shows from before the recording


@click.command("record")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--for", "seconds", type=duration_between("1s", "1h"), default="1m", metavar="TIME", help="The default is 1m."
)
@url_option
def command(file: Path, seconds: float, url: str | None) -> None:
    """Watch as doctor does, and save what was seen for a bug report.

    FILE has no prompt, key, folder, or name of a user or host. Keep the server at work meanwhile. Ctrl-C ends it early.

    Example: watchdogctl record slow.rec --for 2m
    """
    config = current_config()
    end_as_on_ctrl_c()
    try:
        _refuse_to_replace_another_file(file)
        # A folder that cannot be written shows before the wait.
        tempfile.TemporaryFile(dir=file.parent).close()
        observations = _anonymous(_watch(config, url, seconds))
        _refuse_to_replace_another_file(file)  # which may have been made meanwhile
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            with (draft := Path(folder, "recording")).open("wb") as output:
                write_recording(output, observations)
            draft.replace(file)
    except OSError as error:
        raise BadInputError.at(file, f"cannot be written: {error.strerror}") from None
    _print_summary(file, observations)


def _refuse_to_replace_another_file(file: Path) -> None:
    if file.exists() and not (file.is_file() and is_recording(file)):
        raise BadInputError.at(file, "it exists, and is no recording; choose another name")


def _watch(config: Config, url: str | None, seconds: float) -> list[Observation]:
    """The requests' baselines are saved too, which the machine that replays them lacks."""
    feed = watch(*what_to_watch(config, url), seconds, max(WATCH_INTERVAL, seconds / _MOST_SAMPLES))
    click.echo(f"Recording for {format_value(seconds, SECONDS)}. Send the server its usual work.", err=True)
    observations = []
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        monitor = Monitor([], Selection(), Experience(StateReader(config).database_if_any(stack)))
        for seen in feed:
            baselines = list(filter(None, map(_baselines_of, monitor.step([seen]).requests)))
            observations.append(replace(seen, baselines=baselines, past=seen.past[-_MOST_PAST:]))
    if not observations:
        raise click.Abort
    return [*observations[:-1], replace(observations[-1], is_last=True)]


def _baselines_of(request: Request) -> Request | None:
    values = {name: value for name, value in request.values.items() if name in COMPARISONS}
    return Request(request.subject, values, request.time) if values else None


def _anonymous(observations: list[Observation]) -> list[Observation]:
    readings = (values for each in observations for values in each.values.values())
    anonymiser = Anonymiser(readings, (launch.argv for each in observations for launch in each.launches.values()))
    return [anonymiser.observation(each) for each in observations]


def _print_summary(file: Path, observations: list[Observation]) -> None:
    page, subjects = Page(), {subject for each in observations for subject in each.values}
    servers, gpus = (sum(subject.startswith(side) for subject in subjects) for side in (Side.SERVER, Side.GPU))
    requests = len(Monitor([], Selection()).step(observations).requests)
    seen = f"{plural(servers, 'server')}, {plural(gpus, 'GPU')} and {plural(requests, 'request')}"
    page.line(f"Saved {seen} in {file} ({format_value(file.stat().st_size, BYTES)}).")
    if not any(values.get("server.busy") for each in observations for values in each.values.values()):
        page.line("No server worked meanwhile, so it tells little. Record again during a long reply.", style="yellow")
    page.line("See what it shows: ", (f"watchdogctl replay {printable(shlex.quote(str(file)))}", "bold"))
