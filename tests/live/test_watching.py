"""The daemon finds real servers and reports what they do."""

import json
import signal
import socket
import time

import pytest

from tests.support.llama import RUN, LlamaServer, wait_until_kept
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")

BUILDS = [9222, 7700, 5649]


def measured(daemon, server, prompt, tokens):
    """The server's timings of one request, and the daemon's report of it."""
    before = daemon.wait_server(state="idle", busy=False)["last_request"]
    timings = server.complete(prompt, tokens)
    request = daemon.wait_for(lambda status: (last := status["servers"][0]["last_request"]) != before and last)
    return timings, request


@pytest.mark.parametrize("build", BUILDS)
def test_rates_match_the_servers_own_timings(start_server, start_daemon, build):
    server = start_server("--metrics", build=build)
    daemon = start_daemon()

    for letter, tokens in (("a", 60), ("b", 300), ("c", 90)):
        timings, request = measured(daemon, server, letter * 500, tokens)
        assert request["prompt_tokens"] == timings["prompt_n"]
        assert request["generated_tokens"] == tokens
        assert request["prefill_rate"] == pytest.approx(timings["prompt_per_second"], rel=0.02)
        assert request["decode_rate"] == pytest.approx(timings["predicted_per_second"], rel=0.02)

    result = daemon.ctl("status", "--json")
    (shown,) = json.loads(result.stdout)["servers"]
    assert (result.returncode, shown["url"], shown["last_request"]) == (0, server.url, request)
    assert daemon.stop() == 0
    assert daemon.query("SELECT count(*), model FROM requests") == [(3, "tiny")]


def test_a_delta_that_spans_several_requests_is_credited_to_none(start_server, start_daemon):
    server = start_server("--metrics")
    daemon = start_daemon()
    daemon.wait_server(state="idle")

    daemon.program.signal(signal.SIGSTOP)
    server.complete("a" * 300, 40)
    server.complete("a" * 300 + "b" * 50, 25)
    daemon.program.signal(signal.SIGCONT)

    request = daemon.wait_for(lambda status: status["servers"][0]["last_request"])
    assert request["generated_tokens"] in (25, 40, None)
    assert (request["prompt_tokens"], request["decode_rate"]) == (None, None)


def test_a_plain_server_shows_live_speed_and_the_command_that_would_show_more(start_server, start_daemon, slow_model):
    server = start_server(model=slow_model)
    daemon = start_daemon(interval="500ms")

    with server.working(tokens=400):
        live = daemon.wait_for(lambda status: status["servers"][0]["decode_rate"])
        texts = (daemon.ctl("status").stdout for _ in range(20))
        text = next(text for text in texts if "Now: generating, " in text)
    _, request = measured(daemon, server, "hello", 400)

    assert live > 0
    assert request["generated_tokens"] == 400
    assert "the CPU should give about" in text.partition("\n")[0] or text.startswith("Not measured yet")
    assert "Start it with `watchdogctl run -- llama-server ...`." in text


def test_a_build_without_slots_or_metrics_is_known_busy_by_its_cpu_time(start_server, start_daemon):
    server = start_server(build=5649)
    daemon = start_daemon()

    with server.working():
        daemon.wait_server(state="busy")
    daemon.wait_server(state="idle")
    assert "watchdogctl run" in daemon.ctl("status").stdout


def test_servers_that_start_restart_and_stop_later_are_followed(start_server, start_daemon):
    daemon = start_daemon()
    assert daemon.ctl("status").stdout.startswith("No llama-server is running.")

    first, second = start_server(), start_server("-c", "512", "-np", "2")
    daemon.wait_server(first.name, state="idle")
    assert daemon.wait_server(second.name, state="idle")["config"]["slot_context"] == 256

    first.program.stop()
    daemon.wait_for(lambda status: [server["name"] for server in status["servers"]] == [second.name])
    again = start_server(port=first.port)
    daemon.wait_server(first.name, state="idle", pid=again.program.inner_pid)
    assert daemon.status()["findings"] == []


