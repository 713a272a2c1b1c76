"""Side by side with other monitors, all at a 2 s interval, in namespaces from which nothing else can be reached."""

import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.footprint.usage import cpu, resident
from tests.support import needs, nvml
from tests.support.daemon import Daemon
from tests.support.model import write_model
from tests.support.processes import Launcher

PORT = 18200
_WARM_UP = 45
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_STACK = ("Prometheus", "Alertmanager", "node_exporter")
_ASK = f"""while :; do curl -so /dev/null 127.0.0.1:{PORT}/completion -d '{{"prompt": "x", "n_predict": 600}}'; done"""

_MONITRC = f"""
set daemon 2
set pidfile FOLDER/monit.pid
set idfile FOLDER/monit.id
set statefile FOLDER/monit.state
check system $HOST if memory usage > 95% then alert
check process llama matching "llama-server" if cpu > 200% then alert
check host api with address 127.0.0.1 if failed port {PORT} protocol http request /health then alert
"""


def _commands(folder):
    def at(offset):
        return f"127.0.0.1:{PORT + offset}"

    prometheus = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [at(2)]}]}]},
        "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": [at(0), at(3)]}]}],
    }
    files = {
        "prometheus.yml": json.dumps(prometheus),
        "alertmanager.yml": json.dumps({"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}),
        "monitrc": _MONITRC.replace("FOLDER", str(folder)),
        "glances.conf": "[global]\ncheck_update=false\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)
    return {
        "Prometheus": f"prometheus --config.file={folder}/prometheus.yml --storage.tsdb.path={folder}/tsdb"
        f" --web.listen-address={at(1)}",
        "Alertmanager": f"prometheus-alertmanager --config.file={folder}/alertmanager.yml --storage.path={folder}/am"
        f" --web.listen-address={at(2)} --cluster.listen-address=",
        "node_exporter": f"prometheus-node-exporter --web.listen-address={at(3)} --no-collector.systemd"
        " --no-collector.textfile",
        "monit": f"monit -I -c {folder}/monitrc",
        "Glances": f"glances -q -t 2 -C {folder}/glances.conf --disable-check-update --disable-autodiscover"
        " --disable-plugin ip,ports,cloud,docker,amps,wifi,hddtemp",
    }


def _per_minute(processes, seconds):
    before = {name: cpu(process) for name, process in processes.items()}
    time.sleep(seconds)
    used = {name: (cpu(process) - before[name]) * 60 / seconds for name, process in processes.items()}
    return used | {"stack": sum(used[name] for name in _STACK)}


def _start_all(launcher, folder, runtime):
    launcher.isolate("--net")
    subprocess.run(launcher.command(["ip", "link", "set", "lo", "up"]), check=True)
    for _ in range(120):  # a usual number of other processes
        launcher.start(["sleep", "infinity"])
    flags = ["-t", "1", "--port", PORT, "--metrics", "--log-file", folder / "server.log"]
    server = launcher.start([needs.llama_server(9222), "-m", write_model(folder / "tiny.gguf"), *flags], **_QUIET)
    driver = nvml.Driver(nvml.build_library(folder), folder / "driver")
    driver.add_card(processes=f"{server.inner_pid} {nvml.GIB}")
    env = driver.env | {"XDG_RUNTIME_DIR": runtime}
    daemon = Daemon(launcher, folder / "daemon", env=env, interval="2s", sysfs_root=Path("/sys"))
    programs = {"llama-watchdog": daemon.program}
    for name, line in _commands(folder).items():
        needs.program(line.split()[0])
        programs[name] = launcher.start(line.split(), **_QUIET)
    return daemon, {name: program.process for name, program in programs.items()}


def measure(folder, seconds):
    # A runtime folder in RAM, as systemd gives it.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as runtime, contextlib.closing(Launcher()) as launcher:
        daemon, processes = _start_all(launcher, folder, runtime)
        load = launcher.start(["sh", "-c", _ASK], **_QUIET)
        time.sleep(_WARM_UP)
        busy = _per_minute(processes, seconds)
        memory = {name: resident(process) for name, process in processes.items()}
        child = resident(*processes["llama-watchdog"].children())
        assert daemon.wait_server(state="busy")["last_request"], "the daemon must have seen the work"
        load.kill()
        time.sleep(15)
        idle = _per_minute(processes, seconds)

    memory["stack"] = sum(memory[name] for name in _STACK)
    for name in memory:
        yield f"{name:<15} CPU s/min: {busy[name]:.3f} busy, {idle[name]:.3f} idle; {memory[name]:.0f} MiB", None
    ours = "llama-watchdog"
    yield (
        f"CPU while a server works: {busy[ours] / busy['stack']:.2f} of the stack's",
        busy[ours] <= 0.6 * busy["stack"],
    )
    yield f"CPU while a server works: {busy[ours] / busy['monit']:.2f} of monit's", busy[ours] < busy["monit"]
    yield f"CPU while all is idle: {idle[ours] / idle['stack']:.2f} of the stack's", idle[ours] <= 0.15 * idle["stack"]
    yield f"Memory: {memory[ours]:.1f} MiB, and {child:.0f} MiB for the NVML child", None
    yield f"Memory: {memory[ours] / memory['stack']:.2f} of the stack's", memory[ours] <= 0.7 * memory["stack"]
