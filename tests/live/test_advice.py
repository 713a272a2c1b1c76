"""An owner who does all that the blind spots say gets no prompt written to disk, on any build."""

import json
import re

import pytest

from tests.support.daemon import watchdogctl
from tests.support.llama import RUN, kept_by_run

pytestmark = pytest.mark.usefixtures("isolated")

BUILDS = (5649, 7700, 9222)
PROMPT = "zebracrossing"


def chat(server):
    server.complete(PROMPT, 2)
    body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 2}
    assert server.http.post("/v1/chat/completions", json=body).status_code == 200


@pytest.mark.parametrize("build", BUILDS)
def test_the_blind_spots_offer_one_command_which_ends_them_and_keeps_no_prompt(start_server, start_daemon, build):
    daemon, plain = start_daemon(), start_server("-c", "512", build=build)
    daemon.wait_server(plain.name, state="idle")
    fixes = {spot["fix"] for spot in daemon.wait_ticks(2)[-1]["blind_spots"] if plain.name in spot["subject"]}
    assert fixes == {"Start it with `watchdogctl run -- llama-server ...`."}
    plain.program.stop()

    server = start_server("-c", "512", build=build, under=RUN)
    chat(server)
    daemon.wait_server(server.name, state="idle", log="watchdogctl run")
    assert [spot for spot in daemon.wait_ticks(5)[-1]["blind_spots"] if server.name in spot["subject"]] == []
    assert PROMPT.encode() not in kept_by_run(server) + server.printed.encode() + daemon.everything_written()


@pytest.mark.parametrize("build", BUILDS)
def test_following_the_advice_on_a_saved_log_logs_no_prompt(start_server, tmp_path, build):
    def advice(*flags):
        server = start_server("-c", "512", "--log-file", log := tmp_path / "server.log", *flags, build=build)
        chat(server)
        server.program.stop()
        assert PROMPT not in log.read_text()
        texts = (log.read_text(), log.read_text().partition("listening")[2])  # whole, and without its start
        reports = (json.loads(watchdogctl("analyze", "-", "--json", input=text).stdout) for text in texts)
        fixes = " ".join(spot["fix"] for report in reports for spot in report["blind_spots"])
        return [word for flag in set(re.findall(r"with (-lv \d|--\w+)", fixes)) for word in flag.split()]

    flags = advice()
    assert flags == (["-lv", "4"] if build == 9222 else [])
    assert advice(*flags) == []


@pytest.mark.parametrize("build", BUILDS)
def test_a_log_that_holds_prompts_is_pointed_out_and_not_quoted(start_server, tmp_path, build):
    server = start_server("-c", "512", "--log-file", log := tmp_path / "server.log", "-lv", "4", build=build)
    chat(server)
    server.program.stop()
    text = watchdogctl("analyze", log).stdout
    assert ("delete the log" in text) == (PROMPT in log.read_text(errors="replace")) == (build != 9222)
    assert [words for words in (PROMPT, "-lv 4") if words in text] == []
