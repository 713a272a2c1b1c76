"""A recording: gzipped JSON lines, of which the first names the format and each other is one observation."""

import gzip
import itertools
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.evidence import Evidence, Mark
from llama_watchdog.model.observation import BlindSpot, GpuUse, Launch, Observation, ProcessUse
from llama_watchdog.model.points import PastPoint, Point, Request, point_of
from llama_watchdog.model.subjects import HOST, Subject, Values
from llama_watchdog.model.units import BOOLEAN, TEXT
from llama_watchdog.model.wording import printable, shortened

FORMAT = "llama-watchdog recording"
# Raise it when an older release would misread the lines, and keep reading the old ones: tests/recordings/ has samples.
VERSION = 2
MOST_OBSERVATIONS = 10_000
_LONGEST_LINE, _LARGEST = 2**20, 2**64


class _Line(BaseModel):
    """What is saved of an observation."""

    model_config = ConfigDict(allow_inf_nan=False)

    time: float = Field(ge=0, lt=2**33)
    elapsed: float = Field(ge=0, le=86400)
    values: dict[Subject, Values]
    points: list[Point]
    past: list[PastPoint]
    blind_spots: list[BlindSpot]
    launches: dict[Subject, Launch]
    models: dict[Subject, ModelShape]
    gpu_use: dict[Subject, GpuUse]
    process_use: dict[int, ProcessUse]
    last_readings: dict[Subject, tuple[float, Values]]
    bandwidths: dict[str, Annotated[float, Field(ge=1e9, le=1e14)]] = {}
    # Version 1 has its requests among the points instead.
    evidence: list[Evidence] = []
    baselines: list[Request] = []
    clock: float = 0.0
    is_last: bool = False


class BadRecordingError(Exception):
    """Its text is for the user."""


def write_recording(file: BinaryIO, observations: Iterable[Observation]) -> None:
    header = {"format": FORMAT, "version": VERSION, "made_by": version("llama-watchdog")}
    with gzip.GzipFile(filename="", fileobj=file, mode="wb") as packed:  # gzip would keep the file's own name
        for line in (
            header,
            *(_Line.model_construct(**vars(each)).model_dump(warnings=False) for each in observations),
        ):
            packed.write(json.dumps(line, separators=(",", ":"), default=sorted).encode() + b"\n")


def read_recording(file: BinaryIO) -> Iterator[Observation]:
    """Raises BadRecordingError."""
    lines, shapes = _lines(file), dict[str, ModelShape]()
    _check_header(next(lines, (1, b""))[1])
    number = 1
    for number, line in lines:
        try:
            observation = _checked(
                Observation(**vars(_Line.model_validate(json.loads(line, parse_int=_whole, parse_float=_real))))
            )
        except ValidationError as failure:
            error = failure.errors()[0]
            where = printable(shortened(".".join(map(str, error["loc"]))))
            raise BadRecordingError(f"line {number} is damaged: {where}: {error['msg']}") from None
        except (ValueError, RecursionError) as error:
            raise BadRecordingError(f"line {number} is damaged: {printable(shortened(str(error), 120))}") from None
        # The fit is cached for each shape, by its identity.
        observation.models = {name: shapes.setdefault(repr(each), each) for name, each in observation.models.items()}
        yield observation
    if number == 1:
        raise BadRecordingError("the recording is empty")


def is_recording(path: Path) -> bool:
    with suppress(BadRecordingError), path.open("rb") as file:
        _check_header(next(_lines(file), (1, b""))[1])
        return True
    return False


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    try:
        with gzip.open(file) as packed:
            for number in itertools.count(1):
                if not (line := packed.readline(_LONGEST_LINE)):
                    return
                if number > 1 and (len(line) == _LONGEST_LINE or number > MOST_OBSERVATIONS + 1):
                    raise BadRecordingError(
                        f"a recording has at most {MOST_OBSERVATIONS:,} observations, of 1 MiB each"
                    )
                yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error):
        cause = "this is no recording, or it is damaged or cut short"
        raise BadRecordingError(f"{cause}; `watchdogctl record` makes one, and `analyze` reads a log") from None


def _check_header(line: bytes) -> None:
    try:
        header = json.loads(line)
        is_ours, its_version = header["format"] == FORMAT, header["version"]
    except (ValueError, LookupError, TypeError, RecursionError):
        is_ours = False
    if not is_ours:
        raise BadRecordingError("this is no recording; `watchdogctl record` makes one, and `analyze` reads a log")
    if type(its_version) is not int or not 0 < its_version < 10**6:
        raise BadRecordingError("line 1 is damaged: its version is no version number")
    if its_version > VERSION:
        raise BadRecordingError(f"it was made by a newer llama-watchdog (format {its_version}); upgrade to read it")


def _whole(text: str) -> int:
    _real(text)
    return int(text)


def _real(text: str) -> float:
    if not abs(number := float(text)) <= _LARGEST:
        raise ValueError(f"no machine has a figure of {shortened(text, 20)}")
    return number


def _check_model(shape: ModelShape) -> None:
    if not shape.blocks or (shape.memories is not None and len(shape.memories) != len(shape.blocks)):
        raise ValueError("a model has no layers, or not as many caches as layers")
    figures = itertools.chain(vars(shape).values(), *shape.blocks, *shape.memories or ())
    if any(isinstance(each, int) and each < 0 for each in figures):
        raise ValueError("a model has a size below 0")


def _checked(observation: Observation) -> Observation:
    """A file may come from anybody, and the rules trust that each signal has the type of its unit."""
    for subject in observation.values.keys() | observation.gpu_use.keys():
        if subject not in observation.values or not (subject == HOST or subject.startswith(("gpu:", "server:"))):
            raise ValueError(f"there is no subject '{subject}'")
    for shape in observation.models.values():
        _check_model(shape)
    for launch in observation.launches.values():
        os.fsencode("".join(launch.argv))  # raises for what no command line can hold
    observation.values = {subject: _signals(values) for subject, values in observation.values.items()}
    observation.last_readings = {gpu: (at, _signals(last)) for gpu, (at, last) in observation.last_readings.items()}
    observation.points = [point for point in map(_point, observation.points) if point.values]
    observation.past = [PastPoint(past.time, _point(past.point), past.is_new) for past in observation.past]
    observation.baselines = [replace(each, values=_signals(each.values)) for each in observation.baselines]
    for evidence in observation.evidence:
        _check_evidence(evidence)
    return observation


def _check_evidence(evidence: Evidence) -> None:
    if not evidence.subject.startswith("server:"):
        raise ValueError(f"there is no server '{evidence.subject}'")
    evidence.records = [replace(each, values=_signals(each.values)) for each in evidence.records]
    for exchange in evidence.exchanges:
        marks = (Mark(0, 0, 0), *exchange.marks)
        if any(after.segments < mark.segments or after.size < mark.size for mark, after in itertools.pairwise(marks)):
            raise ValueError("a reply shrinks")


def _point(point: Point) -> Point:
    return point_of(point.subject, _signals(point.values))


def _signals(values: Values) -> Values:
    """Without the signals that only a later release knows."""
    for name in values.keys() & SIGNALS.keys():
        value, wanted = values[name], {TEXT: str, BOOLEAN: bool}.get(SIGNALS[name].unit, float)
        if type(value) is not wanted:
            raise ValueError(f"{name} is not {SIGNALS[name].unit.noun}")
    return {name: value for name, value in values.items() if name in SIGNALS}
