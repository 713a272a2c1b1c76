"""Real ntfy and SMTP servers, and stand-ins for the hosted chats."""

import contextlib
import email
import email.policy
import html
import json
import os
import re
import subprocess

import httpx
import pytest
from aiosmtpd.controller import Controller

from tests.support import needs
from tests.support.waiting import free_port, wait_for

NAME = "@everyone <!channel> <b>**x**</b> [a](http://b) \x1b[31m"
FIX = "Fix: Lower the context."
RULE = json.dumps(
    {
        "rules": {
            "id": "long",
            "when": "host.memory_available > 1MiB",
            "title": f"Slow: {NAME}",
            "evidence": [NAME, *["\u00e9 & " * 50] * 200],
            "fix": FIX.removeprefix("Fix: "),
        }
    }
)
TOKEN = "s3cret" * 4


def test_ntfy_takes_a_long_message_with_its_fix(launcher, start_daemon, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    launcher.start([needs.tool("ntfy", "ntfy"), "serve", "--listen-http", address], stderr=subprocess.DEVNULL)
    (tmp_path / "ntfy.url").write_text(f"ntfy://{address}/{TOKEN}?mode=private\n")
    daemon = start_daemon(rules=RULE, notify=[{"url_file": tmp_path / "ntfy.url"}])

    def published():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/{TOKEN}/json?poll=1", trust_env=False).text

    message = json.loads(wait_for(published, lambda: daemon.log))
    assert (FIX in message["message"], "attachment" in message, "\x1b" in str(message.values())) == (True, False, False)
    assert TOKEN.encode() not in daemon.everything_written()


def test_mail_has_the_text_as_text(start_daemon):
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    server.start()
    try:
        url = f"mailto://127.0.0.1:{server.port}?from=a@example.com&to=b@example.com&mode=insecure"
        start_daemon(rules=RULE, notify=url)
        mail = wait_for(lambda: mails)[0]
    finally:
        server.stop()
    assert (mail.get_content_type(), FIX in mail.get_content()) == ("text/plain", True)


CHATS = {
    "discord": (f"discord://123456789012345678/{TOKEN}", 2000, lambda sent: sent["content"]),
    "discord, as Markdown": (
        f"discord://123456789012345678/{TOKEN}?format=markdown",
        2000,
        lambda sent: sent.get("content", "") + sent["embeds"][0]["description"],
    ),
    "slack": (f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}", 35000, lambda sent: sent["attachments"][0]["text"]),
    "telegram": (f"tgram://123456789:{TOKEN}/100", 4096, lambda sent: sent["text"]),
}


@pytest.mark.parametrize("chat", CHATS)
def test_a_chat_gets_the_fix_within_its_limit_and_no_markup_or_mention(start_daemon, webhook, chat):
    url, limit, text_of = CHATS[chat]
    env = {"PYTHONPATH": str(needs.ROOT / "tests/support/hosted"), "STAND_IN_URL": webhook.url, "TOKEN": TOKEN}
    daemon = start_daemon(rules=RULE, notify=url.replace(TOKEN, "${TOKEN}"), env=env)
    daemon.wait_for(lambda status: status["delivery"][0]["last_sent"], "the message")

    (sent,) = webhook.messages
    text = text_of(sent)
    assert limit / 2 < len(text) <= limit
    assert FIX in html.unescape(text).replace("\\", "").replace("\xa0", " ")
    is_markdown = sent.get("mrkdwn", chat != "telegram")
    active = r"\*\*x|(?<!\\)\[a\]\(|\\\\\*" if is_markdown else r"<b>\*"
    assert not re.search(rf"@everyone|<!channel|\x1b|{active}", text)
    shown = [daemon.ctl(*words, env=os.environ | env) for words in (["config", "show"], ["notify", "test"], ["status"])]
    assert TOKEN not in str([(each.stdout, each.stderr) for each in shown]) + str(daemon.everything_written())


def test_notify_test_reports_on_each_target(start_daemon, webhook):
    daemon = start_daemon()
    daemon.configure(notify=[{"url": webhook.target, "min_severity": "critical"}, f"json://127.0.0.1:{free_port()}/"])
    result = daemon.ctl("notify", "test")

    assert result.stdout.splitlines() == [
        "sent    json (target 1)",
        "FAILED  json (target 2): the service cannot be reached, or does not answer",
    ]
    assert (result.returncode, webhook.titles) == (1, ["A test from llama-watchdog"])

    daemon.configure(notify="${NO_SUCH_TOKEN}")
    assert "the variable NO_SUCH_TOKEN is not set" in daemon.ctl("notify", "test").stderr
    assert daemon.ctl("status").returncode == 0
