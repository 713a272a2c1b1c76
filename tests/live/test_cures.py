"""From a bad flag to the command that mends it, and the message that says so."""

import os

import pytest

from tests.support import needs, nvml
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")

FAULTS = {
    "small-batch": ["-b", "8", "-ub", "8"],
    "too-many-threads": ["-t", "4"],
    "kv-cache-type": ["-ctk", "f32", "-ctv", "f32"],
}


@pytest.fixture
def one_core():
    return [needs.program("taskset"), "-c", min(os.sched_getaffinity(0))]


def warnings(status):
    return {finding["rule"]: finding for finding in status["findings"] if finding["severity"] != "info"}


def restart(launcher, server, command):
    server.program.stop()
    server.launch(launcher, command)


@pytest.mark.parametrize("build", [9222, 7700, 5649])
@pytest.mark.parametrize("rule", FAULTS)
def test_the_printed_command_starts_and_cures(launcher, start_server, start_daemon, webhook, one_core, rule, build):
    server = start_server(*FAULTS[rule], build=build, under=one_core)
    daemon = start_daemon(notify=webhook.target)

    (message,) = wait_for(lambda: webhook.messages, "the message")
    assert f"watchdogctl explain {rule}" in message["message"]
    (line,) = (line for line in message["message"].splitlines() if line.startswith(f"  {server.argv[0]}"))
    restart(launcher, server, [*one_core, "sh", "-c", f"exec {line}"])

    wait_for(lambda: len(webhook.messages) == 2, "the second message")
    assert webhook.titles[1] == f"Resolved: {message['title']}"
    assert f"With the restart, {FAULTS[rule][0]} went from {FAULTS[rule][1]} to " in webhook.messages[1]["message"]
    assert warnings(daemon.status()) == {}


def test_several_findings_share_one_command(launcher, start_server, start_daemon, one_core):
    server = start_server(*(word for flags in FAULTS.values() for word in flags), key="s3cret", under=one_core)
    daemon = start_daemon()
    found = daemon.wait_for(lambda status: warnings(status).keys() == FAULTS.keys() and warnings(status))

    (command,) = {tuple(finding["command"]) for finding in found.values()}
    assert found["small-batch"]["also_mends"] == ["kv-cache-type", "too-many-threads"]
    result = daemon.ctl("status")
    assert (result.returncode, result.stdout.count("-ctk f16"), "s3cret" in result.stdout) == (1, 1, False)
    restart(launcher, server, [*one_core, *(word.replace("***", "s3cret") for word in command)])
    daemon.wait_for(lambda status: not warnings(status))


def test_a_cure_is_confirmed_with_the_speeds_before_and_after(launcher, start_server, start_daemon, webhook, tmp_path):
    server = start_server("-b", "2", "-ub", "2", "--log-file", tmp_path / "server.log")
    daemon = start_daemon(notify=webhook.target)
    command = daemon.wait_finding("small-batch")["command"]
    wait_for(lambda: webhook.messages, "the message")

    def ask():
        return server.complete("x" * 400, 4, cache_prompt=False)["prompt_per_second"]

    before = ask()
    daemon.wait_for(lambda status: status["servers"][0]["last_request"])
    restart(launcher, server, command)
    wait_for(lambda: ask() and webhook.titles[-1].startswith("Fixed: prefill"), lambda: webhook.titles)

    assert len(webhook.messages) == 2
    body = webhook.messages[1]["message"]
    assert "-ub went from 2 to 512" in body
    assert float(body.partition("Prefill was ")[2].split()[0].replace(",", "")) == pytest.approx(before, rel=0.02)


def test_the_header_alone_gives_the_context_that_fits(launcher, start_daemon, driver, tmp_path):
    model = write_model(tmp_path / "wide.gguf", layers=8, width=512)  # 8 KiB of cache for each token
    server = LlamaServer(launcher, "-ngl", "4", "-c", "32768", "-np", "4", model=model)
    held = 15 * 2**20
    driver.add_card(processes=f"{server.program.inner_pid} {held}", memory_total=2 * nvml.GIB, memory_used=800 * 2**20)
    daemon = start_daemon(env=driver.env)

    finding = daemon.wait_finding("partial-offload")
    assert daemon.wait_server()["fit"]["kv"] == 256 * 2**20
    command = finding["command"]
    assert 16384 <= int(command[command.index("-c") + 1]) < 32768
    assert command[command.index("-ngl") + 1] == "all"
    restart(launcher, server, command)


def test_a_routers_preset_is_read_and_its_fix_is_a_preset(launcher, start_daemon, tiny_model, tmp_path):
    (tmp_path / "presets.ini").write_text(f"[tiny]\nmodel = {tiny_model}\nubatch-size = 8\nload-on-startup = true\n")
    LlamaServer(launcher, "--models-preset", tmp_path / "presets.ini")

    finding = start_daemon().wait_finding("small-batch")
    assert (finding["subject"], finding["command"]) == ("server:router/tiny", None)
    assert finding["fix"][1].endswith("set: batch-size = 2048, ubatch-size = 512")


@pytest.mark.parametrize(
    ("build", "defaults"),
    [
        (5649, {"flash_attention": "off", "gpu_layers": 0, "cache_ram": None, "context": 4096}),
        (7700, {"flash_attention": "auto", "gpu_layers": None, "cache_ram": 8192 * 2**20, "context": 8192}),
        (9222, {"flash_attention": "auto", "gpu_layers": None, "cache_ram": 8192 * 2**20, "context": 8192}),
    ],
)
def test_each_builds_defaults_are_told_without_its_log(start_server, start_daemon, build, defaults):
    start_server(build=build)
    config = start_daemon().wait_server(state="idle")["config"]
    assert {key: config[key] for key in defaults} == defaults


def test_room_for_both_models_is_confirmed(start_server, start_daemon, webhook, tiny_model, tmp_path):
    def serve(most, port=None):
        flags = "--models-dir", tmp_path / "models", "--models-max", most
        return start_server(*flags, "--log-file", tmp_path / "router.log", model=None, port=port)

    def take_turns_until(words):
        def is_told():
            for name in "ab":
                router.complete(model=name)
                daemon.wait_ticks(2)
            return any(words in message["title"] for message in webhook.messages)

        wait_for(is_told, lambda: f"'{words}':\n{daemon.log}", timeout=90)

    (tmp_path / "models").mkdir()
    for name in "ab":
        (tmp_path / "models" / f"{name}.gguf").symlink_to(tiny_model)
    any_swaps = {"id": "model-swapping", "params": {"share": "1%", "lost": "0s"}}  # a tiny model loads at once
    router, daemon = serve(1), start_daemon(notify=webhook.target, rules=[any_swaps])
    take_turns_until("Models take turns")
    router.program.stop()
    router = serve(2, router.port)
    take_turns_until("Resolved: Models take turns")
    daemon.wait_for(lambda status: not warnings(status))
