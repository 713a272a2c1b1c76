"""An owner who does all that the blind spots say gets no prompt written to disk, on any build."""

import json
import re
import subprocess

import pytest

from tests.support.daemon import watchdogctl

pytestmark = pytest.mark.usefixtures("isolated")

BUILDS = (5649, 7700, 9222)
PROMPT = "zebracrossing"


def chat(server):
    server.complete(PROMPT, 2)
    body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 2}
    assert server.http.post("/v1/chat/completions", json=body).status_code == 200


def flags_in(spots, log):
    text = " ".join(spot["fix"] for spot in spots).replace("FILE", str(log))
    return {tuple(words.split()) for words in re.findall(r"with (--log-file \S+\w|-lv \d|--\w+)", text)}


@pytest.mark.parametrize("build", BUILDS)
def test_following_the_advice_logs_no_prompt(start_server, start_daemon, tmp_path, build):
    log, daemon, flags = tmp_path / "server.log", start_daemon(), set()
    while True:
        words = [word for flag in flags for word in flag]
        server = start_server("-c", "512", *words, build=build, output=subprocess.DEVNULL)
        chat(server)
        daemon.wait_server(server.name, state="idle", **({"log": str(log)} if "--log-file" in words else {}))
        spots = [spot for spot in daemon.wait_ticks(5)[-1]["blind_spots"] if server.name in spot["subject"]]
        server.program.stop()
        # Also what a saved log is told, whole or without its start.
        for text in (log.read_text(), log.read_text().partition("listening")[2]) if log.exists() else ():
            assert PROMPT not in text
            spots += json.loads(watchdogctl("analyze", "-", "--json", input=text).stdout)["blind_spots"]
        if flags_in(spots, log) <= flags:
            break
        flags |= flags_in(spots, log)
    assert ("--log-file", str(log)) in flags
    assert (("-lv", "4") in flags) == (build == 9222)


@pytest.mark.parametrize("build", BUILDS)
def test_a_log_that_holds_prompts_is_pointed_out_and_not_quoted(start_server, tmp_path, build):
    server = start_server("-c", "512", "--log-file", log := tmp_path / "server.log", "-lv", "4", build=build)
    chat(server)
    server.program.stop()
    text = watchdogctl("analyze", log).stdout
    assert ("delete the log" in text) == (PROMPT in log.read_text(errors="replace")) == (build != 9222)
    assert [words for words in (PROMPT, "-lv 4") if words in text] == []
