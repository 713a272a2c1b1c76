"""The result of analysing a log, as the JSON that `analyze` prints."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from llama_watchdog.advice.alerts import report_finding
from llama_watchdog.analysis.analyzer import Analyzer, Start
from llama_watchdog.engine.rule import Rule
from llama_watchdog.signals.export import export
from llama_watchdog.signals.samples import Point, Side, name_of

_DEPTH_BANDS = (1024, 4096, 16384, 32768, 65536, 131072, float("inf"))
_FEWEST_PROMPT, _FEWEST_GENERATED = 256, 8


def build_report(analyzer: Analyzer) -> dict[str, Any]:
    """All but the requests, which can be too many to hold twice."""
    verdicts, decided = analyzer.conclude()
    failed = {verdict.finding.rule for verdict in verdicts}
    starts = list(analyzer.starts.values())
    has_no_gpu = not analyzer.saw_gpu and all(start.values.get("server.gpu_found") is False for start in starts)

    def result(rule: Rule) -> str:
        if rule.id in failed:
            return "fail"
        if rule.about == Side.GPU and has_no_gpu:
            return "skipped"
        return "pass" if rule.id in decided else "unknown"

    return {
        "findings": [
            report_finding(verdict.finding, verdict.explained_by, None)
            | {"lines": [{"number": line.number, "text": line.quote} for line in verdict.lines()]}
            for verdict in verdicts
        ],
        "checks": [{"rule": rule.id, "result": result(rule)} for rule in analyzer.rules],
        "starts": [_start(start) for start in starts],
        "speeds": list(_speeds(analyzer.requests)),
        "blind_spots": list(_blind_spots(starts, bool(analyzer.requests))),
    }


def export_request(request: Point) -> dict[str, Any]:
    return {"server": name_of(request.subject)} | export("request", request.values)


def _start(start: Start) -> dict[str, Any]:
    groups = {prefix: export(prefix, start.values) for prefix in ("model", "config", "fit")}
    server = export("server", start.values)
    shown = {key: server[key] for key in ("name", "launcher", "build", "backend", "gpu_layers")}
    outcome = {"load_time": start.load_seconds, "failure": start.failure, "requests": start.requests}
    return shown | {"gpus": start.gpus} | groups | outcome


def _speeds(requests: list[Point]) -> Iterator[dict[str, Any]]:
    """Median rates for each server and band of depth, of requests that ran alone and were large enough to measure."""
    groups: dict[tuple[str, float], list[Point]] = {}
    for request in requests:
        depth = request.values.get("request.depth")
        band = -1.0 if depth is None else next(limit for limit in _DEPTH_BANDS if float(depth) <= limit)
        groups.setdefault((request.subject, band), []).append(request)
    for (subject, band), members in sorted(groups.items()):
        depths = [float(request.values["request.depth"]) for request in members if band > 0]
        yield {
            "server": name_of(subject),
            "depth_from": int(min(depths)) if depths else None,
            "depth_to": int(max(depths)) if depths else None,
            "requests": len(members),
            "prefill_rate": _median(members, "request.prefill_rate", "request.prompt_tokens", _FEWEST_PROMPT),
            "decode_rate": _median(members, "request.decode_rate", "request.generated_tokens", _FEWEST_GENERATED),
        }


def _median(requests: list[Point], rate: str, size: str, fewest: int) -> float | None:
    large = [request.values for request in requests if float(request.values.get(size, 0)) >= fewest]
    alone = [values for values in large if values.get("request.alone")]
    rates = [float(values[rate]) for values in alone or large if values.get(rate)]
    return median(rates) if rates else None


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
        is_ollama = any(start.values.get("server.launcher") == "ollama" for start in starts)
        fix = "Older Ollama versions log none; `ollama run --verbose` prints speeds." if is_ollama else ""
        yield _spot("It has no finished request, so no speeds.", fix or "Send a prompt, and let the reply end.")
    yield _spot(
        "No log shows heat, power limits, VRAM spill, swapping or other programs' load.",
        "Run llama-watchdog beside the server.",
    )


def _spot(problem: str, fix: str) -> dict[str, str]:
    return {"problem": problem, "fix": fix}
