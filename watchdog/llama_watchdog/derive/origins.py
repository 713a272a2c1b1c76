"""Gives each request what was true of its server then, even if that has since been replaced or has ended."""

from dataclasses import replace

from llama_watchdog.derive.baseline import variant_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Point, Request
from llama_watchdog.model.subjects import Side, Subject, known, subject_of

_MOST_SETUPS = 32


class Origins:
    def __init__(self) -> None:
        self._frames: dict[tuple[Subject, object], Frame] = {}  # the last that had each server's setup

    def stamped(self, frame: Frame) -> Frame:
        past = [replace(each, point=self._stamped(each.point, frame, each.time)) for each in frame.past]
        for subject in frame.subjects(Side.SERVER):
            if setup := frame.values[subject].get("server.setup"):
                self._frames.pop((subject, setup), None)
                self._frames[subject, setup] = frame
        while len(self._frames) > _MOST_SETUPS:
            del self._frames[next(iter(self._frames))]
        if not (past or frame.points):
            return frame
        return replace(frame, points=[self._stamped(each, frame, frame.time) for each in frame.points], past=past)

    def _stamped(self, point: Point, present: Frame, time: float) -> Point:
        if not isinstance(point, Request):
            return point
        frame = self._frames.get((point.subject, point.setup), present)
        server, time = frame.values.get(point.subject, {}), point.time or time
        model, setup = (str(server[name]) if name in server else None for name in ("model.name", "server.setup"))
        if point.model not in (None, model):
            return replace(point, time=time)
        gpus = (frame.values.get(subject_of(Side.GPU, each), {}) for each in str(server.get("server.gpus", "")).split())
        cards = ", ".join(str(gpu["gpu.label"]) for gpu in gpus if "gpu.label" in gpu)
        labels = known({"request.server_label": server.get("server.label"), "request.gpu_label": cards or None})
        return Request(point.subject, point.values | labels, time, model, variant_of(frame, point.subject), setup=setup)
