import fcntl
import json
import math
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from llama_watchdog.config.load import load_config
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model import units
from llama_watchdog.model.catalogue import EXPORTED, SIGNALS
from llama_watchdog.model.export import export, status_from_json
from llama_watchdog.model.observation import Frame
from llama_watchdog.store import lock
from llama_watchdog.store.database import FILE_NAME, Database
from llama_watchdog.store.history import History
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.retention import RECORDS_KEPT, keep_bounded
from llama_watchdog.store.snapshot import SnapshotWriter
from llama_watchdog.web.metrics import Metrics
from llama_watchdog.web.metrics_counters import MOST_SERVERS
from llama_watchdog.web.metrics_signals import metric_name
from tests.support import needs

PACKAGING = needs.ROOT / "packaging"
EVERYTHING = {
    name: (signal.choices or ["free text"])[0] if signal.unit == units.TEXT else 1 for name, signal in SIGNALS.items()
}


def server(values):
    groups = {group: export(group, values) for group in ("model", "config", "fit")}
    last = export("request", values) | {"time": 5, "estimated": ["depth"], "sources": {"depth": "log"}}
    return export("server", values) | groups | {"command": None, "last_request": last, "speed": None}


def gpu(values, name="GPU-0", age=0):
    return export("gpu", values) | {"id": name, "age": age}


def finding(rule, subject, **keys):
    usual = {"severity": "warning", "title": "As rendered", "evidence": [], "fix": []}
    usual |= {
        "explained_by": None,
        "silenced": False,
        "since": 7,
        "time_lost": 30,
        "speedup": 2,
        "at_least": ["time_lost"],
    }
    return usual | {"rule": rule, "subject": subject} | keys


