"""The command: where it listens, and whom it answers."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from llama_watchdog.userfiles.problems import BadInputError
from llama_watchdog.web.access import TOKEN_VARIABLE, Access
from llama_watchdog.web.server import Address
from tests.support.daemon import watchdogctl
from tests.support.processes import Launcher
from tests.web.dashboard import Dashboard

TOKEN = "a-long-secret"
PATHS = ("/", "/static/main.js", "/plotly.min.js", "/api/status", "/metrics")


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    launcher, folder = Launcher(), tmp_path_factory.mktemp("empty")
    env = {"XDG_CONFIG_HOME": str(folder)}
    yield Dashboard(launcher, folder, "--allow-host", "Box.example", env=env).http
    launcher.close()


@pytest.mark.parametrize("host", ["localhost:9757", "LOCALHOST.", "127.0.0.1", "[::1]:80", "box.example:443"])
def test_its_own_names_are_answered(http, host):
    assert http.get("/", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", ""])
def test_other_names_are_refused_on_every_route(http, host):
    for path in PATHS:
        reply = http.get(path, headers={"Host": host})
        assert (reply.status_code, "--allow-host" in reply.text) == (400, True)


def test_it_only_reads(http):
    for path in PATHS:
        assert http.head(path).status_code == 200
        for method in ("POST", "PUT", "DELETE", "OPTIONS"):
            assert http.request(method, path).status_code == 405


def test_every_reply_has_a_strict_policy(http):
    for reply in [*map(http.get, [*PATHS, "/nothing", "/api/history?range=x"]), http.post("/")]:
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_only_the_pages_files_are_served(http):
    for path in ("/static/%2e%2e/app.py", "/static/", "/datasets/iris.csv.gz", "/static/%00"):
        assert http.get(path).status_code == 404


def test_plotly_is_sent_once(http):
    tag = http.head("/plotly.min.js").headers["ETag"]
    assert http.get("/plotly.min.js", headers={"If-None-Match": tag}).status_code == 304


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("range=soon", "range: 'soon' is not a number"),
        ("range=", "range: "),
        ("range=-1h", "range: a duration cannot be negative"),
        ("range=5s", "between 1m and 90d"),
        ("range=91d", "between 1m and 90d"),
        ("range=2GiB", "is a size"),
        ("until=nan", "until: 'nan' is not a Unix time"),
        ("until=1800000000000", "in seconds"),
        ("rang=1h", "did you mean 'range'"),
    ],
)
def test_a_bad_parameter_is_named(http, query, cause):
    reply = http.get(f"/api/history?{query}")
    assert reply.status_code == 400
    assert cause in reply.json()["error"]


def test_without_a_daemon_or_a_history_it_says_so(http):
    overview, history = http.get("/api/status").json(), http.get("/api/history")
    assert (overview["status"], overview["verdict"]["level"]) == (None, "unknown")
    assert {check["result"] for section in overview["checklist"] for check in section["checks"]} == {"unknown"}
    assert (history.status_code, "no history yet" in history.json()["error"]) == (503, True)


@pytest.mark.parametrize("source", ["file", "variable"])
def test_a_token_is_needed_on_every_route_and_is_never_printed(launcher, tmp_path, source):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    flags, env = (["--token-file", tmp_path / "token"], {}) if source == "file" else ([], {TOKEN_VARIABLE: TOKEN})
    dashboard = Dashboard(launcher, tmp_path, *flags, env=env)
    http, right = dashboard.http, {"Authorization": f"Bearer {TOKEN}"}

    for path in PATHS:
        assert http.get(path, params={"token": TOKEN}).status_code == 401
        assert http.head(path, headers=right).status_code == 200
    for wrong in (TOKEN, "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Basic =x", "Basic é", "Bearer é"):
        assert http.get("/", headers={"Authorization": wrong.encode()}).status_code == 401
    assert http.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert http.get("/", headers=right | {"Host": "192.0.2.1:9757"}).status_code == 200
    assert http.get("/", headers=right | {"Host": "other.example"}).status_code == 400
    status, printed = dashboard.stop()
    assert (status, TOKEN in printed, "Traceback" in printed) == (0, False, False)


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0", "192.0.2.1:0"])
def test_any_other_address_needs_a_token(listen):
    with pytest.raises(BadInputError, match="needs a token"):
        Access.at(Address.parse(listen), None)
    assert socket.gethostname().lower() in Access.at(Address.parse(listen), TOKEN).names


@pytest.mark.parametrize("listen", ["9757", "127.0.0.1", "127.0.0.1:70000", "::1:80", "http://127.0.0.1:80"])
def test_a_bad_address_is_shown_the_form(listen):
    with pytest.raises(BadInputError, match="is not HOST:PORT"):
        Address.parse(listen)


@pytest.mark.parametrize("text", [None, "\n", "two secrets"])
def test_a_bad_token_file_stops_it(tmp_path, text):
    if text:
        (tmp_path / "token").write_text(text)
    result = watchdogctl("web", "--listen", "127.0.0.1:0", "--token-file", tmp_path / "token", timeout=30)
    assert (result.returncode, str(tmp_path / "token") in result.stderr, "secrets" in result.stderr) == (2, True, False)


@pytest.mark.parametrize("text", ["", " "])
def test_an_empty_token_variable_stops_it(text):
    result = watchdogctl("web", "--listen", "127.0.0.1:0", env=os.environ | {TOKEN_VARIABLE: text}, timeout=30)
    assert (result.returncode, TOKEN_VARIABLE in result.stderr) == (2, True)


def test_it_refuses_to_start_beyond_loopback_without_a_token():
    result = watchdogctl("web", "--listen", "192.0.2.1:0", timeout=30)
    assert (result.returncode, "needs a token" in result.stderr) == (2, True)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        result = watchdogctl("web", "--listen", f"127.0.0.1:{port}", timeout=30)
    assert result.returncode == 2
    assert f"port {port} of 127.0.0.1: address already in use" in result.stderr


def test_it_listens_on_ipv6_until_ctrl_c(launcher, tmp_path):
    dashboard = Dashboard(launcher, tmp_path, listen="[::1]:0")
    assert dashboard.url.startswith("http://[::1]:")
    assert dashboard.http.get("/").status_code == 200
    dashboard.program.signal(signal.SIGINT)
    assert dashboard.program.popen.wait(timeout=30) == 0


def test_help_loads_no_web_server():
    code = "import sys, llama_watchdog.cli.commands.web; print({'starlette', 'uvicorn', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
