"""`watchdogctl analyze` for a person: the verdict, what ran, how fast, the findings, and what the log cannot tell."""

from collections import Counter

from llama_watchdog.cli.views.account import print_account, total_words
from llama_watchdog.cli.views.page import Page
from llama_watchdog.cli.views.status import describe_expected, layers_on_gpu
from llama_watchdog.model.marks import COUNT
from llama_watchdog.model.phrases import joined, phrases
from llama_watchdog.model.report import problems
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import plural
from llama_watchdog.pipeline.analysis import Analysis
from llama_watchdog.pipeline.feeds.log import Start
from llama_watchdog.pipeline.requests import SpeedBand
from llama_watchdog.pipeline.wording import count_checks
from llama_watchdog.runtimes.registry import runtime_named

_MOST_STARTS = 8
_SETTINGS = (
    "context {context}|context {slot_context} a slot",
    "slots {slots}",
    "steps of {ubatch}|steps of {batch}",
    "flash attention {flash_attention}",
    "cache {cache_type_k}/{cache_type_v}",
    "threads {threads}",
)


def print_analysis(analysis: Analysis) -> None:
    page = Page()
    failure = next((start.failure for start in analysis.starts if start.failure), None)
    if failure and not problems(analysis.report.findings):
        page.line(f"The server failed to start: {failure}", style="bold yellow")
    elif analysis.notes and not problems(analysis.report.findings):
        page.line("Part of this log could not be read.", style="bold yellow")
    page.answer(analysis.report)
    for note in analysis.notes:
        page.line(f"Note: {note}.", style="yellow")
    page.heading("What ran")
    if len(analysis.starts) > _MOST_STARTS:
        page.line(f"The last {_MOST_STARTS} starts are shown; --json has more.", indent=2, style="dim")
    for start in analysis.starts[-_MOST_STARTS:]:
        _start(page, start)
    print_speeds(page, analysis.speeds)
    if analysis.account.total:
        page.heading(f"Requests took {total_words(analysis.account, analysis.marks)}")
        print_account(page, analysis.account, analysis.marks)
    page.findings("Findings", analysis.report.findings)
    page.heading("What this log cannot tell")
    for untold in analysis.untold:
        page.line(f"{untold.problem} ", (untold.fix, "bold"), indent=2)
    page.paragraph(count_checks(analysis.report), style="dim")


def _start(page: Page, start: Start) -> None:
    values = start.values
    about = phrases("model", values, "{quantization}", "{size}")
    page.line((str(values.get("model.name", "An unnamed model")), "bold"), f"  {about}".rstrip(), indent=2)
    runtime = runtime_named(values["server.launcher"])
    where = [
        layers_on_gpu(values) and f"{layers_on_gpu(values)} layers on the GPU",
        _devices(start),
        phrases("server", values, "build {build}"),
        f"under {runtime.title}" if runtime.is_launcher else "",
    ]
    outcome = [
        "" if start.load_time is None else f"loaded in {format_value(start.load_time, SECONDS)}",
        plural(start.requests, "request"),
        f"ended with: {start.failure}" if start.failure else "",
    ]
    for line in filter(
        None, map(joined, (where, [phrases("config", values, *_SETTINGS)], [describe_expected(values)], outcome))
    ):
        page.line(line, indent=4)


def _devices(start: Start) -> str:
    gpus = " and ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(start.gpus).items())
    backend = start.values.get("server.backend")
    return f"{gpus} ({backend})" if gpus and backend else gpus or ("CPU only" if backend == "cpu" else "")


def speed_row(band: SpeedBand) -> tuple[str, ...]:
    """Depth, number of requests, prefill speed, decode speed, and model."""
    low, high = band.depth_from, band.depth_to
    depth = "unknown" if low is None else f"{low:,}" if low == high else f"{low:,} to {high:,}"
    speeds = {"prefill_rate": band.prefill_rate, "decode_rate": band.decode_rate}
    rates = (band.mark(key, "~") + format_value(rate, TOKEN_RATE) if rate else "-" for key, rate in speeds.items())
    model = f"{band.server} ({band.variant})" if band.variant else band.server
    return band.mark("depth", "~") + depth, f"{band.mark(COUNT)}{band.requests:,}", *rates, model


def print_speeds(page: Page, speeds: list[SpeedBand]) -> None:
    if speeds:
        page.heading("Speed by context depth (medians)")
        rows = [(f"  {depth}", *rest) for depth, *rest in map(speed_row, speeds)]
        columns = 5 if len({(band.server, band.variant) for band in speeds}) > 1 else 4
        page.table(("  Depth", "Requests", "Prefill", "Decode", "Model")[:columns], [row[:columns] for row in rows])
