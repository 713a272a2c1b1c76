"""A real session bus and a real notification daemon."""

import json
import os
import subprocess

import pytest

from tests.support import needs
from tests.support.waiting import wait_for

RULE = "rules: [{id: r, when: host.memory_available > 1MiB, title: There is memory, fix: '<b>Use</b> it & rest.'}]"


@pytest.fixture
def desktop(launcher, tmp_path):
    """The environment of a desktop session."""
    screen = launcher.start([needs.program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE)
    bus = [
        needs.program("dbus-daemon"),
        "--session",
        "--nofork",
        "--print-address",
        f"--address=unix:path={tmp_path}/bus",
    ]
    session = {
        "DISPLAY": f":{int(screen.popen.stdout.readline())}",
        "DBUS_SESSION_BUS_ADDRESS": launcher.start(bus, stdout=subprocess.PIPE)
        .popen.stdout.readline()
        .decode()
        .strip(),
    }
    launcher.start([needs.program("dunst"), "-conf", "/dev/null"], env=os.environ | session, stderr=subprocess.DEVNULL)
    wait_for(lambda: dunstctl(session, "count", "displayed") == "0", "dunst")
    yield session
    screen.stop()  # lets it remove its lock file


def dunstctl(session, *arguments):
    return subprocess.run(
        ["dunstctl", *arguments], env=os.environ | session, capture_output=True, text=True
    ).stdout.strip()


def test_with_no_targets_configured_an_alert_shows_on_the_desktop(start_daemon, desktop):
    start_daemon(rules=RULE, notify=None, env=desktop)

    wait_for(lambda: dunstctl(desktop, "count", "displayed") == "1", "the bubble")
    dunstctl(desktop, "close-all")
    (bubble,) = json.loads(dunstctl(desktop, "history"))["data"][0]
    assert bubble["summary"]["data"] == "There is memory"
    assert "Fix: &lt;b&gt;Use&lt;/b&gt; it &amp; rest." in bubble["body"]["data"]


def test_without_a_desktop_the_log_has_the_alert_and_nothing_piles_up(start_daemon):
    daemon = start_daemon(rules=RULE, notify=None)

    daemon.wait_for(lambda status: status["delivery"][0]["error"] and not status["delivery"][0]["waiting"])
    assert "WARNING  There is memory" in daemon.log
    assert "Cannot notify" not in daemon.log
