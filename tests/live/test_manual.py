"""Types each watchdogctl command of the task pages, beside a real server and a daemon."""

import os
import re
import shlex
import subprocess
import sys

import httpx
import pytest

from tests.support import agent, needs
from tests.support.daemon import BIN
from tests.support.launchers import stand_in
from tests.support.llama import LlamaServer
from tests.support.logs import request, start
from tests.support.ollama import Ollama
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.usefixtures("isolated")

# The last value of an option counts. These keep it short, and install nothing.
ADDED = {"tune": "--budget 15s", "probe": "--budget 6s", "record": "--for 1s", "service": "--print"}
NAME_THE_MODEL = ("doctor", "status", "why", "compare", "history", "report", "fit", "probe")


def commands_of(page):
    """Those in blocks, and those that a table says to type."""
    text = (needs.ROOT / page).read_text()
    found = re.findall(r"(?m)^(?:\$ )?watchdogctl ([^#\n]+)|\| `watchdogctl ([^`]+)`[^|]*\|$", text)
    return list(dict.fromkeys((block or cell).strip() for block, cell in found))


@pytest.fixture
def owner(launcher, start_daemon, tmp_path):
    return Owner(launcher, start_daemon(), tmp_path)


class Owner:
    def __init__(self, launcher, daemon, folder):
        self.launcher, self.daemon, self.folder = launcher, daemon, folder
        self.env = os.environ | {"LLAMA_WATCHDOG_CONFIG": str(daemon.config), "MKL_NUM_THREADS": "1"}

    def wait_for_a_request(self, ask):
        wait_for(lambda: ask() and self.daemon.query("SELECT 1 FROM requests"), "a stored request", 90)

    def type(self, command, model):
        verb = command.split()[0]
        if verb == "web":
            return self._open_the_dashboard()
        argv = self.launcher.command(
            [BIN / "watchdogctl", *shlex.split(f"{command} {ADDED.get(verb, '')}")], self.folder
        )
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True)
        said = f"watchdogctl {command}\n{done.stdout}{done.stderr}"
        assert (done.returncode in (0, 1), "Traceback" in done.stderr, bool(done.stdout)) == (True, False, True), said
        assert verb not in NAME_THE_MODEL or model in done.stdout, said
        return None

    def _open_the_dashboard(self):
        address = f"127.0.0.1:{free_port()}"
        self.launcher.start([BIN / "watchdogctl", "web", "--listen", address], env=self.env)
        with httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False) as browser:
            assert browser.get(f"http://{address}/api/status").json()["status"]["servers"]


def test_the_readme_and_my_model_is_slow(owner, launcher, tiny_model, tmp_path):
    (tmp_path / "model.gguf").symlink_to(tiny_model)
    (tmp_path / "etc").symlink_to(needs.ROOT / "etc")
    (tmp_path / "server.log").write_text(start() + request() + "Segmentation fault\n")
    (opencode := tmp_path / "opencode").write_text(
        f"#!/bin/sh\n[ $# = 0 ] && exec {sys.executable} -P {agent.__file__} chat none 2 1"
    )
    opencode.chmod(0o755)
    owner.env["PATH"] += f":{tmp_path}"
    commands = list(dict.fromkeys(commands_of("README.md") + commands_of("docs/slow.md")))
    [run] = [command for command in commands if command.startswith("run ")]
    prefix, _, flags = run.replace(" --port 8080", "").partition(" llama-server ")
    under = ["env", "-C", tmp_path, BIN / "watchdogctl", *prefix.split()]
    server = LlamaServer(launcher, *flags.split(), under=under)
    owner.wait_for_a_request(lambda: server.complete("a" * 300, 100))

    assert len(commands) > 15
    for command in (command for command in commands if command != run):
        owner.type(command, "model")


def test_ollama(owner, launcher, tiny_model, tmp_path):
    ollama = Ollama(launcher, tmp_path / "ollama")
    ollama.create("qwen3:14b", tiny_model, num_ctx=2048)
    owner.env["OLLAMA_MODELS"] = str(tmp_path / "ollama" / "models")
    owner.wait_for_a_request(lambda: ollama.generate("qwen3:14b", tokens=100))

    commands = commands_of("docs/ollama.md")
    assert len(commands) > 5
    for command in commands:
        owner.type(command.replace("11434", str(ollama.port)), "qwen3:14b")


def test_llama_swap(owner, start_server, tmp_path):
    server = start_server(under=[*stand_in(tmp_path, "llama-swap"), "-listen", f":{free_port()}", tmp_path / "asked"])
    owner.wait_for_a_request(lambda: server.complete("a" * 300, 100))

    commands = commands_of("docs/llama-swap.md")
    assert len(commands) > 5
    for command in commands:
        owner.type(command, "tiny")
