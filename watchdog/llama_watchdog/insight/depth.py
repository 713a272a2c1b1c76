"""How speed varies with context depth, for one model and its settings."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median

from llama_watchdog.signals.samples import Values

# Anything smaller says more about fixed costs than about speed.
_FEWEST_GENERATED = 16
_FEWEST_PROMPT = 2048

_KEPT_PER_BAND = 5
_RECENT = 12  # samples, after which a deep chat counts as over


def speeds_of(request: Values) -> Iterator[tuple[str, float, float, float]]:
    """The phase, middle depth, rate and tokens of each part of a request that says something about speed."""
    depth, prompt, generated = (
        float(request.get(f"request.{name}", 0)) for name in ("depth", "prompt_tokens", "generated_tokens")
    )
    parts = (("decode", depth, generated, _FEWEST_GENERATED), ("prefill", depth - generated, prompt, _FEWEST_PROMPT))
    for phase, end, tokens, fewest in parts if depth and request.get("request.alone") is True else ():
        if tokens >= fewest and (rate := float(request.get(f"request.{phase}_rate", 0))) > 0:
            yield phase, end - tokens / 2, rate, tokens


class Curve:
    """The latest speeds in each band of depth, where a band is 1.4 times as deep as the one before."""

    def __init__(self) -> None:
        self._bands: dict[int, deque[tuple[float, float]]] = {}
        self._recent: deque[int] = deque(maxlen=_RECENT)

    def add(self, depth: float, rate: float) -> None:
        band = int(2 * math.log2(max(depth, 512)))
        self._bands.setdefault(band, deque(maxlen=_KEPT_PER_BAND)).append((depth, rate))
        self._recent.append(band)

    def ends(self) -> Iterator[tuple[str, float, float]]:
        """The depth and speed of the shallowest work ever, and of the deepest work lately."""
        for end, band in (("fresh", min(self._bands)), ("deep", max(self._recent))):
            depths, rates = zip(*self._bands[band], strict=True)
            yield end, median(depths), median(rates)


class DepthCurves:
    def __init__(self) -> None:
        self.values: Values = {}
        self._curves = {"decode": Curve(), "prefill": Curve()}
        self._last_live: tuple[object, ...] = ()

    def add_request(self, request: Values) -> None:
        for phase, depth, rate, _ in speeds_of(request):
            self._add(phase, depth, rate)

    def add_live(self, server: Values) -> None:
        """The speed of a request that runs alone, where the server shows its depth."""
        phase, depth = server.get("server.phase"), server.get("server.depth")
        live = (phase, depth)
        if phase and depth and server.get("server.slots_busy") == 1 and live != self._last_live:
            self._last_live = live
            self._add(str(phase), float(depth), server.get(f"server.{phase}_rate"))

    def _add(self, phase: str, depth: float, rate: object) -> None:
        if isinstance(rate, float | int) and rate > 0:
            self._curves[phase].add(depth, rate)
            for end, typical_depth, typical_rate in self._curves[phase].ends():
                self.values[f"server.{end}_{phase}_depth"] = typical_depth
                self.values[f"server.{end}_{phase}_rate"] = typical_rate
