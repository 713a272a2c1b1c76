"""Chooses how to send to a recipient: to the desktop, or through apprise."""

import socket
from collections.abc import Callable
from functools import partial

from llama_watchdog.config.settings import DESKTOP
from llama_watchdog.model.wording import printable
from llama_watchdog.notify import services
from llama_watchdog.notify.desktop import Desktop
from llama_watchdog.notify.errors import DeliveryError
from llama_watchdog.notify.notification import Notification
from llama_watchdog.notify.targets import Recipient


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
