"""What `report` and `record` share of an owner's folders, addresses and programs."""

import gzip
import io
import json
from contextlib import closing
from unittest import mock

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import BlindSpot, Frame, Launch, Observation
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.units import TEXT
from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.feeds.recording import write_recording
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES, Privacy
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History

PATHS = [
    "Zebra models/m.GGUF",
    "zebra/project/m.bin",
    "zebra/m",
    "Letters to Zebra, and more/m.bin",
    "/srv/Zebra and Co/m.safetensors",
    "../zebra's/m:v1",
    r"D:\Zebra Co\m.Gguf",
    r"\\nas\zebra\m.ggml",
    "ollama/zebra/m.bin",
]


def observed(path, subject):
    argv = ("llama-server", "-m", path, "-md", path, "--lora", path, "--mmproj", path, "-ub", "8")
    config = flags.config_signals(flags.read_options(argv, {}), complete=True)
    values = {"server.name": subject, "model.name": flags.name_from_path(path), "server.busy": True} | config
    request = Request(f"server:{subject}", {"request.decode_rate": 9.0}, model=values["model.name"])
    return Observation({"host": {}, request.subject: values}, [request], launches={request.subject: Launch(argv)})


def recorded(seen):
    anonymiser = Anonymiser(seen.values.values(), [each.argv for each in seen.launches.values()])
    write_recording(file := io.BytesIO(), [anonymiser.observation(seen)])
    return gzip.decompress(file.getvalue()).decode()


def reported(seen, state):
    report = Monitor(rules := load_rules(), Lasting(rules)).step([seen])
    with mock.patch("llama_watchdog.cli.commands.report.check_machine", return_value=report):
        words = ["--state-dir", str(state), "report"]
        return "".join(
            CliRunner().invoke(cli, words + more, catch_exceptions=False).output for more in ([], ["--json"])
        )


@pytest.mark.parametrize("path", PATHS)
def test_no_folder_of_a_model_is_shared_whatever_its_file_is_called(tmp_path, path):
    for subject in ("127.0.0.1:80", f"llama-swap/{flags.name_from_path(path)}"):
        seen = observed(path, subject)
        for text in (recorded(seen), report := reported(seen, tmp_path)):
            assert [word for word in ("zebra", "letters", "project") if word in text.lower()] == []
        assert "small-batch" in report


@pytest.mark.parametrize("path", PATHS)
def test_nor_of_a_model_or_a_draft_that_only_the_history_has(tmp_path, path):
    values = {"request.decode_rate": 9.0, "request.generated_tokens": 99.0, "request.depth": 200.0}
    with closing(Database(tmp_path)) as database:
        history = History(database)
        for draft in (path + "1", path + "2", "d"):
            variant = Variant("b1", None, (("config.draft_model", draft),))
            request = Request("server:a", values, 2e9, path, variant)
            history.add(Frame(2e9, 1, {"server:a": {"model.name": path}}, [request]))
        history.save()
    report = reported(Observation({"host": {}}), tmp_path)
    assert ("(stopped)" in report, "-md went from m" in report) == (True, True)
    assert [word for word in ("zebra", "letters", "project") if word in report.lower()] == []


@pytest.mark.parametrize("url", ["http://127.0.0.1:80/zebra", "https://box/v2/zebra", "http://[::1]:80/a%20b/zebra"])
def test_the_path_of_a_listed_url_is_not_shared(tmp_path, url):
    name = url.partition("://")[2]
    values = {"server.name": name, "server.url": url, "server.configured": True, "server.state": "down"}
    values |= {"server.up": False, "server.connect_error": f"{url}/health refused"}
    spot = BlindSpot(f"server:{name}", f"{url} has not answered.", "Check it.")
    seen = Observation({"host": {}, spot.subject: values}, blind_spots=[spot], elapsed=600)
    assert "zebra" not in recorded(seen) + reported(seen, tmp_path)


def test_no_signal_keeps_a_path_that_was_not_known_for_one():
    names = [name for name, signal in SIGNALS.items() if signal.unit == TEXT and not signal.choices]
    no_paths = ("config.tensor_overrides", "gpu.name", "gpu.label", "server.devices", "server.spare_devices")
    no_paths += ("request.gpu_label",)
    names = [name for name in names if name not in no_paths]
    for text in ("zebra/m.bin", "failed to open 'The zebra/m'", "x (The zebra/m is a folder)", "http://h/zebra/m"):
        assert "zebra" not in recorded(Observation({"server:a": dict.fromkeys(names, text)}))


def test_of_a_command_only_numbers_choices_and_models_names_are_shared():
    private = [name for name, each in CLASSES.items() if each.takes_value and each.privacy.value > Privacy.MODEL.value]
    argv = ["/zebra/llama-server", *(word for name in (*private, "--new") for word in (name, "zebra"))]
    public = ["-ctk", "q8_0", "-hf", "org/repo:Q4", "--host", "0.0.0.0", "-ot", r"blk\.1=CPU"]
    text = recorded(Observation(launches={"server:a": Launch((*argv, *public))}))
    shared = json.loads(text.splitlines()[1])["launches"]["server:a"]["argv"]
    assert ("zebra" in text, shared[-len(public) :]) == (False, public)


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        (
            "The busiest programs are zebra-sync (90% of a core), cc1 (5% of a core).",
            "a program (90% of a core), cc1 (5%",
        ),
        (
            "The largest of those are chrome.exe (2.1 GiB, 5% busy), (Zebra, Inc) (1 GiB).",
            "5% busy), a program (1 GiB).",
        ),
        ("CUDA_VISIBLE_DEVICES=GPU-5e1f00ba-11aa-22bb", "CUDA_VISIBLE_DEVICES=GPU-ID"),
        ("failed to open /srv/Zebra (old)/models/m", "failed to open PATH"),
        ("it failed (/srv/My zebra is a folder)", "(PATH is a folder)"),
        ("/srv/x/zebra: Permission denied; see llama.cpp", "PATH: Permission denied"),
        ("cannot open '/srv/x/My zebra' now", "cannot open 'PATH' now"),
        ("-md went from Zebra drafts/a.bin to zebra/b.bin", "-md went from a.bin to b.bin"),
    ],
)
def test_texts(text, shared):
    assert shared in Anonymiser([], []).text(text)


@pytest.mark.parametrize(
    "text",
    [
        "It reads 12 tok/s of 504 GB/s, with 20/33 layers and a q8_0/f16 cache.",
        "Only /health and /props are read, since /slots and /metrics would keep it from sleeping.",
        "GGML_ASSERT(ne0 / 2 == n) failed at 3 tokens/s",
        "echo 3 | sudo tee /proc/sys/fs/file-max /sys/class/drm/card0/device/power_dpm_force_performance_level",
        "ollama/qwen3:14b at http://127.0.0.1:11434 doesn't fit, and it's slow.",
    ],
)
def test_prose_stays_whole(text):
    assert Anonymiser([], []).text(text) == text


def test_a_cards_name_keeps_its_slashes():
    card = {"gpu.name": "AMD Radeon RX 7900 XT/7900 XTX/7900 GRE/7900M"}
    assert card["gpu.name"] in recorded(Observation({"gpu:0": card}))
    title = "RX 7900 XT/7900 XTX/7900 GRE/7900M runs hot"
    assert Anonymiser([card], []).text(title) == title
