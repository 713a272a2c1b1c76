"""config.ini. No build at hand reads it, so a real server is given a library with the mark of one that does."""

import os
import time

import pytest

pytestmark = pytest.mark.usefixtures("isolated")

INI = """\
version = 1
[*]
ubatch-size = 16 ; a comment
LLAMA_ARG_BATCH = 64
no-kv-offload = true
t = 7
[default]
ctk = q8_0
sleep-idle-seconds = 600
[some-model]
ub = 4
"""
IGNORED = {"ubatch": 512, "batch": 2048, "kv_offload": True, "threads": 1, "cache_type_k": "f16", "sleep_after": None}
READ = {"ubatch": 16, "batch": 64, "kv_offload": False, "threads": 1, "cache_type_k": "q8_0", "sleep_after": 600}
DOUBTED = dict.fromkeys(READ) | {"threads": 1, "sleep_after": 600}


@pytest.mark.parametrize(
    ("is_new_build", "age", "wanted"),
    [(False, 60, IGNORED), (True, 60, READ), (True, -60, DOUBTED)],
    ids=["an older build", "a newer build", "edited since the start"],
)
def test_it_counts_only_where_the_server_read_it(
    start_server, start_daemon, nvml_library, tmp_path, is_new_build, age, wanted
):
    ini = tmp_path / "llama.cpp" / "config.ini"
    ini.parent.mkdir()
    ini.write_text(INI)
    os.utime(ini, (time.time() - age,) * 2)
    marked = tmp_path / "libllama-common-marked.so"  # any harmless library will do
    marked.write_bytes((nvml_library / "libnvidia-ml.so.1").read_bytes() + b"using config file: %s")

    start_server(env={"XDG_CONFIG_HOME": str(tmp_path), "LD_PRELOAD": str(marked) if is_new_build else ""})
    config = start_daemon().wait_server(state="idle")["config"]
    assert {key: config[key] for key in wanted} == wanted
