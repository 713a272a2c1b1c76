"""The daemon finds and follows real servers' logs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.followed import logged, stored
from tests.support.llama import LlamaServer
from tests.support.logs import request, start
from tests.support.processes import keeping_its_last_lines
from tests.support.waiting import free_port, wait_for


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize(("build", "how"), [(9222, "flag"), (5649, "flag"), (7700, "redirect"), (9222, "tee")])
def test_a_log_is_found_and_each_request_counted_once(start_server, start_daemon, log, build, how):
    options = {
        "flag": {},
        "redirect": {"output": log},
        "tee": {"under": ["sh", "-c", f'"$@" 2>&1 | tee {log.name}', "sh"]},
    }[how]
    server = start_server("--metrics", *(["--log-file", log.name] if how == "flag" else []), build=build, **options)
    daemon = start_daemon()
    daemon.wait_server(log=log.name, state="idle")

    assert logged(daemon, server, 30)["cached_tokens"] == 0
    again = logged(daemon, server, 400)
    assert (again["cached_tokens"], again["depth"]) == (200, 600)
    assert stored(daemon) == [30, 400]
    assert b"aaaaaaaa" not in (daemon.state_dir / "watchdog.db").read_bytes()


@pytest.mark.usefixtures("isolated")
def test_no_request_is_lost_or_doubled_through_rotation_and_restarts(start_server, start_daemon, log):
    server, path = start_server("--metrics", output=log), Path(log.name)
    daemon = start_daemon()
    logged(daemon, server, 11)

    daemon.stop()
    server.complete(tokens=12)
    shutil.copy(path, f"{path}.1")
    os.truncate(path, 0)
    server.complete(tokens=13)
    daemon.start()
    logged(daemon, server, 14)

    daemon.program.kill()
    path.rename(f"{path}.2")
    server.complete(tokens=15)
    daemon.start()
    logged(daemon, server, 16)
    assert stored(daemon) == [11, 12, 13, 14, 15, 16]


def test_a_listed_log_is_caught_up_on_without_alerts_for_what_is_over(start_daemon, tmp_path, webhook):
    full = (
        "srv send_error: task id = 6, error: request (9000 tokens) exceeds the available context size (8192 tokens)\n"
    )
    path = tmp_path / "old.log"
    path.write_text(start() + "Segmentation fault\n" + start() + full + request(generated=77))
    rules = "rules: [{id: server-down, enabled: false}]"
    daemon = start_daemon(
        servers={"url": f"http://127.0.0.1:{free_port()}", "log": path}, notify=webhook.target, rules=rules
    )

    assert daemon.wait_for(lambda status: status["servers"][0]["last_request"])["generated_tokens"] == 77
    assert daemon.wait_ticks(3)[-1]["findings"] == []
    with path.open("a") as file:
        file.write(full)
    assert wait_for(lambda: webhook.titles)[0].endswith("is full")


def test_a_truncated_model_is_named_though_the_server_never_comes_up(launcher, start_daemon, tiny_model, tmp_path, log):
    (tmp_path / "cut.gguf").write_bytes(tiny_model.read_bytes()[:200_000])
    port = free_port()
    daemon = start_daemon(servers={"url": f"http://127.0.0.1:{port}", "log": log.name})

    argv = [needs.llama_server(9222), "-m", tmp_path / "cut.gguf", "--port", port]
    launcher.start([*keeping_its_last_lines(), *argv], stderr=log)
    assert "not within the file bounds" in daemon.wait_finding("model-file-damaged")["evidence"][0]


JOURNALD = """
mount -t tmpfs t /run; mount -t tmpfs t /var/log; mkdir -p /run/systemd/journald.conf.d
printf '[Journal]\\nStorage=volatile\\nReadKMsg=no\\nAudit=\\n' > /run/systemd/journald.conf.d/test.conf
echo 0123456789abcdef0123456789abcdef > /run/id; mount --bind /run/id /etc/machine-id
exec {}
"""


@pytest.fixture
def journal(launcher):
    """A real journald, with a /run of its own."""
    if os.geteuid():
        needs.missing("a journald of its own takes root")
    launcher.isolate()
    launcher.start(["sh", "-c", JOURNALD.format(needs.program("/lib/systemd/systemd-journald"))])
    wait_for(lambda: subprocess.run(launcher.command(["test", "-S", "/run/systemd/journal/stdout"])).returncode == 0)


@pytest.mark.usefixtures("journal")
def test_the_journal_is_found_and_resumed(start_server, start_daemon):
    server = start_server("--metrics", under=["systemd-cat"])
    daemon = start_daemon()
    logged(daemon, server, 41)

    daemon.stop()
    server.complete(tokens=42)
    daemon.start()
    logged(daemon, server, 43)
    assert stored(daemon) == [41, 42, 43]


@pytest.mark.usefixtures("journal")
def test_a_units_journal_tells_how_it_ended(launcher, start_daemon):
    def tell(unit, message):
        subprocess.run(
            launcher.command(["logger", "--journald"]), input=f"UNIT={unit}\nMESSAGE={message}\n", text=True, check=True
        )

    tell("llama.service", "main: model loaded")
    daemon = start_daemon(servers={"name": "main", "url": f"http://127.0.0.1:{free_port()}", "log": "journal:llama"})
    daemon.wait_server(log="journal:llama")

    tell("other.service", "other.service: Main process exited, code=dumped, status=11/SEGV")
    tell("llama.service", "llama.service: Main process exited, code=killed, status=9/KILL")
    assert daemon.wait_finding("server-crashed")["evidence"] == ["Its last error: it ended on SIGKILL"]


@pytest.mark.usefixtures("isolated")
def test_a_partial_offload_on_software_vulkan(launcher, start_daemon, tiny_model, log):
    if not list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*")):
        needs.missing("mesa-vulkan-drivers is not installed")
    env = {"GGML_VK_VISIBLE_DEVICES": "0", "GALLIVM_PERF": "nopt"}
    LlamaServer(launcher, "-ngl", "2", "-lv", "4", "--no-warmup", "-fa", "off", model=tiny_model, output=log, env=env)

    daemon = start_daemon()
    assert daemon.wait_finding("wrong-gpu")["command"][-2:] == ["-dev", "none"]
    finding = daemon.wait_finding("partial-offload")
    assert finding["evidence"][0].startswith("2 of 5 layers are on the GPU")
    assert finding["command"][finding["command"].index("-ngl") + 1] == "all"
