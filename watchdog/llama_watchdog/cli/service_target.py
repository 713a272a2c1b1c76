"""Where an installed unit's alerts go: takes or asks for a URL, tries it, and has it saved."""

import re
import sys

import click

from llama_watchdog.cli.views.service import say
from llama_watchdog.model.subjects import Severity
from llama_watchdog.notify.desktop import has_desktop
from llama_watchdog.notify.services import DeliveryError, url_problems
from llama_watchdog.notify.targets import Recipient, read_recipients, send_test
from llama_watchdog.service.errors import FailedError, ServiceError
from llama_watchdog.service.plan import Plan
from llama_watchdog.service.target import save_target


def settle_target(plan: Plan, url: str | None, may_ask: bool) -> bool:
    """Returns whether the matter is settled: alerts have a target, or the owner chose to have none."""
    known = [recipient.url for recipient in read_recipients(plan.config)]
    is_unset = plan.config.settings.notify is None
    uses_desktop = is_unset and not plan.account and has_desktop()
    if url is not None:
        url = (sys.stdin.readline() if url == "-" else url).strip()
        _test(url)
    elif is_unset and not uses_desktop and may_ask and sys.stdin and sys.stdin.isatty():
        url = _ask()
    if url and url not in known:
        secret = save_target(plan.unit.config_file, url, plan.account, keep_desktop=uses_desktop)
        say(f"The URL is saved in {secret}")
    return bool(url) or uses_desktop or not is_unset


def _ask() -> str:
    say(
        "There is no desktop to show alerts on. Where should they go? Give an apprise URL, such as "
        "ntfys://HOST/TOPIC or discord://ID/TOKEN. It is not shown as you type."
    )
    while url := click.prompt("URL (Enter skips)", default="", show_default=False, hide_input=True).strip():
        try:
            _test(url)
        except ServiceError as error:
            say(str(error), err=True)
        else:
            return str(url)
    return ""


def _test(url: str) -> None:
    if not re.match(r"[A-Za-z][A-Za-z0-9]*://", url):  # a token pasted alone must not be quoted back
        raise ServiceError("The URL cannot be used: it must start with a kind of service, such as ntfys://")
    try:
        [problem] = url_problems([url])
    except DeliveryError as error:
        raise FailedError(f"The URL cannot be checked: {error}") from None
    if problem:
        raise ServiceError(f"The URL cannot be used: {problem}")
    if cause := send_test(Recipient(url, Severity.WARNING, url.partition("://")[0])):
        raise FailedError(f"The test message was not delivered, so the URL is not saved: {cause}")
    say("A test message was delivered.")
