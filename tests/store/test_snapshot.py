import json
import os
import time
from unittest import mock

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.model.report import ServerReport
from llama_watchdog.store.snapshot import SnapshotWriter, read_snapshot
from tests.support.reports import finding, status


@pytest.mark.parametrize("word", ["modèle.gguf", os.fsdecode(b"mod\xe8le.gguf")])
def test_a_command_line_in_any_encoding_is_read_back(tmp_path, word):
    server = ServerReport("main", {"server.name": "main", "config.batch": 8}, ["llama-server", "-m", word])
    written = status(servers=[server], findings=[finding("a", since=1.5)])
    SnapshotWriter(tmp_path, None).write(written)
    assert read_snapshot(tmp_path) == written


def test_another_releases_daemon_gets_a_message(tmp_path):
    (tmp_path / "snapshot.json").write_text(json.dumps({"time": time.time(), "findings": []}))
    with mock.patch("llama_watchdog.store.lock.is_held", return_value=True):
        result = CliRunner().invoke(cli, ["--state-dir", str(tmp_path), "status"], catch_exceptions=False)
    assert (result.exit_code, "another release than watchdogctl. Restart it" in result.output) == (3, True)
