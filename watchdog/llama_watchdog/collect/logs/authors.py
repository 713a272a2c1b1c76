"""Tells which server an entry of a shared log is about."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from llama_watchdog.collect.logs.follower import Entry
from llama_watchdog.collect.logs.origin import LogOrigin
from llama_watchdog.model.subjects import Subject
from llama_watchdog.runtimes.interface import Role

_OF_WORK = ("request.outcome", "event.context_overflow", "event.input_too_large")


@dataclass(frozen=True)
class Writer:
    """A server, and the log that it writes to."""

    subject: Subject
    origin: LogOrigin
    started: float | None
    port: int | None
    stream: str = ""  # a router tags its children's lines with their port
    role: Role = Role.LLAMA_SERVER
    only_embeds: bool = False


def author_of(
    entry: Entry, writers: Sequence[Writer], gone: Container[Writer], busy: Container[Writer]
) -> Writer | None:
    """Never a front. The parser takes each line for the latest start's, which may be wrong while several run."""
    models = [writer for writer in writers if writer.stream == entry.stream]
    has_front = any(writer.role is Role.FRONT for writer in models)
    models = [writer for writer in models if writer.role is not Role.FRONT]
    running = [writer for writer in models if writer not in gone]
    if len(running) > 1 and is_about_work(entry):
        able = [writer for writer in running if writer.only_embeds == (entry.values.get("request.kind") == "embedding")]
        working = able if len(able) == 1 else [each for each in able or running if each in busy and not entry.past_time]
        return working[0] if len(working) == 1 else None
    if by_port := next((writer for writer in models if entry.port and writer.port == entry.port), None):
        return by_port
    only = running if len(running) == 1 else models if len(models) == 1 else []
    # Behind a front, a start on another port is that of a model which has not been listed yet, or never will be.
    return next((writer for writer in only if not (has_front and entry.port and writer.port) or writer in busy), None)


def is_about_work(entry: Entry) -> bool:
    return any(name in entry.values for name in _OF_WORK)