def test_settings_and_the_key_are_read_from_the_environment(start_server, start_daemon):
    server = start_server(env={"LLAMA_ARG_UBATCH": "256", "LLAMA_API_KEY": "hunter2-env", "LLAMA_ARG_ALIAS": "chat"})
    daemon = start_daemon()

    shown = daemon.wait_server(server.name, state="idle")
    assert (shown["config"]["ubatch"], shown["config"]["slots"], shown["model"]["name"]) == (256, 4, "chat")


def test_neither_keys_nor_prompts_are_written_anywhere(start_server, start_daemon):
    server = start_server("--slots", "-ub", "16", key="hunter2-key", build=5649)  # its /slots holds the prompt
    daemon = start_daemon()

    measured(daemon, server, "CANARY-prompt", 100)
    finding = daemon.wait_finding("small-batch")
    written = daemon.everything_written() + daemon.ctl("status").stdout.encode()
    daemon.stop()
    written += (daemon.state_dir / "watchdog.db").read_bytes()

    assert finding["command"][finding["command"].index("--api-key") + 1] == "***"
    assert b"hunter2" not in written
    assert b"CANARY" not in written


def test_a_server_under_a_prefix_on_a_unix_socket_is_found(launcher, start_daemon, tiny_model, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "llama.sock"
    probe = LlamaServer(launcher, model=tiny_model)
    probe.program.stop()
    launcher.start([*probe.argv, "--host", socket, "--api-prefix", "/llm", "--log-disable"])

    shown = start_daemon().wait_server(state="idle")
    assert (shown["url"], shown["config"]["slots"]) == (f"unix:{socket}", 4)


@pytest.mark.usefixtures("isolated")
def test_the_daemon_rests_after_the_log_has_taken_over_from_the_connections(start_server, start_daemon, tmp_path):
    server, daemon = start_server("--log-file", tmp_path / "server.log"), start_daemon(interval="1s")
    daemon.wait_server(state="idle")
    with server.working(tokens=100):
        daemon.wait_for(lambda status: status["servers"][0]["last_request"])
        daemon.wait_ticks(3)
    wait_for(lambda: time.time() - daemon.status()["time"] > 2.5, "a rest", timeout=30)


def test_at_rest_most_ticks_are_skipped_and_no_news_is(start_server, start_daemon):
    daemon = start_daemon(interval="1s")

    def rests_and_then_sees(act, condition):
        wait_for(lambda: time.time() - daemon.status()["time"] > 2.5, "a rest")
        rested_since = daemon.status()["time"]
        result = act()
        assert daemon.wait_for(lambda status: condition(status["servers"]) and status)["time"] < rested_since + 19
        return result

    server = rests_and_then_sees(start_server, bool)
    rests_and_then_sees(server.complete, lambda servers: servers[0]["last_request"])
    rests_and_then_sees(server.program.stop, lambda servers: not servers)


@pytest.mark.parametrize("under", [(), RUN])
def test_a_server_that_lingers_gives_its_name_to_the_one_that_has_its_port(start_server, start_daemon, under):
    old, daemon = start_server(under=under), start_daemon()
    daemon.wait_server(old.name, state="idle")
    with socket.create_connection(("127.0.0.1", old.port)) as client:
        client.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: 99\r\n\r\n{")  # it waits for the rest
        old.complete()
        old.program.signal(signal.SIGTERM)
        wait_for(lambda: "LISTEN" not in [each.status for each in old.program.process.net_connections()])
        new = start_server(port=old.port, under=under)
        daemon.wait_server(old.name, pid=new.program.inner_pid, state="idle")
        new.stream(tokens=200)
        if under:
            wait_until_kept(new, 1)

        assert (old.program.popen.poll(), len(daemon.status()["servers"])) == (None, 1)
        assert "server-crashed" not in daemon.log
        assert len([each for each in daemon.requests() if (each["generated_tokens"] or 0) > 150]) == 1
