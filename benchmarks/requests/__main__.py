"""Records real servers under several kinds of traffic, and scores the requests that the recordings yield.

    python -m benchmarks.requests MODEL.gguf [CASE ...] [--seed N] [--keep FOLDER]

A case is SERVER-BUILD-TRAFFIC, such as plain-9222-agent or ollama-0.24-swap, and any further words are llama-server's
flags. MODEL is a small chat model. The files that --keep saves are tests once they lie in tests/recordings/requests/.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.requests.traffic import TRAFFIC, Client
from tests.support import truths
from tests.support.daemon import BIN, watchdogctl
from tests.support.llama import RUN, LlamaServer
from tests.support.ollama import Ollama
from tests.support.processes import Launcher

_ONE_MODEL = [traffic for traffic in TRAFFIC if traffic != "swap"]
CASES = [f"{kind}-{build}-{each}" for kind in ("plain", "run") for build in (9222, 7700, 5649) for each in _ONE_MODEL]
CASES += ["router-9222-swap", "router-7700-swap"]
CASES += [f"{kind}-0.24-{each}" for kind in ("ollama", "unlogged") for each in TRAFFIC]


def serve(launcher, folder, model, kind, build, flags):
    """`log` writes to a file, and `unlogged` is an Ollama whose log cannot be read."""
    if kind in ("ollama", "unlogged"):
        ollama = Ollama(launcher, folder / "ollama", {"OLLAMA_MAX_LOADED_MODELS": "1"}, has_log=kind == "ollama")
        for name, context in (("a", 4096), ("b", 2048)):
            ollama.create(name, model, num_ctx=context)
        return ollama.port
    (models := folder / "models").mkdir()
    for name in "ab":
        (models / f"{name}.gguf").symlink_to(model)
    served = ["--models-dir", models, "--models-max", 1] if kind == "router" else ["-m", models / "a.gguf"]
    served += ["--log-file", folder / "server.log"] if kind == "log" else []
    return LlamaServer(launcher, *served, *flags, build=int(build), under=RUN if kind == "run" else ()).port


def record(case, model, seed, file):
    """Returns the truths."""
    name, *flags = case.split()
    kind, build, traffic = name.split("-")
    told, seeds = [], random.Random(f"{seed} {case}")
    with closing(Launcher()) as launcher, tempfile.TemporaryDirectory() as folder:
        launcher.isolate()
        port = serve(launcher, Path(folder), model, kind, build, flags)
        own = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"), folder)
        # This long a recording is sampled at the daemon's own pace.
        argv = [BIN / "watchdogctl", "record", file, "--for", "40m"]
        recorder = launcher.start(argv, env=os.environ | own, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        recorder.popen.stderr.readline()
        time.sleep(3)
        TRAFFIC[traffic](lambda: Client(port, build, told, seeds.random()))
        time.sleep(5)
        recorder.signal(signal.SIGTERM)
        if recorder.popen.wait():
            raise SystemExit(recorder.popen.stderr.read().decode())
    return told


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=lambda path: Path(path).absolute())
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--keep", type=lambda path: Path(path).absolute())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            file = (options.keep or Path(scratch)) / f"{case.replace(' ', '')}.rec"
            told = record(case, options.model, options.seed, file)
            file.with_suffix(".json").write_text(json.dumps(told) + "\n")
            score = truths.score(json.loads(watchdogctl("replay", file, "--json").stdout)["requests"], told)
            counts = f"{score.sent} sent, {score.stored} stored, {score.unpaired} unpaired, {score.known:.0%} known"
            print(f"{case}: {counts}, {len(score.wrong)} of {score.figures} wrong {'; '.join(score.wrong)}", flush=True)


main()
