"""The short-lived process that runs apprise, which costs 18 MiB and can hang.

It reads one JSON request, whose URLs would show in `ps` if they were arguments, and prints one JSON answer.
"""

import json
import logging
import re
import sys
from typing import Any
from urllib.parse import urlsplit

import apprise

from llama_watchdog.signals.wording import nearest


class _Cause(logging.Handler):
    """Keeps why a send failed, in words of our own: apprise's log lines can hold the token."""

    text = "the service did not accept it"

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if status := re.search(r"error=(\d{3})\b", message):
            self.text = f"the service answered with status {status[1]}"
        elif re.search(r"connection (error|refused)", message, re.IGNORECASE):
            self.text = "the service cannot be reached, or does not answer"


def _schemes() -> list[str]:
    details: Any = apprise.Apprise().details()
    kinds = ("protocols", "secure_protocols")
    return [str(scheme) for plugin in details["schemas"] for kind in kinds for scheme in plugin[kind] or ()]


def _problem(url: str) -> str | None:
    plugin, scheme = apprise.Apprise.instantiate(url), url.partition("://")[0].lower()
    if (port := re.search(r"[\w\]]\.[\w.-]+:(\d+)(?:/|$)", url)) and int(port[1]) > 65535:
        return "the URL's port must be a number from 1 to 65535"
    if plugin is not None:
        # Without a topic, apprise takes the host for one, and would publish on the public service.
        if scheme.startswith("ntfy") and getattr(plugin, "mode", None) == "cloud" and _names_own_host(url):
            return "this ntfy URL would send to the public ntfy.sh; add a topic, as in ntfy://HOST/TOPIC"
        return None
    schemes = _schemes()
    if scheme in schemes:
        return f"apprise cannot use this {scheme}:// URL; a part is missing or malformed, or a package that it needs"
    match = "json" if scheme == "http" else "jsons" if scheme == "https" else nearest(scheme, schemes)
    return f"unknown kind of target '{scheme[:20]}://'" + (f"; did you mean '{match}://'?" if match else "")


def _names_own_host(url: str) -> bool:
    host = urlsplit(url).netloc.rpartition("@")[2]
    return host != "ntfy.sh" and (host == "localhost" or "." in host or ":" in host)


def _send(request: dict[str, str], cause: _Cause) -> str | None:
    sender = apprise.Apprise()
    if not sender.add(request["url"]):
        return "apprise cannot use the URL"
    # Without the text format, Slack and Telegram would take a model's name for markup.
    result = sender.notify(
        title=request["title"],
        body=request["body"],
        notify_type=apprise.NotifyType(request["type"]),
        body_format=apprise.NotifyFormat.TEXT,
    )
    return None if result else cause.text


def main() -> None:
    cause = _Cause(logging.WARNING)
    logging.getLogger().addHandler(cause)
    request = json.loads(sys.stdin.readline())
    answer = (
        {"problems": [_problem(url) for url in request["check"]]}
        if "check" in request
        else {"error": _send(request, cause)}
    )
    print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
