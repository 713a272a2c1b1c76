"""Real faults, from the server to the webhook. The rules are the shipped ones, at most with shorter waits."""

import signal

import pytest

from tests.support import nvml
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")


def burst(daemon, server, ticks):
    with server.working(tokens=100):
        daemon.wait_server(busy=True)
        daemon.wait_ticks(ticks)
    daemon.wait_server(busy=False)


def test_a_hot_gpu_is_one_message_and_its_recovery_one_more(start_server, start_daemon, webhook, driver):
    server = start_server()
    driver.add_card(**nvml.HOT)  # hot too, but no concern of this server's
    driver.add_card(name="The server's card", processes=f"{server.program.inner_pid} {9 * nvml.GIB}")
    driver.set(0, memory_used=0)
    rules = "rules: [{id: gpu-thermal-throttle, for: 2s, clear_for: 2s}]"
    daemon = start_daemon(notify=webhook.target, env=driver.env, rules=rules)
    assert daemon.wait_server(gpus="GPU-1")["vram"] == 9 * nvml.GIB

    for _ in range(4):
        driver.set(1, **nvml.HOT)
        burst(daemon, server, ticks=6)
        driver.set(1, temperature=50, clock_0=210, reasons=0x1)
        daemon.wait_ticks(12)
    wait_for(lambda: webhook.messages, "the message")
    assert webhook.titles == ["The server's card is slowed down by heat"]

    driver.set(1, temperature=None, reasons=None, clock_0=2700)
    burst(daemon, server, ticks=40)
    assert daemon.wait_finding("gpu-thermal-throttle")["subject"] == "gpu:GPU-1"
    assert len(webhook.messages) == 1

    driver.set(1, temperature=65, reasons=0)
    with server.working(tokens=100):
        daemon.wait_no_findings()
    wait_for(lambda: len(webhook.messages) == 2, "the second message")
    assert webhook.titles[1] == "Resolved: The server's card is slowed down by heat"
    assert daemon.query("SELECT count(*) FROM outbox") == [(2,)]


def test_a_suspended_server_is_stalled_and_a_stopped_one_is_down(start_server, start_daemon, webhook):
    server = start_server()
    rules = "rules: [{id: server-stalled, for: 1s, clear_for: 1s}, {id: server-down, for: 1s}]"
    daemon = start_daemon(notify=webhook.target, rules=rules, servers=[{"name": "main", "url": server.url}])
    daemon.wait_server("main", state="idle")

    server.program.signal(signal.SIGSTOP)
    assert f"kill -CONT {server.program.inner_pid}" in daemon.wait_finding("server-stalled")["fix"][0]
    server.program.signal(signal.SIGCONT)
    server.program.popen.send_signal(signal.SIGCONT)  # nsenter stops itself along with its child
    daemon.wait_no_findings()

    server.program.stop()
    assert daemon.wait_finding("server-down")["subject"] == "server:main"
    start_server(port=server.port)
    wait_for(lambda: len(webhook.messages) == 4, "four messages")
    assert webhook.titles == [
        "main has stalled",
        "Resolved: main has stalled",
        "main is down",
        "Resolved: main is down",
    ]


def test_a_queue_is_reported_with_slots_and_context(start_server, start_daemon):
    server = start_server("--metrics", "-np", "1", "-c", "1024")
    daemon = start_daemon(rules="rules: [{id: requests-queued, for: 1s, params: {burst: 400ms}}]")

    with server.working(clients=3):
        command = daemon.wait_finding("requests-queued")["command"]
    assert command[-4:] == ["-np", "3", "-c", "3072"]
