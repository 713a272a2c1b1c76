"""The result of analysing a log, as the JSON that `analyze` prints."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

from llama_watchdog.advice.alerts import report_finding
from llama_watchdog.analysis.analyzer import Analyzer, Start
from llama_watchdog.engine.rule import Rule
from llama_watchdog.llama.flags import FLASH_ATTENTION_TAKES_VALUE
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.signals.export import export
from llama_watchdog.signals.samples import TOKENS_OF, Launch, Request, Side, Subject, Values, name_of

_DEPTH_BANDS = (1024, 4096, 16384, 32768, 65536, 131072)


def build_report(analyzer: Analyzer) -> dict[str, Any]:
    """All but the requests, which can be too many to hold twice."""
    verdicts, decided = analyzer.conclude()
    failed = {verdict.finding.rule for verdict in verdicts}
    starts = list(analyzer.starts.values())
    has_no_gpu = not analyzer.saw_gpu and all(start.values.get("server.gpu_found") is False for start in starts)
    launches = {start.subject: _launch(start.values) for start in starts}

    def result(rule: Rule) -> str:
        if rule.id in failed:
            return "fail"
        if rule.about == Side.GPU and has_no_gpu:
            return "skipped"
        return "pass" if rule.id in decided else "unknown"

    return {
        "findings": [
            report_finding(verdict.finding, verdict.explained_by, launches.get(verdict.finding.server or ""))
            | {"lines": [{"number": line.number, "text": line.quote} for line in verdict.lines()]}
            for verdict in verdicts
        ],
        "checks": [{"rule": rule.id, "result": result(rule)} for rule in analyzer.rules],
        "starts": [_start(start) for start in starts],
        "speeds": list(speeds_by_depth(analyzer.requests)),
        "blind_spots": list(_blind_spots(starts, bool(analyzer.requests))),
    }


def _launch(values: Values) -> Launch:
    """A log has no command line to change, but tells whose terms to use. Launchers start recent builds."""
    features = frozenset([FLASH_ATTENTION_TAKES_VALUE])
    return Launch((), features, str(values["server.launcher"]), slots=int(values.get("config.slots", 1)))


def export_request(subject: Subject, values: Values) -> dict[str, Any]:
    return {"server": name_of(subject)} | export("request", values)


def _start(start: Start) -> dict[str, Any]:
    groups = {prefix: export(prefix, start.values) for prefix in ("model", "config", "fit")}
    server = export("server", start.values)
    shown = {key: server[key] for key in ("name", "launcher", "build", "backend", "gpu_layers")}
    outcome = {"load_time": start.load_seconds, "failure": start.failure, "requests": start.requests}
    return shown | {"gpus": start.gpus} | groups | outcome


class _Band:
    """The requests of one server within one band of depth."""

    def __init__(self) -> None:
        self.count = 0
        self.depths = array("d")
        self._rates: dict[tuple[str, bool], array[float]] = defaultdict(lambda: array("d"))

    def add(self, request: Values) -> None:
        self.count += 1
        self.depths.extend([float(request["request.depth"])] if "request.depth" in request else [])
        for phase in TOKENS_OF:
            if rate := Request("", request).rate(phase):
                self._rates[phase, bool(request.get("request.alone"))].append(rate)

    def median(self, phase: str) -> float | None:
        """Of those that ran alone, if any did."""
        rates = self._rates[phase, True] or self._rates[phase, False]
        return median(rates) if rates else None


def speeds_by_depth(requests: Iterable[tuple[Subject, Values]]) -> Iterator[dict[str, Any]]:
    bands: dict[tuple[Subject, int], _Band] = defaultdict(_Band)
    for subject, request in requests:
        depth = request.get("request.depth")
        bands[subject, -1 if depth is None else bisect_left(_DEPTH_BANDS, float(depth))].add(request)
    for (subject, _), band in sorted(bands.items(), key=lambda item: item[0]):
        yield {
            "server": name_of(subject),
            "depth_from": int(min(band.depths)) if band.depths else None,
            "depth_to": int(max(band.depths)) if band.depths else None,
            "requests": band.count,
            "prefill_rate": band.median("prefill"),
            "decode_rate": band.median("decode"),
        }


def _blind_spots(starts: list[Start], has_requests: bool) -> Iterator[dict[str, str]]:
    def lacks(signal: str) -> bool:
        return any(signal not in start.values and not start.failure for start in starts)

    if lacks("model.name"):
        yield _spot(
            "The start of the log is missing, with the model and its settings.", "Keep the log from its first line."
        )
    if lacks("server.gpu_layers"):
        fix = "Start llama-server with -lv 4; newer builds print this only then."
        yield _spot("It does not show how many layers are on the GPU, nor the buffer sizes.", fix)
    if not has_requests:
        runtimes = [runtime_named(start.values.get("server.launcher")) for start in starts]
        runtime = next((each for each in runtimes if each.is_launcher), runtime_named(None))
        yield _spot("It has no finished request, so no speeds.", runtime.remedies.no_requests_in_saved_log)
    yield _spot(
        "No log shows heat, power limits, VRAM spill, swapping or other programs' load.",
        "Run llama-watchdog beside the server.",
    )


def _spot(problem: str, fix: str) -> dict[str, str]:
    return {"problem": problem, "fix": fix}
