"""`watchdogctl analyze` for a person: the verdict, what ran, how fast, the findings, and what the log cannot tell."""

from collections import Counter
from typing import Any

from llama_watchdog.advice.verdict import problems
from llama_watchdog.cli.page import Page, verdict
from llama_watchdog.cli.phrases import phrases
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.signals.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.signals.wording import plural

Data = dict[str, Any]

_MOST_STARTS = 8


def print_analysis(report: Data, requests: int) -> None:
    page = Page()
    page.line(_verdict(report, requests))
    for note in report["notes"]:
        page.line(f"Note: {note}.", style="yellow")
    page.heading("What ran")
    starts = report["starts"]
    if len(starts) > _MOST_STARTS:
        page.line(f"The last {_MOST_STARTS} starts are shown; --json has more.", indent=2, style="dim")
    for start in starts[-_MOST_STARTS:]:
        _start(page, start)
    if report["speeds"]:
        page.heading("Speed by context depth (medians)")
        _speeds(page, report["speeds"])
    if report["findings"]:
        page.heading("Findings")
        page.findings(report["findings"])
    page.heading("What this log cannot tell")
    for spot in report["blind_spots"]:
        page.line(f"{spot['problem']} ", (spot["fix"], "bold"), indent=2)
    results = Counter(check["result"] for check in report["checks"])
    failed = len({finding["rule"] for finding in report["findings"] if finding["severity"] != "info"})
    hints = f"{plural(results['fail'] - failed, 'hint')}, " if results["fail"] > failed else ""
    page.blank()
    page.line(
        f"Checks: {failed} failed, {hints}{results['pass']} passed, {results['unknown']} cannot tell.", style="dim"
    )


def _verdict(report: Data, requests: int) -> tuple[str, str]:
    if found := problems(report["findings"]):
        return verdict(found)
    if failure := next((start["failure"] for start in report["starts"] if start["failure"]), None):
        return f"The server failed to start: {failure}", "bold yellow"
    if report["notes"]:
        return "Part of this log could not be read. The rest shows no problem.", "bold yellow"
    if not requests or len(report["blind_spots"]) > 1:
        return "No problem shows in this log, but it leaves much untold.", "bold"
    return "No problem shows in this log.", "bold green"


def _start(page: Page, start: Data) -> None:
    model, config = start["model"], start["config"]
    about = phrases("model", model, "{quantization}", "{size}")
    page.line((model["name"] or "An unnamed model", "bold"), f"  {about}".rstrip(), indent=2)

    counts: Counter[str] = Counter(start["gpus"])
    gpus = " and ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items())
    layers = start["gpu_layers"]
    where = [
        f"{layers} of {model['layers']} layers on the GPU" if layers is not None and model["layers"] else "",
        f"{gpus} ({start['backend']})"
        if gpus and start["backend"]
        else gpus or ("CPU only" * (start["backend"] == "cpu")),
        f"build {start['build']}" if start["build"] else "",
        f"under {runtime.title}" if (runtime := runtime_named(start["launcher"])).is_launcher else "",
    ]
    settings = phrases(
        "config",
        config,
        "context {context}|context {slot_context} a slot",
        "slots {slots}",
        "steps of {ubatch}|steps of {batch}",
        "flash attention {flash_attention}",
        "cache {cache_type_k}/{cache_type_v}",
        "threads {threads}",
    )
    outcome = [
        f"loaded in {format_value(start['load_time'], SECONDS)}" if start["load_time"] is not None else "",
        plural(start["requests"], "request"),
        f"ended with: {start['failure']}" if start["failure"] else "",
    ]
    for line in (", ".join(filter(None, where)), settings, ", ".join(filter(None, outcome))):
        if line:
            page.line(line[0].upper() + line[1:], indent=4)


def speed_row(band: Data) -> tuple[str, ...]:
    """Depth, requests, prefill, decode, and whose they are."""
    low, high = band["depth_from"], band["depth_to"]
    depth = "unknown" if low is None else f"{low:,}" if low == high else f"{low:,} to {high:,}"
    rates = (
        "-" if band[key] is None else format_value(band[key], TOKEN_RATE) for key in ("prefill_rate", "decode_rate")
    )
    return depth, f"{band['requests']:,}", *rates, band["server"]


def _speeds(page: Page, speeds: list[Data]) -> None:
    rows = [(f"  {depth}", *rest) for depth, *rest in map(speed_row, speeds)]
    columns = 5 if len({row["server"] for row in speeds}) > 1 else 4
    page.table(("  Depth", "Requests", "Prefill", "Decode", "Model")[:columns], [row[:columns] for row in rows])
