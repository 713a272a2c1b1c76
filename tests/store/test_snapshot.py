import os

import pytest

from llama_watchdog.store.snapshot import SnapshotWriter, read_snapshot


@pytest.mark.parametrize("word", ["modèle.gguf", os.fsdecode(b"mod\xe8le.gguf")])
def test_a_command_line_in_any_encoding_is_read_back(tmp_path, word):
    snapshot = {"time": 1.5, "servers": [{"command": ["llama-server", "-m", word]}]}
    SnapshotWriter(tmp_path, None).write(snapshot)
    assert read_snapshot(tmp_path) == snapshot
