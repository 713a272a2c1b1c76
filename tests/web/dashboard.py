"""The installed `watchdogctl web`, and a history for it to show."""

import os
import subprocess
from contextlib import closing

import httpx

from llama_watchdog.derive.baseline import Sample, Setup
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.store.baselines import save_sample
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from tests.support.daemon import BIN


class Dashboard:
    def __init__(self, launcher, state_dir, *flags, listen="127.0.0.1:0", env=None):
        argv = [BIN / "watchdogctl", "--state-dir", state_dir, "web", "--listen", listen, *flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.program = launcher.start(argv, env=os.environ | (env or {}), **options)
        self._first = self.program.popen.stdout.readline()
        assert self._first.startswith("Serving on "), self._first + self.program.popen.stdout.read()
        self.url = self._first.split()[-1]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    def stop(self):
        """Its exit status, and all that it printed."""
        self.http.close()
        return self.program.stop(), self._first + self.program.popen.stdout.read()


def request(subject="server:main", **values):
    usual = {"prompt_tokens": 400, "generated_tokens": 100, "depth": 1000, "alone": True}
    usual |= {"decode_rate": 40.0, "prefill_rate": 900.0}
    return Request(subject, {f"request.{name}": value for name, value in (usual | values).items() if value is not None})


def frames(since, until, values, points=()):
    """A tick every 2 s. The last has the points."""
    times = range(int(since), int(until), 2)
    return [Frame(time, 0 if time == times[0] else 2, values, [*points] if time == times[-1] else []) for time in times]


def record(folder, all_frames):
    folder.mkdir(exist_ok=True)
    with closing(Database(folder)) as database:
        history = History(database)
        for frame in all_frames:
            history.add(frame)
        history.save()


def teach(folder, model, rates, settings="first", time=1.0, device="CPU"):
    """`rates` are the decode samples at each depth."""
    with closing(Database(folder)) as database, database.transaction() as connection:
        for depth, its_rates in rates.items():
            for rate in its_rates:
                save_sample(connection, Setup(model, device, settings), Sample("decode", depth, rate, None, None), time)
