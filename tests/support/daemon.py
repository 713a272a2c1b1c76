"""The installed daemon, and `watchdogctl` beside it."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

from llama_watchdog.model.export import to_json
from llama_watchdog.store.snapshot import read_snapshot
from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent
IGNORE_LOAD = "rules: [{id: cpu-contention, enabled: false}]"  # tests run side by side, which is a real fault


def watchdogctl(*arguments, **options):
    return subprocess.run([BIN / "watchdogctl", *map(str, arguments)], capture_output=True, text=True, **options)


class Daemon:
    def __init__(self, launcher, folder, rules=None, env=None, under=(), **settings):
        folder.mkdir(exist_ok=True)
        self.state_dir, self.config = folder / "state", folder / "config.yaml"
        self.rules_file = folder / "rules.yaml"
        self.rules_file.write_text(json.dumps({"rules": rules}) if isinstance(rules, list) else rules or "")
        self._launcher, self._log, self._env = launcher, folder / "daemon.log", env or {}
        self._under = under
        (folder / "load.yaml").write_text(IGNORE_LOAD)
        defaults = {"interval": "200ms", "state_dir": "state", "rule_paths": ["load.yaml", "rules.yaml"], "notify": []}
        # Outside a namespace it would find, and poll, servers that are not the test's.
        self.settings = defaults | {"discover": launcher.is_isolated, "sysfs_root": "sys"}
        self.configure(**settings)
        self.start()

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(json.dumps(self.settings, indent=1, default=str))

    def set_rules(self, *rules):
        self.rules_file.write_text(json.dumps({"rules": rules}))

    def start(self):
        before = to_json(read_snapshot(self.state_dir))
        with self._log.open("a") as log:
            argv = [*self._under, BIN / "llama-watchdog", "--config", self.config]
            self.program = self._launcher.start(argv, stdout=log, stderr=log, env=os.environ | self._env)
        self.wait_for(lambda status: not before or status["daemon"]["pid"] != before["daemon"]["pid"], "the first tick")

    def stop(self):
        return self.program.stop()

    def reload(self):
        def count():
            return self.log.count("Reloaded") + self.log.count("reload failed")

        before = count()
        self.program.signal(signal.SIGHUP)
        wait_for(lambda: count() > before, "the reload")
        self.wait_ticks(2)

    @property
    def log(self):
        return self._log.read_text()

    def ctl(self, *arguments, **options):
        return watchdogctl("--config", self.config, *arguments, **options)

    def status(self):
        """What `status --json` prints, without starting a process for it."""
        assert self.program.popen.poll() is None, f"the daemon exited:\n{self.log}"
        return to_json(read_snapshot(self.state_dir))

    def wait_for(self, condition, what="a status", timeout=45):
        def check():
            return (status := self.status()) and condition(status)

        return wait_for(check, lambda: f"{what}; it is {json.dumps(self.status())}\n{self.log}", timeout)

    def wait_server(self, name=None, **wanted):
        def matches(status):
            servers = (server for server in status["servers"] if name in (None, server["name"]))
            return next((s for s in servers if all(s[key] == value for key, value in wanted.items())), None)

        return self.wait_for(matches, f"a server with {wanted}")

    def wait_finding(self, rule):
        return self.wait_for(lambda status: next((f for f in status["findings"] if f["rule"] == rule), None), rule)

    def wait_no_findings(self):
        self.wait_for(lambda status: not status["findings"], "the findings to go")

    def wait_ticks(self, count):
        """The statuses of the next ticks."""
        statuses = [self.status()]
        for _ in range(count):
            statuses.append(self.wait_for(lambda status: status["time"] != statuses[-1]["time"] and status, "a tick"))
        return statuses[1:]

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.state_dir / "watchdog.db")) as connection:
            return connection.execute(sql).fetchall()

    def requests(self):
        """Stops the daemon, and gives all that it has kept."""
        self.stop()
        return json.loads(self.ctl("history", "--requests", "--json").stdout)

    def everything_written(self):
        files = [self._log, *self.state_dir.iterdir()]
        return (
            b"".join(path.read_bytes() for path in files if path.suffix != ".new") + json.dumps(self.status()).encode()
        )


def always(name, **keys):
    """A rule that holds on any machine."""
    return {"id": name, "when": "host.memory_available > 1MiB", "title": f"Alert {name}.", "fix": "Rest."} | keys


def never(name, **keys):
    return always(name, when="host.memory_available < 1MiB", **keys)
