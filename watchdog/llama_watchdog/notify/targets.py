"""The configured targets: checked, named without their secrets, and each with its way of sending."""

import hashlib
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from llama_watchdog.config.load import Config, read_target_url
from llama_watchdog.config.settings import DESKTOP
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.wording import printable
from llama_watchdog.notify import services
from llama_watchdog.notify.desktop import Desktop
from llama_watchdog.notify.notification import Notification
from llama_watchdog.notify.services import DeliveryError
from llama_watchdog.userfiles.problems import BadInputError, Problem


@dataclass(frozen=True)
class Recipient:
    url: str = field(repr=False)
    min_severity: Severity
    label: str
    optional: bool = False  # the default desktop target, which a machine may lack

    @property
    def key(self) -> str:
        return key_of(self.url)


def key_of(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]


def read_recipients(config: Config) -> list[Recipient]:
    """Raises BadInputError."""
    targets = config.settings.notify
    if targets is None:
        return [Recipient(DESKTOP, Severity.WARNING, DESKTOP, optional=True)]
    urls = [read_target_url(config, index) for index in range(len(targets))]
    _check(config, urls)
    # Even a URL's host can be a token, so a target is known by its kind and its place in the list.
    labels = [url if url == DESKTOP else f"{url.partition('://')[0]} (target {n})" for n, url in enumerate(urls, 1)]
    return [
        Recipient(url, target.min_severity, label) for url, target, label in zip(urls, targets, labels, strict=True)
    ]


def _check(config: Config, urls: list[str]) -> None:
    remote = [url for url in urls if url != DESKTOP]
    try:
        causes = dict(zip(remote, services.url_problems(remote), strict=True))
    except DeliveryError as error:
        raise BadInputError.at(config.origins.place("notify"), f"the URLs cannot be checked: {error}") from None
    problems = [
        Problem(config.origins.place("notify", index, "url"), f"notify: {cause}")
        for index, url in enumerate(urls)
        if (cause := "this target is listed twice" if url in urls[:index] else causes.get(url))
    ]
    if problems:
        raise BadInputError(*problems)


def sender_for(recipient: Recipient) -> Callable[[Notification], None]:
    """The function returned raises DeliveryError when a send fails."""
    return Desktop().send if recipient.url == DESKTOP else partial(services.send, recipient.url)


def send_test(recipient: Recipient) -> str | None:
    """Sends a test message. Returns why that failed, or None."""
    line = f"Alerts from {printable(socket.gethostname())} will come here: {recipient.min_severity} and worse."
    try:
        sender_for(recipient)(Notification("A test from llama-watchdog", (line,), "info"))
    except DeliveryError as error:
        return str(error)
    return None
