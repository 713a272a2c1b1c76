"""Chat, push and mail, through apprise in a child process."""

import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from llama_watchdog.child import Child, ChildError
from llama_watchdog.notify.errors import DeliveryError
from llama_watchdog.store.outbox import Message

_TIMEOUT = 30.0
_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}
_MENTION = re.compile(r"(?<=@)(?=everyone|here|channel)|(?<=<)(?=[@!#])")


def _ask(request: dict[str, Any]) -> Any:
    try:
        with closing(Child("llama_watchdog.notify.apprise_child")) as child:
            return child.ask(request, _TIMEOUT)
    except (ChildError, OSError) as error:
        raise DeliveryError(f"the sender {error}") from None


def url_problems(urls: Sequence[str]) -> list[str | None]:
    """What is wrong with each URL, if anything. Nothing is sent."""
    return list(_ask({"check": list(urls)})["problems"]) if urls else []


def send(url: str, message: Message) -> None:
    # A zero-width space keeps a model named @everyone from pinging a whole Discord server.
    title, body = (_MENTION.sub("\u200b", text) for text in (message.title, message.body))
    kind = "success" if message.resolved else _TYPES[message.severity]
    if error := _ask({"url": url, "title": title, "body": body, "type": kind})["error"]:
        raise DeliveryError(error)
