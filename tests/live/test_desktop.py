"""A real session bus and a real notification daemon."""

import json
import os
import re
import subprocess

import pytest

from tests.support import needs
from tests.support.daemon import always, never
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
    wait_for(lambda: dunstctl(session, "count", "displayed").isdecimal(), "dunst")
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


def test_urgency_follows_severity_and_the_end_replaces_the_start(start_daemon, desktop, launcher, tmp_path):
    with (tmp_path / "calls").open("w") as calls:
        launcher.start([needs.program("dbus-monitor"), "member=Notify"], env=os.environ | desktop, stdout=calls)
    wait_for((tmp_path / "calls").read_text)
    daemon = start_daemon(rules=[always("a", severity="critical")], notify="desktop", env=desktop)
    first = daemon.wait_for(lambda status: status["delivery"][0]["last_sent"])

    daemon.set_rules(never("a", severity="critical"))
    daemon.reload()
    daemon.wait_for(lambda status: status["delivery"][0]["last_sent"] > first)
    assert re.findall(r"byte (\d)", (tmp_path / "calls").read_text()) == ["2", "0"]
    dunstctl(desktop, "close-all")
    assert [bubble["summary"]["data"] for bubble in json.loads(dunstctl(desktop, "history"))["data"][0]] == [
        "Resolved: Alert a."
    ]


def test_a_desktop_that_appears_later_is_shown_what_still_stands(start_daemon, request, tmp_path):
    rules = [always("past"), always("standing"), {"id": "delivery-failing", "for": "0s"}]
    daemon = start_daemon(rules=rules, notify=None, env={"XDG_RUNTIME_DIR": str(tmp_path)})
    daemon.wait_for(lambda status: status["delivery"][0]["error"])
    daemon.set_rules(never("past"), *rules[1:])
    daemon.reload()
    daemon.wait_for(lambda status: status["delivery"][0]["waiting"] == 1 and len(status["findings"]) == 1)
    assert ("WARNING  Alert standing." in daemon.log, "Cannot notify" in daemon.log) == (True, False)
    assert "Run watchdogctl notify test." in daemon.ctl("status").stdout

    desktop = request.getfixturevalue("desktop")
    daemon.wait_for(lambda status: status["delivery"][0]["last_sent"])
    assert "notify test" not in daemon.ctl("status").stdout
    dunstctl(desktop, "close-all")
    (bubble,) = json.loads(dunstctl(desktop, "history"))["data"][0]
    assert bubble["summary"]["data"] == "Alert standing."
