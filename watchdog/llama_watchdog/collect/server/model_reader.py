"""Reads a running server's model file, once."""

import contextlib
from pathlib import Path

import psutil

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.collect.worker import Worker
from llama_watchdog.gguf.header import DamagedModelError
from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.points import Event
from llama_watchdog.model.subjects import Subject


class ModelReader:
    """Reads on a thread, since the file may lie on a slow or dead mount."""

    def __init__(self, pid: int, path: str) -> None:
        self._pid, self._path = pid, path
        self._is_reported = False
        self._worker = Worker("a model's header", self._read)
        self._worker.start()

    def add_to(self, observation: Observation, subject: Subject, deadline: float) -> None:
        self._worker.wait(deadline)
        result = self._worker.result(max_age=float("inf"))
        if isinstance(result, ModelShape):
            observation.models[subject] = result
        elif result and not self._is_reported:
            self._is_reported = True
            observation.points.append(Event(subject, {"event.damaged_model": result}))

    def close(self) -> None:
        self._worker.close()

    def _read(self) -> ModelShape | str | None:
        with contextlib.suppress(OSError, psutil.Error):
            process = psutil.Process(self._pid)
            path = _as_seen_by(process, Path(self._path))
            try:
                return read_model(path)
            except DamagedModelError as error:
                return str(error)
        return None


def _as_seen_by(process: psutil.Process, path: Path) -> Path:
    path = path if path.is_absolute() else Path(process.cwd()) / path
    inside = Path(f"/proc/{process.pid}/root{path}")  # the server may run in a container
    with contextlib.suppress(OSError):
        return inside if psutil.LINUX and inside.exists() else path
    return path