class Scrape:
    def __init__(self, page):
        self.page = page
        families = text_string_to_metric_families(page.decode())
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name.removeprefix("llama_watchdog_") for sample in self.samples}

    def find(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"llama_watchdog_{name}")
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def __call__(self, name, **labels):
        (sample,) = self.find(name, **labels)
        return sample.value

    def check(self):
        result = subprocess.run([needs.program("promtool"), "check", "metrics"], input=self.page, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")
        series = [(sample.name, frozenset(sample.labels.items())) for sample in self.samples]
        assert len(set(series)) == len(series)


class Machine:
    """A state folder as a daemon leaves it, and its exporter."""

    def __init__(self, folder, rules, lock_file):
        self.folder, self.lock_file = folder, lock_file
        self.reader = StateReader(load_config(flags={"state_dir": str(folder)}))
        self.metrics = Metrics(self.reader, rules)
        Database(folder, is_owner=True).close()
        fcntl.flock(lock_file, fcntl.LOCK_EX)

    def tick(self, **keys):
        empty = {"findings": [], "servers": [], "gpus": [], "host": export("host", {}), "blind_spots": []}
        empty |= {"answer": {"speed": "unknown", "text": ""}, "checks": []}
        own = {"time": time.time(), "delivery": [], "daemon": {"pid": 1, "interval": 2, "problems": []}}
        SnapshotWriter(self.folder, None).write(status_from_json(empty | own | keys))
        return self.scrape()

    def request(self, subject="server:main", ago=0, **values):
        signals = json.dumps({f"request.{name}": value for name, value in values.items()})
        self.insert("requests (time, subject, model, signals)", time.time() - ago, subject, "m", signals)

    def insert(self, table, *row):
        with self.reader.connection() as connection:
            connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def scrape(self):
        return Scrape(self.metrics.render())


@pytest.fixture(scope="module")
def rules():
    return load_rules()


@pytest.fixture
def machine(tmp_path, rules):
    with (tmp_path / lock.FILE_NAME).open("w") as lock_file:
        yield Machine(tmp_path, rules, lock_file)


@pytest.fixture
def full(machine):
    machine.request(**{name.removeprefix("request."): 300 for name in SIGNALS if name.startswith("request.")})
    return machine.tick(
        host=export("host", EVERYTHING),
        gpus=[gpu(EVERYTHING)],
        servers=[server(EVERYTHING | {"server.gpus": "GPU-0 GPU-1"})],
        findings=[finding("server-down", "server:main")],
        blind_spots=[{"subject": "host", "problem": "", "fix": "", "rules": []}] * 2,
        delivery=[
            {"target": "json (target 1)", "min_severity": "info", "waiting": 3, "error": "refused", "last_sent": 9}
        ],
    )


@pytest.mark.live
def test_every_signal_is_exported_by_prometheuss_conventions(full):
    full.check()
    signals = [signal for signal in SIGNALS.values() if signal.unit != units.TEXT or signal.choices]
    assert len(set(map(metric_name, signals))) == len(signals)
    names = {name.removeprefix("last_").removesuffix("_total") for name in full.names}
    events = {f"event.{sample.labels['event']}" for sample in full.find("events_total")}
    assert events == {name for name in SIGNALS if name.startswith("event.")}
    absent = {signal.name for signal in signals if metric_name(signal) not in names} - events
    of_the_probe = {"probe.budget", "probe.was_busy", "probe.cancelled"}  # which the daemon never has
    assert absent == {"server.pid", "server.started", "gpu.index", *of_the_probe, *(absent - set(EXPORTED))}


def test_the_names_that_the_manual_and_the_shipped_files_use_exist(full):
    files = [PACKAGING / "grafana/llama-watchdog.json", PACKAGING / "prometheus/llama-watchdog.rules.yml"]
    used = {name for file in files for name in re.findall(r"(?<!:)llama_watchdog_(\w+)", file.read_text())}
    manual = (needs.ROOT / "docs/web.md").read_text().partition("## Metrics")[2]
    documented = set(re.findall(r"`([a-z]+_[a-z_]+)[`{]", manual)) - {"llama_watchdog_", "explained_by"}
    assert min(len(used), len(documented)) > 20
    assert used | documented <= full.names | {name.removesuffix("_count") for name in full.names}


def test_values_and_labels(full):
    assert [full("up"), full("history_readable"), full("blind_spots", subject="host")] == [1, 1, 2]
    assert [full("delivery_waiting_messages", target="json (target 1)"), full("delivery_failing")] == [3, 1]
    assert [full("server_state", state="loading"), full("server_state", state="busy")] == [1, 0]
    assert full("model_bytes_per_weight") == 1 / 8
    assert [sample.labels["gpu"] for sample in full.find("server_gpu_info")] == ["GPU-0", "GPU-1"]


def test_free_text_that_changes_is_no_label(machine):
    restless = ("host.top_cpu", "host.source_problem", "gpu.other_programs", "server.connect_error", "server.url")
    values = EVERYTHING | dict.fromkeys(restless, "restless")
    scrape = machine.tick(host=export("host", values), gpus=[gpu(values)], servers=[server(values)])
    assert b"free text" in scrape.page
    assert b"restless" not in scrape.page


def test_what_is_unknown_is_left_out_and_zero_is_not(machine):
    values = {"server.name": "main", "server.queued": 0, "server.busy": False, "server.memory": math.nan}
    scrape = machine.tick(servers=[server(values)], gpus=[gpu({}, age=None)])
    signals = {name for name in scrape.names if name.startswith(("server_", "gpu_", "host_", "model_", "request"))}
    assert signals == {"server_queued", "server_busy"}
    assert [(sample.labels, sample.value) for sample in scrape.find("server_busy")] == [({"server": "main"}, 0)]


def test_a_card_that_was_let_go_has_no_readings(machine):
    scrape = machine.tick(gpus=[gpu(EVERYTHING, "idle", age=31), gpu(EVERYTHING, "gone", age=600)])
    assert [sample.labels for sample in scrape.find("gpu_temperature_celsius")] == [{"gpu": "idle"}]
    assert [scrape("gpu_reading_age_seconds", gpu="gone"), scrape("gpu_info", gpu="gone")] == [600, 1]


def test_an_alert_says_what_is_wrong_without_its_readings(machine):
    findings = [
        finding("gpu-thermal-throttle", "gpu:GPU-0", silenced=True),
        finding("slow-load", "server:a:1", explained_by="swapping"),
        finding("added-since", "host", severity="info"),
    ]
    scrape = machine.tick(findings=findings, gpus=[gpu({"gpu.name": "RTX"})])
    heat, load, added = (sample.labels for sample in scrape.find("alert_firing"))
    assert heat == {
        "rule": "gpu-thermal-throttle",
        "severity": "warning",
        "subject": "gpu:GPU-0",
        "gpu": "GPU-0",
        "explained": "false",
        "silenced": "true",
        "title": "RTX is slowed down by heat",
    }
    assert (load["server"], load["explained"], load["explained_by"]) == ("a:1", "true", "swapping")
    assert (load["title"], added["title"]) == ("a:1 took ... to load", "added-since")


@pytest.mark.live
def test_any_name_keeps_the_page_valid(machine):
    names = ['a"b', "a\\", "a\nb 1", "a\\nb 1", "a\r\x00", "a\udcff", "a\udcfe", "模型", "{x}", "x" * 10_000]
    machine.request('server:a"\n\\')
    scrape = machine.tick(
        servers=[server({"server.name": name, "model.name": name, "server.up": True}) for name in names],
        gpus=[gpu({"gpu.name": name}, name) for name in names],
        findings=[finding("server-down", f"server:{name}") for name in names],
    )
    scrape.check()
    assert all(scrape("server_up", server=name) for name in ('a"b', "a\\", "模型", "a\\udcff", "a\\udcfe"))
    assert max(map(len, scrape.page.splitlines())) < 1000


@pytest.mark.parametrize("trouble", ["dead", "stuck", "starting"])
def test_without_a_daemon_it_answers_at_once_and_keeps_only_counters(machine, full, trouble):
    if trouble == "dead":
        machine.lock_file.close()
    elif trouble == "stuck":
        machine.tick(time=time.time() - 60, host=export("host", EVERYTHING))
    else:
        SnapshotWriter(machine.folder, None)
    start = time.monotonic()
    scrape = machine.scrape()
    assert time.monotonic() - start < 5
    assert {name for name in scrape.names if not name.startswith("request")} == {"up", "history_readable"}
    assert (scrape("up"), scrape("requests_total")) == (0, 1)


def test_it_makes_no_state_where_there_is_none(tmp_path):
    metrics = Metrics(StateReader(load_config(flags={"state_dir": str(tmp_path / "none")})), [])
    assert [sample.value for sample in Scrape(metrics.render()).samples] == [0, 0]
    assert not (tmp_path / "none").exists()


def test_counters_start_at_zero_whatever_the_history_holds(machine):
    machine.request(ago=3600, generated_tokens=50)
    servers = [server({"server.name": "main", "model.name": "m"})]
    scrape = machine.tick(servers=servers)
    assert (scrape("requests_total"), scrape("events_total", event="crash")) == (0, 0)

    machine.request(generated_tokens=20)
    machine.insert("events (time, subject, signals)", time.time(), "server:main", '{"event.crash": "SIGABRT"}')
    machine.scrape()
    scrape = machine.scrape()
    assert (scrape("request_generated_tokens_total"), scrape("events_total", event="crash")) == (20, 1)
    assert "request_cached_tokens_total" not in scrape.names


def test_tiny_requests_are_counted_but_give_no_speed(machine):
    machine.request(prompt_tokens=255, prefill_rate=9, generated_tokens=15, decode_rate=1e6)
    machine.request(prompt_tokens=256, prefill_rate=900, generated_tokens=16, decode_rate=40)
    scrape = machine.scrape()
    assert (scrape("requests_total"), scrape("request_prompt_tokens_total")) == (2, 511)
    assert [scrape(f"request_{phase}_tokens_per_second_sum") for phase in ("prefill", "decode")] == [900, 40]
    assert [scrape("request_decode_tokens_per_second_bucket", le=le) for le in ("30.0", "40.0", "+Inf")] == [0, 1, 1]


def test_bad_rows_spoil_no_counter(machine):
    for tokens in (5, -3, math.nan, math.inf, "many", None):
        machine.request(generated_tokens=tokens)
    for signals in ("{", "[]"):
        machine.insert("requests (time, subject, model, signals)", time.time(), "server:main", "m", signals)
    machine.request(generated_tokens=2)
    assert machine.scrape()("request_generated_tokens_total") == 7


@pytest.mark.parametrize("is_scraped_between", [False, True])
@pytest.mark.parametrize("mishap", ["retention", "deleted", "damaged", "restored"])
def test_each_request_counts_once_whatever_becomes_of_the_database(machine, mishap, is_scraped_between):
    database, backup = machine.folder / FILE_NAME, machine.folder / "backup"
    machine.request(generated_tokens=1)
    shutil.copy(database, backup)
    machine.request(generated_tokens=1)
    assert machine.scrape()("request_generated_tokens_total") == 2

    if mishap == "retention":
        with closing(Database(machine.folder)) as opened:
            keep_bounded(opened, time.time() + RECORDS_KEPT + 1, 2**30)
    elif mishap == "deleted":
        database.unlink()
    else:
        database.write_bytes(backup.read_bytes() if mishap == "restored" else b"rubbish" * 1000)
    if is_scraped_between:
        scrape = machine.scrape()
        assert scrape("request_generated_tokens_total") == 2
        assert scrape("history_readable") == (mishap in ("retention", "restored"))

    Database(machine.folder, is_owner=True).close()
    for _ in range(3):
        machine.request(generated_tokens=10)
    assert machine.scrape()("request_generated_tokens_total") == 32


def test_a_clock_that_is_set_back_loses_no_request(machine):
    machine.request()
    machine.scrape()
    machine.request(ago=3600)
    assert machine.scrape()("requests_total") == 2


def test_scrapes_at_the_same_time_count_a_request_once(machine):
    with ThreadPoolExecutor(4) as pool:
        for count in range(1, 11):
            machine.request()
            assert set(pool.map(lambda _: machine.scrape()("requests_total"), range(4))) == {count}


def test_servers_without_end_share_one_series(machine):
    for port in range(MOST_SERVERS + 5):
        machine.request(f"server:{port}")
    scrape = machine.scrape()
    assert (len(scrape.find("requests_total")), scrape("requests_total", server="(others)")) == (MOST_SERVERS + 1, 5)


def test_the_account_and_the_energy_are_counted_once(machine):
    now = time.time()
    machine.request(duration=10, queue_time=4, prefill_time=1, decode_time=5)
    with closing(Database(machine.folder)) as database:
        history = History(database)
        for tick in range(6):
            history.add(Frame(now + 2 * tick, 2, {"gpu:0": {"gpu.power": 300, "gpu.idle_power": 0}}))
            history.save()
            page = machine.scrape()
    assert [page("request_account_seconds_total", part=part) for part in ("queue", "decode", "other")] == [4, 5, 0]
    assert machine.scrape()("gpu_energy_joules_total") == pytest.approx(3000, rel=0.001)
    assert page("gpu_idle_energy_joules_total") == 0


def test_requests_whose_figure_was_unknown_or_an_estimate_are_counted(machine):
    machine.scrape()
    machine.request(generated_tokens=100, duration=3, estimated="generated_tokens")
    machine.request(duration=2, after_gap=True)
    scrape = machine.scrape()
    figures = ("generated_tokens", "prompt_tokens", "duration")
    assert [scrape("requests_unknown_total", figure=key) for key in figures] == [1, 2, 0]
    assert [scrape("requests_estimated_total", figure=key) for key in figures] == [1, 0, 0]
    assert (scrape("request_generated_tokens_total"), scrape("request_gaps_total")) == (100, 1)
    assert "request_prompt_tokens_total" not in scrape.names
