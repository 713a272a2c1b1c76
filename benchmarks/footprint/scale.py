"""Ten times the size: real servers at work, stand-in cards, and copies of the shipped rules."""

import contextlib
import itertools
import json
import time

from benchmarks.footprint.usage import cpu, resident
from llama_watchdog.engine.rules.loader import load_rules
from tests.support import nvml
from tests.support.daemon import Daemon
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher


def _write_copies(folder, count):
    """A file for each, to make up `count` rules with the shipped ones."""
    folder.mkdir()
    shipped = load_rules()
    specs = (rule.spec.model_dump(mode="json", by_alias=True, exclude_unset=True) for rule in itertools.cycle(shipped))
    for n, spec in enumerate(itertools.islice(specs, count - len(shipped))):
        (folder / f"{n}.yaml").write_text(json.dumps({"rules": [spec | {"id": f"copy-{n}"}]}))
    return folder


def _cost(folder, seconds, servers, gpus, rules):
    folder.mkdir()
    with contextlib.closing(Launcher()) as launcher, contextlib.ExitStack() as working:
        launcher.isolate()
        model, driver = write_model(folder / "tiny.gguf"), nvml.Driver(nvml.build_library(folder), folder / "driver")
        options = {"model": model, "under": ["nice", "-n", "19"]}
        fleet = [
            LlamaServer(launcher, "--metrics", "--log-file", folder / f"{n}.log", **options) for n in range(servers)
        ]
        for card in range(gpus):
            driver.add_card(processes=" ".join(f"{each.program.inner_pid} {nvml.GIB}" for each in fleet[card::gpus]))
        copies = _write_copies(folder / "rules", rules)
        daemon = Daemon(launcher, folder / "daemon", rule_paths=copies, env=driver.env, interval="2s")
        for server in fleet:
            working.enter_context(server.working(tokens=100))
        time.sleep(20)
        before = cpu(daemon.program.process)
        time.sleep(seconds)
        assert sum(bool(server["last_request"]) for server in daemon.status()["servers"]) == servers
        return (cpu(daemon.program.process) - before) * 60 / seconds, resident(daemon.program.process)


def measure(folder, seconds):
    sizes, costs = [(1, 1, len(load_rules())), (10, 8, len(load_rules())), (1, 1, 500), (10, 8, 500)], []
    for number, (servers, gpus, rules) in enumerate(sizes):
        used, memory = _cost(folder / str(number), seconds / 3, servers, gpus, rules)
        costs.append(used)
        work = servers * rules / sizes[0][2]  # each rule runs for each server
        text = f"{servers} servers, {gpus} GPUs, {rules} rules: {used:.2f} CPU s/min, {memory:.0f} MiB"
        growth = f"; {used / costs[0]:.1f} times the cost for {work:.0f} times the work" if number else ""
        yield text + growth, used / costs[0] <= work if number else None
