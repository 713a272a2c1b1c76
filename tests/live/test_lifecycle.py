"""The daemon as a process: start, reload, stop, and sources that misbehave."""

import itertools
import json
import stat
import subprocess
import threading

import pytest

from tests.support.daemon import BIN, watchdogctl
from tests.support.servers import RawServer, http_reply
from tests.support.waiting import free_port, wait_for

ALWAYS = """
rules:
  - {id: has-memory, when: host.memory_available > 1MiB, title: There is memory, fix: Use it.}
"""


def test_status_without_a_daemon_exits_with_3():
    result = watchdogctl("status")
    assert (result.returncode, result.stdout) == (3, "")
    assert "not running" in result.stderr
    assert json.loads(watchdogctl("status", "--json").stdout)["running"] is False


def test_with_no_configuration_status_finds_the_daemon(launcher, tmp_path, monkeypatch):
    launcher.isolate()
    (tmp_path / "run").mkdir()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    daemon = launcher.start([BIN / "llama-watchdog"])

    wait_for(lambda: watchdogctl("status").returncode == 0, "status to answer")
    assert len(list((tmp_path / "run" / "llama-watchdog").glob("*.json"))) == 1
    daemon.kill()
    assert watchdogctl("status").returncode == 3


def test_sigterm_saves_history_in_private_files(start_daemon):
    daemon = start_daemon()
    daemon.wait_ticks(2)

    assert daemon.stop() == 0
    assert daemon.query("PRAGMA journal_mode") == [("wal",)]
    assert daemon.query("SELECT count(*) > 2 FROM ticks") == [(1,)]
    assert daemon.query(
        "SELECT value > 0 FROM samples JOIN series ON series = id WHERE signal = 'host.memory_total'"
    ) == [(1,)]
    for path in [daemon.state_dir, *daemon.state_dir.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_second_daemon_on_the_same_state_is_refused(start_daemon):
    daemon = start_daemon()

    second = subprocess.run(
        [BIN / "llama-watchdog", "--config", daemon.config], capture_output=True, text=True, timeout=60
    )

    assert second.returncode == 2
    assert "already running" in second.stderr
    assert daemon.wait_ticks(1)


def test_a_bad_configuration_stops_it_with_the_place_and_no_traceback(tmp_path):
    (tmp_path / "config.yaml").write_text("discover: false\nintervall: 2s\n")

    result = subprocess.run(
        [BIN / "llama-watchdog", "--config", "config.yaml"], cwd=tmp_path, capture_output=True, text=True
    )

    assert (result.returncode, result.stderr) == (
        2,
        "config.yaml:2:1: unknown key 'intervall'; did you mean 'interval'?\n",
    )


def test_a_bad_reload_keeps_the_old_rules_and_a_good_one_replaces_them(start_daemon, webhook):
    daemon = start_daemon(rules=ALWAYS, notify=webhook.target)
    daemon.wait_finding("has-memory")

    daemon.rules_file.write_text(ALWAYS.replace("memory_available", "memory_availble"))
    daemon.reload()
    assert daemon.wait_finding("has-memory")["seen_now"] == "holds"
    assert "rules.yaml:3:28: unknown signal 'host.memory_availble'" in daemon.ctl("status").stdout

    daemon.rules_file.write_text(ALWAYS.replace(">", "<"))
    daemon.reload()
    wait_for(lambda: len(webhook.messages) == 2, "the resolution")
    assert webhook.titles == ["There is memory", "Resolved: There is memory"]
    assert daemon.status()["daemon"]["problems"] == []


def test_a_message_waits_for_its_target_and_survives_a_kill(start_daemon, webhook):
    webhook.status = 500
    daemon = start_daemon(rules=ALWAYS, notify=webhook.target + "/s3cret-token")
    daemon.wait_for(lambda status: "status 500" in (status["delivery"][0]["error"] or ""))
    assert "json (target 1): 1 message waiting" in daemon.ctl("status").stdout
    assert b"s3cret" not in daemon.everything_written()

    daemon.program.kill()
    webhook.status = 200
    daemon.start()
    daemon.wait_for(lambda status: status["delivery"][0]["last_sent"])
    daemon.stop()
    daemon.start()
    daemon.wait_ticks(3)

    assert webhook.titles == ["There is memory"]
    assert daemon.query("SELECT count(*), count(done) FROM outbox") == [(1, 1)]


def test_a_failing_target_is_reported_through_the_others(start_daemon, webhook):
    dead = f"json://127.0.0.1:{free_port()}/hook"
    daemon = start_daemon(rules=ALWAYS + "  - {id: delivery-failing, for: 0s}", notify=[dead, webhook.target])

    wait_for(lambda: len(webhook.messages) == 2, "the report")
    assert "json (target 1): the service cannot be reached" in webhook.messages[1]["message"]
    daemon.stop()
    daemon.start()
    daemon.wait_ticks(5)
    assert daemon.query("SELECT count(*) FROM outbox WHERE message LIKE '%delivery-failing%'") == [(1,)]


def test_a_corrected_url_gets_what_waited_for_the_old_one(start_daemon, webhook):
    daemon = start_daemon(rules=ALWAYS, notify=f"json://127.0.0.1:{free_port()}/hook")
    daemon.wait_for(lambda status: status["delivery"][0]["error"])
    daemon.rules_file.write_text("")
    daemon.configure(notify=webhook.target)
    daemon.reload()
    assert wait_for(lambda: webhook.titles) == ["There is memory"]


def test_the_heartbeat_is_pinged(start_daemon, webhook):
    start_daemon(heartbeat_url=f"{webhook.url}/ping")
    assert wait_for(lambda: webhook.gets) == ["/ping"]


def never_answers(_):
    threading.Event().wait(60)
    yield b""


FOREIGN = {
    "garbage": lambda _: [bytes(range(256)) * 8],
    "html": lambda _: [http_reply(b"<html>hello</html>")],
    "other json": lambda _: [http_reply({"status": "ok"})],
    "deep json": lambda _: [http_reply(b"[" * 200_000)],
    "not found": lambda _: [http_reply(b"", 404)],
    "redirect": lambda _: [b"HTTP/1.1 302 X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"],
    "endless": lambda _: itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b"x" * 65536)),
    "hangs up": lambda _: [],
    "silent": never_answers,
}


