"""The owner's command, run with other settings, on a port and under a key of our own."""

import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import httpx

from llama_watchdog.config.settings import Server
from llama_watchdog.model.tuning import Changes, Command
from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.additions import additions
from llama_watchdog.runtimes.llama_server.command import flag_words, with_settings
from llama_watchdog.runtimes.llama_server.invocation import Invocation, UnclearCommandError, understand
from llama_watchdog.runtimes.llama_server.program import devices_in, features_in
from llama_watchdog.tune.trial_command import for_a_trial, unknown_settings, unsafe_ini_setting

TRIAL_NAME = "the trial"

_COMPLAINT = re.compile(r"error|failed|out of memory|requires", re.IGNORECASE)
_LONGEST_ANSWER, _POLL = 60.0, 0.05


class TuneError(Exception):
    """Tuning cannot begin, or cannot go on. Its text is for the user."""


class TrialError(Exception):
    """One trial gave no result. Its text is for the user."""


class Program:
    def __init__(self, command: Command) -> None:
        owners, self.folder = _understood(command), command.folder
        self._trial, self.unknown = for_a_trial(owners), unknown_settings(owners, os.environ)
        position = len(command.launch.argv) - len(owners.arguments) - 1
        self.before, argv = command.launch.argv[:position], command.launch.argv[position:]
        self.devices = devices_in(self._ask("--list-devices"))
        features = features_in(self._ask("--help")) | (command.launch.features or frozenset())
        self.launch = replace(command.launch, argv=argv, features=features)
        self.options = flags.read_options(argv, owners.environment)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        key = secrets.token_hex(16)  # as a variable, since any user can read a command line
        self.server = Server.model_validate(
            {"name": TRIAL_NAME, "url": f"http://127.0.0.1:{self._port}", "api_key": key, "poll_slots": True}
        )
        ours = additions(self._trial).variables | {"LLAMA_API_KEY": key, flags.TUNE_VARIABLE: str(os.getpid())}
        self._environment = self._trial.environment | ours

    def flags_of(self, changes: Changes) -> str:
        words = (flag_words(self.launch, {key: value}) for key, value in changes.items())
        return " ".join(
            " ".join(each) or f"no {flags.FLAGS[key].names[0]}" for key, each in zip(changes, words, strict=True)
        )

    @contextmanager
    def running(self, changes: Changes, deadline: float) -> Iterator[None]:
        """Raises TrialError if it does not start, and TimeoutError."""
        overruled = {flags.FLAGS[key].variable for key in changes}
        environment = {name: value for name, value in self._environment.items() if name not in overruled}
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("keeper.py"))]
        # The log has no name, so nothing is left of it however tune ends.
        # Leaving closes the keeper's input. Its own session spares it the terminal's Ctrl-C.
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(
                [*keeper, *self._argv(changes)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            ) as process,
        ):
            self._wait_until_ready(process, log, deadline)
            yield

    def _argv(self, changes: Changes) -> list[str]:
        *before, last = *self._trial.wrappers, *self._trial.server
        launch = replace(self.launch, argv=(last, *self._trial.arguments))
        return [*before, *with_settings(launch, changes | {"host": "127.0.0.1", "port": str(self._port)})]

    def _wait_until_ready(self, process: subprocess.Popen[bytes], log: IO[bytes], deadline: float) -> None:
        with httpx.Client(trust_env=False, verify=False, timeout=1) as client:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.server.url}/health").is_success:
                        return
                if time.monotonic() >= deadline:
                    raise TimeoutError
                time.sleep(_POLL)
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines()
        reason = next(filter(_COMPLAINT.search, lines), lines[-1] if lines else "it printed nothing")
        raise TrialError(f"it did not start: {printable(shortened(reason.strip(), 160))}")

    def _ask(self, flag: str) -> str:
        argv = [*self._trial.wrappers, *self._trial.server, flag]
        try:
            done = subprocess.run(
                argv,
                env=self._trial.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_ANSWER,
            )
        except OSError as error:
            raise TuneError(f"{error.filename or argv[0]} cannot be used: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise TuneError(f"{argv[0]} does not answer {flag}.") from None
        return done.stdout.decode(errors="replace")


def _understood(command: Command) -> Invocation:
    need = "tune needs a llama-server that it can start itself"
    if command.launch.home and command.launch.home.kind == "container":
        raise TuneError(f"{need}. Give its command after --.")
    try:
        owners = understand(command.launch.argv, os.environ | command.variables, command.folder)
    except UnclearCommandError as error:
        raise TuneError(f"{need}, but {error}. Give the server's own command after --.") from None
    if found := unsafe_ini_setting(owners.environment):
        raise TuneError("{} sets {}, which each trial would take over. Comment it out while you tune.".format(*found))
    return owners
