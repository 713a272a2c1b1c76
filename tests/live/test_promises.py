"""Nothing is lost: not to a kill, a dead target, a clock or a disk."""

import itertools
import os
import random
import signal
import subprocess
import threading
import time

import pytest

from tests.support import needs
from tests.support.daemon import BIN, always, never
from tests.support.servers import Webhook
from tests.support.waiting import wait_for


def test_twenty_kills_beside_a_failing_receiver_lose_no_notification(start_daemon, webhook):
    chance, names = random.Random(6), []
    daemon = start_daemon(notify=webhook.target, interval="50ms")
    daemon.program.kill()
    for number in range(20):
        webhook.status = chance.choice([200, 200, 429, 500, "hang", "hang up"])
        names.append(f"r{number}")
        daemon.set_rules(*(always(name, **{"for": f"{chance.choice([0, 50, 200])}ms"}) for name in names))
        daemon.start()
        threading.Event().wait(chance.choice([0.1, 0.1, 0.9]) * chance.random())  # the moment of the kill
        daemon.program.kill()
        assert daemon.query("PRAGMA integrity_check") == [("ok",)]

    webhook.status = 200
    daemon.start()
    daemon.wait_for(lambda status: len(status["findings"]) == 20 and not status["delivery"][0]["waiting"])
    assert [name for name in names if f"Alert {name}." not in webhook.text] == []
    assert webhook.refusals
    assert daemon.query("SELECT count(*), count(done) FROM outbox") == [(20, 20)]
    assert not list(daemon.state_dir.glob("*damaged*"))


def test_a_dead_target_delays_no_other_backs_off_and_gets_its_backlog_as_one(start_daemon, webhook):
    stuck, failing = Webhook(), Webhook()
    stuck.status, failing.status = "hang", 429
    daemon = start_daemon(rules=[always("a")], notify=[stuck.target, failing.target, webhook.target])
    wait_for(lambda: webhook.messages)
    assert daemon.status()["delivery"][0]["error"] is None, "the first is still waited for"

    daemon.set_rules(never("a"), always("b"))
    daemon.reload()
    wait_for(lambda: len(failing.refusals) == 3)
    failing.status = 200
    first, second = (later - earlier for earlier, later in itertools.pairwise(failing.refusals))
    assert (first >= 2, second >= 4) == (True, True)
    (message,) = wait_for(lambda: failing.messages)
    assert (message["title"], "came and went" in message["message"]) == ("Alert b. (and 1 more message)", True)
    stuck.close()
    failing.close()


def test_a_timer_goes_on_after_a_restart(start_daemon):
    daemon = start_daemon(rules=[always("a", **{"for": "1h"})])
    daemon.wait_ticks(10)
    held = []
    for _ in range(2):
        daemon.stop()
        held += daemon.query("SELECT json_extract(progress, '$.held_for') FROM alerts")[0]
        daemon.start()
        daemon.reload()
    assert 1.5 < held[0] < held[1]


def test_a_suspend_or_a_clock_step_causes_no_alert_and_no_stall(start_daemon, start_server, webhook, tmp_path):
    library, offset = tmp_path / "clock.so", tmp_path / "offset"
    source = needs.ROOT / "tests/support/fake_clock.c"
    subprocess.run([needs.program("cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    server = start_server("--log-file", tmp_path / "server.log")
    rules, env = [always("first"), always("patient", **{"for": "10m"})], {"LD_PRELOAD": library, "CLOCK_OFFSET": offset}
    daemon = start_daemon(rules=rules, notify=webhook.target, servers=server.url, env=env)
    wait_for(lambda: webhook.messages)

    for count, step in enumerate((10 * 86400, -86400), 1):
        daemon.program.signal(signal.SIGSTOP)
        offset.write_text(str(step))
        daemon.program.signal(signal.SIGCONT)
        daemon.wait_for(lambda status, step=step: abs(status["time"] - time.time() - step) < 60)
        server.complete(tokens=10 + count)
        daemon.wait_for(lambda status, count=count: f"'generated_tokens': {10 + count}" in str(status["servers"]))
        rules.append(always(f"after{count}"))
        daemon.set_rules(*rules)
        daemon.reload()
        wait_for(lambda count=count: len(webhook.messages) > count)
    assert webhook.titles == ["Alert first.", "Alert after1.", "Alert after2."]

    # The scheduled jobs still run, so a kill loses only the last seconds.
    wait_for(lambda: daemon.query("SELECT count(*) FROM requests") == [(2,)], "the requests to be saved")
    wait_for(
        lambda: daemon.query(f"SELECT 1 FROM ticks WHERE time < {time.time() - 43200}"), "the ticks to follow them"
    )
    killed_at = daemon.status()["time"]
    daemon.program.kill()
    assert daemon.query(f"SELECT max(time) > {killed_at} - 30 FROM ticks WHERE time <= {killed_at}") == [(1,)]


@pytest.fixture
def disk(launcher, tmp_path):
    """A small file system that only the namespace sees. Returns what runs a command in there."""
    launcher.isolate()
    (tmp_path / "disk").mkdir()

    def run(*argv):
        return subprocess.run(launcher.command(argv), capture_output=True, text=True)

    assert run("mount", "-t", "tmpfs", "-o", "size=1m", "disk", tmp_path / "disk").returncode == 0
    assert run("mount", "-t", "tmpfs", "shm", "/dev/shm").returncode == 0
    return run


@pytest.mark.parametrize("fault", ["fills up", "full at the start", "read-only"])
def test_a_failing_disk_stops_nothing_and_is_reported(launcher, start_daemon, webhook, disk, tmp_path, fault):
    daemon = start_daemon(notify=webhook.target)  # for its files; its state cannot be seen from out here
    daemon.stop()
    folder = tmp_path / "disk"
    daemon.configure(state_dir=folder / "state")

    def ctl(*arguments):
        return disk(BIN / "watchdogctl", "--config", daemon.config, *arguments)

    def start():
        program = launcher.start([BIN / "llama-watchdog", "--config", daemon.config], env=os.environ)
        wait_for(lambda: ctl("status").returncode != 3, "status to answer")
        return program

    program = start()
    if fault != "fills up":
        program.stop()
    if fault == "read-only":
        assert disk("mount", "-o", "remount,ro", folder).returncode == 0
    else:
        assert "No space left" in disk("dd", "if=/dev/zero", f"of={folder}/filler", "bs=4k", "count=512").stderr
    daemon.set_rules(always("a"), {"id": "storage-failing", "for": "0s", "clear_for": "0s"})
    if fault == "fills up":
        program.signal(signal.SIGHUP)
    else:
        start()

    wait_for(lambda: "Alert a." in webhook.text and "cannot save its state" in webhook.text, lambda: webhook.text)
    assert "cannot save its state" in ctl("status").stdout
    if fault == "fills up":
        disk("rm", folder / "filler")
        wait_for(lambda: "Resolved: llama-watchdog cannot save" in webhook.text, lambda: ctl("status").stdout)
        program.stop()
        start()
        assert ctl("status").returncode == 1
    assert sum("Alert a." in str(message) for message in webhook.messages) == 1


def test_a_damaged_database_is_set_aside_and_status_says_where(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    (daemon.state_dir / "watchdog.db").write_bytes(b"garbage" * 999)
    daemon.start()

    (aside,) = daemon.state_dir.glob("*.damaged-*")
    assert (aside.read_bytes(), str(aside) in daemon.ctl("status").stdout) == (b"garbage" * 999, True)