def test_whatever_else_is_on_a_port_is_unknown_and_nothing_more(start_daemon, start_server):
    foreign = {name: RawServer(reply) for name, reply in FOREIGN.items()}
    real = start_server()
    servers = [{"name": name, "url": server.url, "poll_slots": True} for name, server in foreign.items()]
    rules = "rules: [{id: server-down, for: 0s}, {id: server-stalled, for: 0s}]"
    daemon = start_daemon(servers=[*servers, real.url], rules=rules)

    with real.working():
        daemon.wait_server(real.name, state="busy")
    status = daemon.wait_ticks(12)[-1]
    for server in foreign.values():
        server.close()

    assert {server["name"]: (server["state"], server["up"]) for server in status["servers"][:-1]} == dict.fromkeys(
        FOREIGN, (None, None)
    )
    assert {f"server:{name}" for name in FOREIGN} <= {spot["subject"] for spot in status["blind_spots"]}
    assert status["findings"] == []
    assert set(foreign["redirect"].paths) == {"/health", "/api/version"}


def test_a_listed_server_that_never_answers_is_stalled_and_one_that_is_unlisted_is_no_longer_down(start_daemon):
    silent = RawServer(never_answers)
    rules = "rules: [{id: server-down, for: 0s}, {id: server-stalled, for: 0s, params: {no_answer: 1s}}]"
    daemon = start_daemon(servers=[silent.url, f"http://127.0.0.1:{free_port()}"], rules=rules)
    daemon.wait_finding("server-down")
    daemon.wait_finding("server-stalled")

    daemon.configure(servers=silent.url)
    daemon.reload()
    assert [finding["rule"] for finding in daemon.status()["findings"]] == ["server-stalled"]
    silent.close()


@pytest.mark.parametrize("fault", [{"hang": 1}, {"count": "error 999"}], ids=["hangs", "fails"])
def test_a_bad_driver_is_unknown_holds_up_nothing_and_comes_back(start_daemon, start_server, driver, fault):
    driver.add_card()
    server = start_server()
    daemon = start_daemon(env=driver.env, servers=server.url, rules="rules: [{id: source-blind, for: 0s}]")
    daemon.wait_for(lambda status: status["gpus"])

    driver.set_driver(**fault)
    daemon.wait_for(lambda status: not status["gpus"] and "NVIDIA" in str(status["blind_spots"]))
    with server.working():
        daemon.wait_server(state="busy")
    assert daemon.status()["host"]["memory_available"] > 0
    assert "NVIDIA" in daemon.wait_finding("source-blind")["evidence"][0]

    driver.set_driver(hang=None, count=1)
    assert daemon.wait_for(lambda status: status["gpus"])[0]["temperature"] == 65
