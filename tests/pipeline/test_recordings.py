"""Recordings: what they show, what they hide, and files that are none."""

import contextlib
import gzip
import io
import json
import os
import random
import re
from unittest import mock

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from llama_watchdog.cli.main import cli
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.export import request_json
from llama_watchdog.model.observation import BlindSpot, GpuUse, Home, Launch, Observation, ProcessUse
from llama_watchdog.model.points import Event, PastPoint, Request
from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.feeds.recording import (
    MOST_OBSERVATIONS,
    BadRecordingError,
    read_recording,
    write_recording,
)
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from tests.support.evidence import EPOCH, SERVER, record, tick
from tests.support.recordings import FOLDER, RECORDINGS

EXAMPLE = RECORDINGS[0].read_bytes()
HEADER, *LINES = gzip.decompress(EXAMPLE).splitlines()


def replay(data, *flags):
    return CliRunner().invoke(cli, ["replay", "-", *flags], input=data, catch_exceptions=False)


def packed(*lines):
    return gzip.compress(b"\n".join(lines))


def changed(**keys):
    return json.dumps(json.loads(LINES[-1]) | keys).encode()


def with_model(**keys):
    return changed(models={name: shape | keys for name, shape in json.loads(LINES[-1])["models"].items()})


def saved(*observations):
    write_recording(file := io.BytesIO(), observations)
    return file.getvalue()


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_each_recording_shows_what_its_owner_found(path):
    expected, result = YAML().load(FOLDER / f"{path.stem}.yaml"), replay(path.read_bytes(), "--json")
    report = json.loads(result.stdout)
    warnings = [finding["rule"] for finding in report["findings"] if finding["severity"] != "info"]
    assert (sorted(warnings), result.exit_code) == (sorted(expected["warnings"]), int(bool(warnings)))
    assert report["answer"]["speed"] == expected["speed"]


def test_the_example_prints_a_cause_and_its_command():
    text = replay(EXAMPLE).stdout
    assert "reads prompts in small steps" in text.splitlines()[0]
    assert "llama-server -m demo.gguf" in text


def test_what_is_read_is_what_was_written():
    observations = list(read_recording(io.BytesIO(EXAMPLE)))
    again = list(read_recording(io.BytesIO(saved(*observations))))
    assert repr([vars(each) | {"launches": None} for each in again]) == repr(
        [vars(each) | {"launches": None} for each in observations]
    )
    assert [each.launches for each in again] == [each.launches for each in observations]
    assert any(isinstance(point, Request) for each in again for point in each.points)


