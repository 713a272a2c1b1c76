"""Watching changes nothing."""

import shutil
import threading

import pytest

from tests.support.daemon import Daemon
from tests.support.processes import Launcher
from tests.support.waiting import wait_for


@pytest.fixture
def start_blind_daemon(tmp_path):
    """A daemon that cannot see the server's process, as on another machine."""
    launcher = Launcher()
    launcher.isolate()
    yield lambda **settings: Daemon(launcher, tmp_path / "blind", **settings)
    launcher.close()


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize(("build", "seconds"), [(9222, 2), (7700, 2), (9222, 1)])
def test_a_server_falls_asleep_and_stays_asleep(start_server, start_daemon, build, seconds):
    daemon = start_daemon(interval="600ms" if seconds == 1 else "200ms")
    server = start_server("--metrics", "--sleep-idle-seconds", seconds, build=build)
    daemon.wait_server(state="sleeping")

    with server.working():
        daemon.wait_server(state="busy")
    # Another program's health checks cost the server CPU time too, and must not pass for work.
    wait_for(lambda: server.http.get("/props").json()["is_sleeping"], "the server to sleep")
    daemon.wait_server(state="sleeping")
    wakes = server.printed.count("server is exiting sleeping state")

    assert {status["servers"][0]["state"] for status in daemon.wait_ticks(8)} == {"sleeping"}
    assert server.http.get("/props").json()["is_sleeping"]
    assert wakes == server.printed.count("server is exiting sleeping state") == 1


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("build", [9222, 7700, 5649])
def test_an_idle_server_is_not_polled(start_server, start_daemon, build):
    server = start_server("--metrics", "--slots", build=build)
    daemon = start_daemon()
    server.complete()
    daemon.wait_server(state="idle", busy=False)
    daemon.wait_ticks(4)

    def is_left_alone():
        printed = server.printed
        daemon.wait_ticks(15)
        return server.printed == printed

    # A machine that stalls can make the idle server's own timer look like work, and that rightly earns one poll.
    assert any(is_left_alone() for _ in range(3))


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("build", [9222, 7700])
def test_a_router_loads_nothing_and_its_children_are_watched(start_server, start_daemon, tiny_model, tmp_path, build):
    for name in ("alpha", "beta"):
        shutil.copy(tiny_model, tmp_path / f"{name}.gguf")
    router = start_server("--models-dir", tmp_path, "--models-max", "1", "--metrics", model=None, build=build)
    daemon = start_daemon()

    def loaded():
        return [
            model["id"] for model in router.http.get("/models").json()["data"] if model["status"]["value"] != "unloaded"
        ]

    daemon.wait_server(router.name, router=True)
    daemon.wait_ticks(10)
    assert loaded() == []

    router.complete(model="alpha")
    daemon.wait_server("router/alpha", state="idle")
    router.complete(model="beta")
    daemon.wait_server("router/beta", state="idle")
    daemon.wait_ticks(10)
    assert loaded() == ["beta"]
    assert [server["name"] for server in daemon.status()["servers"]] == [router.name, "router/beta"]


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("build", [9222, 5649])
def test_a_long_prefill_is_busy_and_holds_one_poll_at_most(start_server, start_daemon, slow_model, build):
    server = start_server("--metrics", "--slots", "-np", "1", model=slow_model, build=build)
    daemon = start_daemon(interval="100ms")
    daemon.wait_server(state="idle")
    request = threading.Thread(target=server.complete, args=("x" * (1200 if build == 9222 else 400), 1))

    request.start()
    waiting = daemon.wait_for(lambda status: (s := status["servers"][0])["no_progress_for"] > 0.8 and s)
    daemon.reload()
    connections = daemon.program.process.net_connections()
    request.join()

    assert (waiting["state"], waiting["busy"]) == ("busy", True)
    assert len(connections) <= 1
    assert daemon.wait_server(state="idle")
    assert daemon.status()["findings"] == []


def test_a_remote_server_gets_only_harmless_polls(start_server, start_blind_daemon):
    server = start_server("--metrics", "--sleep-idle-seconds", "2", build=7700)
    daemon = start_blind_daemon(servers=[{"name": "far", "url": server.url}])

    server.complete()
    assert daemon.wait_server(up=True)["busy"] in (None, False)
    daemon.wait_server(state="sleeping")

    assert "GET /props" in server.printed
    assert "GET /slots" not in server.printed
    assert "GET /metrics" not in server.printed
    assert "poll_slots: true" in daemon.ctl("status").stdout


def test_a_remote_server_that_opts_in_is_measured_with_its_key(start_server, start_blind_daemon, tmp_path):
    server = start_server("--metrics", key="hunter2")
    entry = {"name": "far", "url": f"{server.url}/v1", "poll_slots": True}
    daemon = start_blind_daemon(servers=[entry | {"api_key": "wrong"}])
    daemon.wait_for(lambda status: any("API key" in spot["problem"] for spot in status["blind_spots"]))
    daemon.wait_ticks(12)
    assert server.printed.count("Invalid API Key") == 1

    (tmp_path / "key").write_text("hunter2\r\n")
    daemon.configure(servers=[entry | {"api_key_file": tmp_path / "key"}])
    daemon.reload()
    daemon.wait_server(state="idle")
    timings = server.complete("a" * 400, 100)

    request = daemon.wait_for(lambda status: status["servers"][0]["last_request"])
    assert request["decode_rate"] == pytest.approx(timings["predicted_per_second"], rel=0.02)
