"""Many short requests a second, from eight clients of a real server. The daemon is stopped right after the last."""

import contextlib
import http.client
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.footprint.usage import cpu
from tests.support.daemon import Daemon
from tests.support.llama import RUN, LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher

_CLIENTS, _RATES = 8, (20, 200)


def _send(port, rate, seconds, number):
    """Returns how many were answered."""
    connection, began, count = http.client.HTTPConnection("127.0.0.1", port), time.monotonic(), 0
    body = json.dumps(
        {"prompt": f"a short question of client {number}, which is long enough to be no poll", "n_predict": 2}
    )
    while time.monotonic() < began + seconds:
        time.sleep(max(0.0, began + (count + number / _CLIENTS) * _CLIENTS / rate - time.monotonic()))
        try:
            connection.request("POST", "/completion", body, {"Content-Type": "application/json"})
            count += bool(connection.getresponse().read())
        except ConnectionError:  # it closes a connection that has served many
            connection.close()
    return count


def _run(folder, under, rate, seconds):
    folder.mkdir()
    with contextlib.closing(Launcher()) as launcher, ThreadPoolExecutor(_CLIENTS) as pool:
        launcher.isolate()
        model = write_model(folder / "tiny.gguf", layers=1, width=64)
        server = LlamaServer(launcher, model=model, under=under, output=subprocess.DEVNULL)
        daemon = Daemon(launcher, folder / "daemon", interval="2s")
        daemon.wait_server(state="idle")
        before = cpu(daemon.program.process)
        sent = sum(pool.map(lambda number: _send(server.port, rate, seconds, number), range(_CLIENTS)))
        used, last = cpu(daemon.program.process) - before, daemon.status()["servers"][0]["last_request"]
        lag = time.time() - last["time"] if last else seconds
        time.sleep(0.1)  # for the server's own thread to print its last lines
        return sent, len(daemon.requests()), used, lag, " at least " in f" {daemon.ctl('digest').stdout.lower()}"


def measure(folder, seconds):
    seconds = min(seconds, 30)
    for name, under in (("under run", RUN), ("plain", ())):
        for rate in _RATES:
            sent, stored, used, lag, is_bound = _run(folder / f"{name} {rate}", under, rate, seconds)
            counts = f"{sent / seconds:.0f} a second, {name}: {stored:,} of {sent:,} stored"
            cost = f"{1000 * used / sent:.2f} CPU ms each, {lag:.1f} s behind"
            # Without a log, requests may come and go between two looks. Then the sums must say so.
            yield f"{counts}, {cost}", lag < 6 and (stored == sent or (not under and stored < sent and is_bound))
