"""What the first release learned and was told still applies."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Request
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting, Selection
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.setup import setup_from_flags, setup_from_props
from llama_watchdog.store.alerts import load_active_alerts, save_alerts
from llama_watchdog.store.database import FILE_NAME, Database

SAMPLES = Path(__file__).with_name("samples")
SERVER = "server:127.0.0.1:18555"
COMMAND = "llama-server -m tiny.gguf -t 1 -c 2048 -ctk f32 -ctv f32 -ts 1"
REQUEST = {"request.alone": True, "request.generated_tokens": 120, "request.depth": 125, "request.decode_rate": 33}


def config_of(command):
    return flags.config_signals(flags.read_options(command.split(), {}), True) | flags.environment_signals({})


@pytest.fixture
def judge(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        tables = re.sub(r'(?m)^INSERT INTO ".*', "", (SAMPLES / "schema-4.sql").read_text())
        connection.executescript(tables + (SAMPLES / "learned-by-schema-4.sql").read_text())

    def run(command=COMMAND, build="b1-3c585b3", server=SERVER):
        setup, former = setup_from_flags("tiny", config := config_of(command))
        values = {"model.name": "tiny", "model.size": 27086848, "server.local": True, "server.build": build}
        values |= {"config.slots": 4, "config.flash_attention": "auto", "config.cache_ram": 2**33}  # its defaults
        values |= config | {"server.setup": setup, "server.busy": True}
        seen = Observation({server: values}, [Request(server, REQUEST)], former_setups={server: former})
        with closing(Database(tmp_path, is_owner=True)) as database:
            report = Monitor(rules := load_rules(), Lasting(rules), Experience(database)).step([seen])
        return next(iter(report.requests)).values, report.findings

    return run


def test_its_baseline_and_its_silence_apply(judge):
    request, findings = judge()
    assert (request["request.decode_baseline"], request["request.changed"]) == (32.9, "none")
    assert [finding.silenced for finding in findings if finding.rule == "kv-cache-type"] == [True]


def test_its_samples_belong_to_the_server_and_the_setup_that_taught_them(judge):
    assert "request.changed" not in judge(build="b2", server="server:beside")[0]
    assert judge(build="b2")[0]["request.changed"] == "the build went from b1-3c585b3 to b2"
    assert "request.decode_baseline" not in judge(f"{COMMAND} -md draft.gguf")[0]
    assert judge(f"{COMMAND} -t 2")[0]["request.changed"] == "-t went from 1 to 2"


def test_a_standing_alert_keeps_its_windows(tmp_path):
    setup, former = setup_from_flags("tiny", config_of(COMMAND))

    def replies(rate, count, key, **more):
        request = Request(SERVER, {"request.decode_rate": rate, "request.decode_baseline": 40})
        return [
            Observation({SERVER: {"server.busy": True, "server.setup": key}}, [request], elapsed=10, **more)
        ] * count

    before = Monitor(load_rules(), Selection())
    before.step(replies(20, 8, former))
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        save_alerts(connection, before.engine.alerts, 0)
        after = Monitor(load_rules(), Selection(), alerts=load_active_alerts(connection))
    findings = after.step(replies(40, 1, setup, former_setups={SERVER: former})).findings
    assert [(finding.rule, finding.seen_now) for finding in findings] == [("decode-slow", "lingers")]


@pytest.mark.parametrize(
    "more", ["-ts 3,1", "-md draft.gguf", "-sm row", "-dev CUDA1", "--spec-type ngram-mod", "-t 2"]
)
def test_a_setting_that_bears_on_speed_makes_another_setup(more):
    assert setup_from_flags("m", config_of(f"{COMMAND} {more}"))[0] != setup_from_flags("m", config_of(COMMAND))[0]


def test_a_new_signal_or_another_order_keeps_the_key():
    config = config_of(COMMAND)
    changed = {"config.new": 1.0, "config.sleep_after": 60.0} | dict(reversed(config.items()))
    assert setup_from_flags("m", changed)[0] == setup_from_flags("m", config)[0] == "e8dc0446f8e1"


def test_a_server_without_a_process_has_its_old_key_too():
    props = {"config.slot_context": 2048.0, "config.slots": 4.0, "model.name": "m", "server.build": "b1"}
    assert setup_from_props(props | {"server.router": False})[1] == "0fe51a82f733"
