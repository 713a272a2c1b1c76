"""How `trace` hands its requests to a running daemon: a small file for each, with figures and no text."""

import contextlib
import json
import os
import time
from dataclasses import asdict
from pathlib import Path

import psutil

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.evidence import Relayed

_FOLDER = "relayed"
_OLDEST, _TO_READ_A_CALL = 120.0, 0.1  # seconds


class HandOver:
    """A daemon that is another user's cannot be reached, and has to go by what it sees itself."""

    def __init__(self, state_dir: Path | None) -> None:
        """Without a folder, no daemon runs."""
        self._sign = state_dir / _FOLDER / f"{os.getpid()}.trace" if state_dir else None
        with contextlib.suppress(OSError):
            if self._sign:
                self._sign.parent.mkdir(mode=0o700, exist_ok=True)
                self._sign.touch()

    def add(self, relayed: Relayed) -> None:
        """A call that failed may have reached no slot, which makes it no request."""
        if self._sign and relayed.values["request.outcome"] != "failed":
            draft = self._sign.with_name(f"{os.getpid()}-{time.monotonic_ns()}.new")
            with contextlib.suppress(OSError):
                draft.write_text(json.dumps(asdict(relayed)))
                draft.replace(draft.with_suffix(".json"))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._sign:
                self._sign.unlink()


def take_relayed(state_dir: Path, since: float, awaits_one: bool) -> list[Relayed]:
    """Those that ended after `since`, by `time.monotonic`: the daemon before may have stored an earlier one.

    With `awaits_one`, a request has just ended, and a running trace gets the time to read it.
    """
    folder, found = state_dir / _FOLDER, []
    if not folder.exists():
        return []
    if awaits_one and any(map(_is_running, folder.glob("*.trace"))):
        time.sleep(_TO_READ_A_CALL)
    for path in folder.glob("*.json"):
        with contextlib.suppress(OSError, ValueError, TypeError):
            text = path.read_bytes()
            path.unlink()
            relayed, now = Relayed(**json.loads(text)), time.monotonic()
            if max(since, now - _OLDEST) < relayed.end <= now and relayed.values.keys() <= SIGNALS.keys():
                found.append(relayed)
    return found


def _is_running(sign: Path) -> bool:
    """One that was killed has left its sign."""
    with contextlib.suppress(OSError, ValueError):
        if psutil.pid_exists(int(sign.stem)):
            return True
        sign.unlink()
    return False
