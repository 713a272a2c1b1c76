"""A helper process that answers each question with a line of JSON, and is dropped if it takes too long."""

import contextlib
import json
import queue
import subprocess
import sys
import threading
from typing import IO, Any


class ChildError(Exception):
    pass


class Child:
    def __init__(self, module: str, environment: dict[str, str] | None = None) -> None:
        # -P keeps the working folder off the import path. Its own session spares it the terminal's Ctrl-C.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._read, args=(self._process.stdout,), name=module, daemon=True).start()

    def ask(self, question: Any, timeout: float) -> Any:
        assert self._process.stdin
        # A child that has failed may have answered and left already.
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(question).encode() + b"\n")
        try:
            return json.loads(self._lines.get(timeout=timeout))
        except queue.Empty:
            raise ChildError(f"gave no answer in {timeout:g} s") from None
        except ValueError:
            raise ChildError("crashed") from None

    def close(self) -> None:
        """Never waits: a process that is stuck in a driver cannot die until the driver lets it."""
        assert self._process.stdin
        self._process.kill()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def _read(self, output: IO[bytes]) -> None:
        with open(output.fileno(), "rb", closefd=False) as buffered:
            for line in buffered:
                if line.startswith(b"{"):  # libraries print notices of their own
                    self._lines.put(line)
        output.close()
        self._lines.put(b"")
        self._process.wait()
