"""The commands that show a real daemon's history, on terminals of all kinds."""

import csv
import fcntl
import getpass
import io
import json
import os
import pty
import re
import shutil
import socket
import struct
import subprocess
import termios
import threading

import psutil
import pytest

from tests.support import nvml
from tests.support.daemon import BIN, Daemon
from tests.support.llama import LlamaServer
from tests.support.processes import Launcher
from tests.support.waiting import wait_for

NAME = "=1+1;@everyone|<b>\u00e9"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, tiny_model, nvml_library):
    """It has seen requests and an alert, and has saved them."""
    folder, launcher = tmp_path_factory.mktemp("terminal"), Launcher()
    models = folder / "home" / "mallory" / "my models"
    models.mkdir(parents=True)
    model = shutil.copy(tiny_model, models / "mallory-tuned.gguf")
    try:
        launcher.isolate()
        flags = ("-b", "8", "-ub", "8", "--alias", NAME, "--log-file", models / "server.log")
        server = LlamaServer(launcher, *flags, model=model, key="s3cret")
        driver = nvml.Driver(nvml_library, folder / "driver")
        driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}")
        daemon = Daemon(launcher, folder / "daemon", env=driver.env, servers=[{"name": NAME, "url": server.url}])
        daemon.wait_finding("small-batch")
        daemon.timings = [server.complete("x" * 100, tokens, cache_prompt=False) for tokens in (20, 30)]
        daemon.wait_for(lambda status: (status["servers"][0]["last_request"] or {}).get("generated_tokens") == 30)
        daemon.stop()
        daemon.start()
        daemon.server = server
        yield daemon
    finally:
        launcher.close()


class Terminal:
    def __init__(self, daemon, *arguments, **env):
        self.master, screen = pty.openpty()
        fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 80, 0, 0))
        argv, self.output = [BIN / "watchdogctl", "--config", daemon.config, *arguments], b""
        environment = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | env
        self.process = subprocess.Popen(argv, stdin=screen, stdout=screen, stderr=screen, env=environment)
        os.close(screen)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        try:
            while data := os.read(self.master, 65536):
                self.output += data
        except OSError:
            os.close(self.master)

    def finish(self):
        self._reader.join(60)
        return self.process.wait(60)


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "top --once",
        "history",
        "history --requests",
        "history server.state gpu.throttled_by_heat event.crash",
        "alerts",
        "digest",
        "baseline",
        "signals",
        "rules list",
        "rules backtest",
        "silence",
        "--help",
    ],
)
def test_a_command_fits_80_columns_without_colour_in_ascii_and_is_plain_when_piped(daemon, command):
    terminal = Terminal(daemon, *command.split(), NO_COLOR="1", LC_ALL="C")
    assert terminal.finish() in (0, 1)
    text = terminal.output.decode("ascii")
    assert not re.search(r"\x1b\[[\d;]*[34]\dm|Traceback|\?C|\?\?", text)
    lines = re.sub(r"\x1b\[[\d;]*m", "", text).splitlines()
    assert lines
    assert [line for line in lines if len(line.rstrip()) > 80 and "/llama-server " not in line] == []
    assert "\x1b" not in daemon.ctl(*command.split()).stdout


def test_top_follows_the_daemon_and_polls_nothing(daemon):
    terminal = Terminal(daemon, "top")
    wait_for(lambda: "small steps" in (text := terminal.output.decode(errors="replace")) and "\u2588" in text)
    assert not psutil.Process(terminal.process.pid).net_connections()
    daemon.server.complete("x", 777)
    wait_for(lambda: b"778 tokens" in terminal.output, lambda: terminal.output[-3000:])
    os.write(terminal.master, b"q")
    assert terminal.finish() == 0


def test_history_exports_what_the_server_reported(daemon):
    requests = json.loads(daemon.ctl("history", "--requests", "--json").stdout)
    assert [each["decode_rate"] for each in requests[:2]] == pytest.approx(
        [timings["predicted_per_second"] for timings in daemon.timings], rel=0.01
    )
    (series,) = json.loads(daemon.ctl("history", "gpu.temperature", "--json").stdout)["series"]
    assert (series["subject"], {round(value) for _, value in series["points"] if value}) == ("gpu:GPU-0", {65})

    result = daemon.ctl("history", "gpu.temprature")
    assert (result.returncode, "did you mean 'gpu.temperature'" in result.stderr) == (2, True)


@pytest.mark.parametrize("command", ["history --requests", "history model.name", "alerts"])
def test_text_in_a_csv_cell_never_becomes_a_formula(daemon, command):
    text = daemon.ctl(*command.split(), "--csv").stdout
    cells = [cell for sign in ",;" for row in csv.reader(io.StringIO(text), delimiter=sign) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert [cell for cell in cells if cell.startswith(("=", "@", "+"))] == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_report_has_the_facts_and_nothing_of_its_owner(daemon, flags):
    text = daemon.ctl("report", *flags).stdout
    for fact in ("Stand-in RTX", daemon.status()["servers"][0]["build"], "small-batch", "USER-tuned.gguf", "Q8_0"):
        assert fact in text
    private = ("mallory", "my models", "s3cret", "GPU-0", f"/{getpass.getuser()}", f'"{socket.gethostname()}"', "/tmp")
    assert [word for word in private if word in text] == []
    assert flags or "- Model: =1+1;@\u200beveryone\\|\\<b>" in text
