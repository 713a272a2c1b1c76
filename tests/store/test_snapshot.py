import json
import os
from pathlib import Path

import pytest

from llama_watchdog.model.export import to_json
from llama_watchdog.model.report import ServerReport
from llama_watchdog.store.snapshot import SnapshotWriter, read_snapshot
from tests.support.reports import finding, status


@pytest.mark.parametrize("word", ["modèle.gguf", os.fsdecode(b"mod\xe8le.gguf")])
def test_a_command_line_in_any_encoding_is_read_back(tmp_path, word):
    server = ServerReport("main", {"server.name": "main", "config.batch": 8}, ["llama-server", "-m", word])
    written = status(servers=[server], findings=[finding("a", since=1.5)])
    SnapshotWriter(tmp_path, None).write(written)
    assert read_snapshot(tmp_path) == written


def keys(data, path=""):
    if isinstance(data, dict):
        return {each for key, value in data.items() for each in {f"{path}.{key}", *keys(value, f"{path}.{key}")}}
    return {each for item in data for each in keys(item, path)} if isinstance(data, list) else set()


def test_the_snapshot_of_a_daemon_from_before_an_upgrade_is_read_whole(tmp_path):
    text = Path(__file__).with_name("samples").joinpath("snapshot-of-schema-4.json").read_text()
    (tmp_path / "snapshot.json").write_text(text)
    old, new = json.loads(text), to_json(read_snapshot(tmp_path))
    assert keys(old) <= keys(new)
    assert old["findings"][0].items() <= new["findings"][0].items()
    assert old["servers"][0]["last_request"].items() <= new["servers"][0]["last_request"].items()