def test_signals_and_keys_of_a_later_release_are_passed_over():
    later = changed(values={"host": {"host.new": 1, "host.cpus": 2}}, more="x")
    assert json.loads(replay(packed(HEADER, later), "--json").stdout)["host"]["cpus"] == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "this is no recording"),
        (b"srv  main: loading model\n", "`analyze` reads a log"),
        (packed(b"srv  main: loading model"), "`analyze` reads a log"),
        (packed(b"x" * 2**21), "this is no recording"),
        (EXAMPLE[: len(EXAMPLE) // 2], "cut short"),
        (packed(HEADER), "the recording is empty"),
        (packed(HEADER.replace(b'"version":1', b'"version":99'), *LINES), "newer llama-watchdog (format 99)"),
        *[
            (packed(HEADER.replace(b'"version":1', b'"version":' + odd), *LINES), "no version number")
            for odd in (b"1e999", b"NaN", b"0", b"1.5", b"true", b'"one"', b"9" * 400)
        ],
        (packed(HEADER, with_model(blocks=[])), "a model has no layers"),
        (packed(HEADER, with_model(memories=[[1, 1, 0, 0]])), "not as many caches as layers"),
        (packed(HEADER, with_model(size=-1)), "a size below 0"),
        (packed(HEADER, with_model(width=10**400)), "no machine has a figure of 1000"),
        (packed(HEADER, LINES[0], b"{"), "line 3 is damaged"),
        (packed(HEADER, b"[" * 100_000), "line 2 is damaged"),
        (packed(HEADER, b" " * 2**21), "of 1 MiB each"),
        (packed(HEADER, changed(time=-1)), "line 2 is damaged: time"),
        (packed(HEADER, changed(values={"host": {"host.cpus": "two"}})), "host.cpus is not a number"),
        (packed(HEADER, changed(values={"host": {"host.cpus": float("nan")}})), "should be a finite number"),
        (packed(HEADER, changed(values={"moon": {}})), "there is no subject 'moon'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_replayed_is_refused_with_the_cause(data, cause):
    result = replay(data)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_too_many_observations_are_refused():
    result = replay(saved(*[Observation()] * (MOST_OBSERVATIONS + 1)))
    assert (result.exit_code, "at most 10,000" in result.stderr) == (2, True)


def places(data):
    for key in data if isinstance(data, dict) else range(min(2, len(data))):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


ODD = {
    (int, float): [0, -1, 1e18, 1e300, 10**400, float("inf")],
    str: ["", "\x1b[2J", "\ud800", None],
    (list, dict): [[], {}, None, True],
}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_no_odd_value_in_any_place_ends_in_a_traceback(path):
    data, rules = json.loads(max(gzip.decompress(path.read_bytes()).splitlines(), key=len)), load_rules()
    with mock.patch("llama_watchdog.cli.commands.replay.enabled_rules", return_value=rules):
        for holder, key in list(places(data)):
            usual = holder[key]
            for holder[key] in next((odd for kind, odd in ODD.items() if isinstance(usual, kind)), [[]]):
                result = replay(packed(HEADER, json.dumps(data).encode()))
                assert result.exit_code in (0, 1, 2)
                assert "\x1b" not in result.output
            holder[key] = usual


def test_nothing_of_the_owner_is_kept():
    argv = ["/home/mallory/llama builds/llama-server", "-m", "secret project/my model.gguf", "--api-key", "***"]
    argv += [
        "--chat-template",
        "You are Acme's lawyer.\n{{ x }}",
        "--slot-save-path",
        "acme",
        "--models-dir",
        "/srv/acme",
    ]
    argv += [
        "--host",
        "192.168.7.9",
        "-hf",
        "org/repo:Q4",
        "--lora",
        r"C:\Users\mallory\Acme Co\tuned.gguf",
        "-c",
        "512",
    ]
    argv[5:5] = ["-ot", r"blk\.1\.=RPC[den.acme.example:50052]", "--rpc", "nas.acme:50052", "--api-prefix", "acme"]
    argv[5:5] = ["--slot_save_path", "/data/acme.inc", "--cors-origins", "acme.example"]
    servers = {
        f"server:{host}:80": {
            "server.name": f"{host}:80",
            "server.url": f"https://{host}:80/acme",
            "server.gpus": "GPU-f00",
        }
        for host in ("192.168.7.9", "192.168.7.10", "den.acme.example")
    }
    first = next(iter(servers))
    servers[first] |= {"server.log": "/var/log/acme/s.log", "model.name": os.fsdecode(b"mod\xe8le")}
    seen = Observation(
        {"host": {"host.top_cpu": "mallory-sync (90% of a core)"}, "gpu:GPU-f00": {"gpu.name": "Card"}, **servers},
        [Event(first, {"event.crash": "failed to open '/mnt/Acme Co/big files/a.gguf' at 40 tok/s, and acme/b.gguf"})],
        blind_spots=[BlindSpot(first, "Its log is unread: /srv/The Acme Co/llm/out cannot be read.", "Look.")],
        launches={first: Launch(tuple(argv), home=Home("user unit", "mallory.service"))},
        gpu_use={"gpu:GPU-f00": GpuUse({7: ProcessUse("/opt/acme/game", 1.0)}, True, frozenset())},
        last_readings={"gpu:GPU-f00": (1.0, {})},
        bookmarks={"/var/log/acme/s.log": {"time": 1, "position": {}}},
    )
    data = saved(Anonymiser(seen.values.values(), [argv]).observation(seen))
    text = gzip.decompress(data).decode().lower()
    assert [
        word for word in ("mallory", "acme", "secret", "builds", "big files", "192.168", "f00") if word in text
    ] == []

    (back,) = read_recording(io.BytesIO(data))
    assert list(back.values)[1:] == ["gpu:GPU", "server:ADDRESS:80", "server:ADDRESS:80#2", "server:HOST:80"]
    assert {values.get("server.gpus") for values in back.values.values()} == {None, "GPU"}
    assert back.points[0].values == {"event.crash": "failed to open 'a.gguf' at 40 tok/s, and b.gguf"}
    command = " ".join(back.launches["server:ADDRESS:80"].argv)
    assert command.startswith("llama-server -m my model.gguf")
    assert command.endswith("-hf org/repo:Q4 --lora tuned.gguf -c 512")


@pytest.mark.parametrize(("name", "cause"), [("model.gguf", "is no recording"), ("absent/r.rec", "cannot be written")])
def test_record_refuses_at_once_what_it_cannot_or_must_not_write(tmp_path, name, cause):
    (tmp_path / "model.gguf").write_text("GGUF")
    result = CliRunner().invoke(cli, ["record", str(tmp_path / name), "--for", "1h"])
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.gguf", "GGUF")]


@pytest.mark.parametrize(
    "text",
    ["at 192.168.1.5.", "http://[2001:db8::7]", "[fe80::1%eth0]:8080", "RPC[10.0.0.2:50052]", "RPC0[den.example:5]"],
)
def test_an_address_is_hidden_in_any_spelling_but_loopback_is_not(text):
    hide = Anonymiser([], []).text
    assert "ADDRESS" in hide(text)
    assert hide("[::1]:80 and 127.0.0.1, build 1.2.3.4.5") == "[::1]:80 and 127.0.0.1, build 1.2.3.4.5"


def test_a_long_logs_past_does_not_make_a_recording_unreadable(tmp_path):
    request = Request("server:a", {name: 1234.5678 for name in SIGNALS if name.endswith("_tokens")})
    seen = Observation({"host": {}, "server:a": {}}, past=[PastPoint(1.0, request, False)] * 10_000)
    with mock.patch("llama_watchdog.cli.commands.record.watch", return_value=[seen]):
        assert CliRunner().invoke(cli, ["record", str(tmp_path / "r")]).exit_code == 0
    assert json.loads(replay((tmp_path / "r").read_bytes(), "--json").stdout)["servers"][0]["last_request"]


def lines_with_evidence(name):
    header, *lines = gzip.decompress((FOLDER / "requests" / f"{name}.rec").read_bytes()).splitlines()
    return header, lines


@pytest.mark.parametrize("name", ["plain-9222-mishaps", "run-9222-mishaps", "ollama-0.24-mishaps"])
def test_damaged_evidence_is_refused_or_judged_and_never_breaks_the_join(name):
    header, lines = lines_with_evidence(name)
    dice, number = random.Random(name), re.compile(rb"(?<=[:,\[])-?\d[\d.e-]*")
    for _ in range(60):
        damaged = list(lines)
        for position in dice.choices(range(len(lines)), k=6):
            before, key, evidence = damaged[position].partition(b'"evidence"')
            if spot := dice.choice([*number.finditer(evidence), None]):
                value = dice.choice([b"0", b"0", b"-1", b"1", b"1e18", b"0.001", b"null"])
                damaged[position] = before + key + evidence[: spot.start()] + value + evidence[spot.end() :]
        with contextlib.suppress(BadRecordingError):
            report = Monitor([], Selection()).step(read_recording(io.BytesIO(packed(header, *damaged))))
            assert json.dumps(list(map(request_json, report.requests)), allow_nan=False)


def test_a_recorded_request_is_held_against_the_baseline_that_it_had():
    seen = tick(9, record(5.0))
    seen.baselines = [Request(SERVER, {"request.decode_baseline": 80.0}, EPOCH + 5)]
    (request,) = json.loads(replay(saved(seen), "--json").stdout)["requests"]
    assert (request["time"], request["decode_baseline"]) == (EPOCH + 5, 80)
