"""One server, one daemon and a webhook, in a PID namespace and on one core."""

import contextlib
import os
import time

from benchmarks.drill.cgroup import Group
from benchmarks.drill.load import Load, short_chats
from tests.support import nvml
from tests.support.daemon import Daemon
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher
from tests.support.servers import Webhook
from tests.support.waiting import free_port

SIZES = {"tiny": {}, "medium": {"layers": 6, "width": 512}, "large": {"layers": 8, "width": 1024}}


class Rig:
    def __init__(self, folder, has_log, core):
        self.folder, self.has_log = folder, has_log
        self.on_core = ["taskset", "-c", core]
        self.port, self.launcher, self.webhook = free_port(), Launcher(), Webhook()
        self.log = folder / "server.log"
        self.server = self.daemon = self.load = self.driver = self.group = None
        self.launcher.isolate()

    def model(self, size="tiny"):
        path = self.folder / f"{size}.gguf"
        return path if path.exists() else write_model(path, **SIZES[size])

    def add_group(self, controller):
        self.group = Group(controller)

    def add_driver(self):
        self.driver = nvml.Driver(nvml.build_library(self.folder), self.folder / "driver")

    def visible(self, log=None):
        return ["--metrics", "--log-file", log or self.log] if self.has_log else []

    def serve(self, *flags, model=None, env=None):
        """Starts the server, or starts it anew on the same port."""
        self.stop_server()
        under = [*(self.group.prefix if self.group else []), *self.on_core]
        options = {"model": model or self.model(), "port": self.port, "under": under, "env": env}
        self.server = LlamaServer(self.launcher, *self.visible(), *flags, **options)

    def stop_server(self):
        if self.server:
            with self.load.paused():  # llama-server can hang if it is stopped with a request waiting
                self.server.program.stop()

    def watch(self, **settings):
        defaults = {"interval": "2s", "sysfs_root": "/sys", "notify": self.webhook.target}
        defaults["rule_paths"] = []  # the tests' own would turn off cpu-contention
        env = self.driver.env if self.driver else {}
        self.daemon = Daemon(self.launcher, self.folder / "daemon", env=env, **defaults | settings)

    def start_load(self, script=short_chats):
        self.load = Load(f"http://127.0.0.1:{self.port}", script)

    def work_until(self, condition, most_busy):
        """Whether it came to hold within that much work. A server that is gone has none, so the clock counts too."""
        busy, began = self.load.busy, time.monotonic()
        while not (result := condition()):
            if self.load.busy - busy > most_busy or time.monotonic() - began > 1.3 * most_busy:
                break
            time.sleep(0.1)
        return result

    def forget_cached(self, path):
        """So that the pages count for whoever reads them next."""
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def close(self):
        with contextlib.suppress(AttributeError):
            self.load.stop()
        self.launcher.close()
        self.webhook.close()
        if self.group:
            self.group.remove()
