"""Makes one notification of all the messages that wait for a target."""

from collections.abc import Sequence
from dataclasses import dataclass

from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.wording import plural
from llama_watchdog.pipeline.wording import SAME_COMMAND
from llama_watchdog.store.outbox import Message

_MOST_LISTED = 10


@dataclass(frozen=True)
class Notification:
    title: str
    lines: tuple[str, ...]
    severity: str
    resolved: bool = False
    topics: frozenset[str] = frozenset()
    parts: tuple["Notification", ...] = ()  # if it tells of several things

    def fields(self) -> dict[str, object]:
        """For programs: those of the first thing that it tells of, and a list with those of all."""
        parts = [part._own_fields() for part in self.parts or (self,)]
        return {**parts[0], "alerts": parts}

    def _own_fields(self) -> dict[str, str | None]:
        topic, _, client = min(self.topics, default="").partition("\n")
        rule, _, subject = topic.partition(" ")
        state = None if not subject else "resolved" if self.resolved else "firing"
        return {
            "rule": rule if subject else None,
            "subject": subject or None,
            "client": client or None,
            "severity": self.severity,
            "state": state,
        }


def pack(messages: Sequence[Message]) -> Notification:
    """Only the latest message on each topic is given in full, so a backlog is summed up and not replayed."""
    stories: dict[str, list[Message]] = {}
    for message in messages:
        stories.setdefault(message.topic, []).append(message)
    items = sorted(map(_last_word, stories.values()), key=lambda item: (item.resolved, -Severity(item.severity).rank))
    if len(items) == 1:
        return items[0]
    first = items[0]
    problems = sum(not item.resolved and item.severity != "info" for item in items)
    noun = "more problem" if problems == len(items) else "more message"
    sections = (("", f"{number}. {item.title}", *item.lines) for number, item in enumerate(items[:_MOST_LISTED], 1))
    lines = _without_repeated_commands([line for section in sections for line in section][1:])
    lines += ["", *(f"{number}. {item.title}" for number, item in enumerate(items, 1))][_MOST_LISTED + 1 :]
    title = f"{first.title} (and {plural(len(items) - 1, noun)})"
    return Notification(title, tuple(lines), first.severity, first.resolved, frozenset(stories), tuple(items))


def _last_word(story: list[Message]) -> Notification:
    last, starts = story[-1], sum(not message.resolved for message in story)
    lines = last.body.splitlines()
    if last.resolved and starts:
        # The alert resolved before it was sent, so the message must also say what the alert was.
        first = next(message for message in reversed(story) if not message.resolved)
        often = f" {starts} times" if starts > 1 else ""
        lines = [f"It came and went{often} before this could be sent.", *first.body.splitlines()[:-1], *lines]
    return Notification(last.title, tuple(lines), last.severity, last.resolved, frozenset([last.topic]))


def _without_repeated_commands(lines: list[str]) -> list[str]:
    """Shows each command once. Commands are the indented lines, and their notes are indented and in brackets."""
    kept: list[str] = []
    is_repeat = False
    for line in lines:
        if not line.startswith("  ("):
            is_repeat = line.startswith("  ") and line in kept
            kept.append(SAME_COMMAND if is_repeat else line)
        elif not is_repeat:
            kept.append(line)
    return kept
