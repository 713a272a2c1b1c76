"""One view of `watchdogctl top`: the alerts first, so that a short window shows them."""

from collections.abc import Sequence

from llama_watchdog.cli.views.account import print_account, total_words
from llama_watchdog.cli.views.page import SEVERITY_STYLES, Page
from llama_watchdog.cli.views.status import describe_expected, former_model, gpu_heading, server_heading
from llama_watchdog.model.account import Account
from llama_watchdog.model.marks import Marks, is_estimate
from llama_watchdog.model.phrases import phrases
from llama_watchdog.model.report import Report, ServerReport, problems
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, known, subject_of
from llama_watchdog.model.wording import moment
from llama_watchdog.pipeline.wording import cost_lines
from llama_watchdog.store.curves import Curve

# Each row has a label, the signal to plot, and a phrase for its present value.
_REQUEST = (
    ("Decode", "request.decode_rate", "{decode_rate}"),
    ("Prefill", "request.prefill_rate", "{prefill_rate}"),
    ("Depth", "request.depth", "{depth}"),
)
_GPU = (
    ("Heat", "gpu.temperature", "{temperature}"),
    ("Clock", "gpu.clock", "{clock}"),
    ("Power", "gpu.power", "{power} of {power_limit}|{power}"),
    ("VRAM", "gpu.vram_used", "{vram_used} of {vram_total}|{vram_used}"),
)
_HOST = (("CPU", "host.cpu_usage", "{cpu_usage}"), ("RAM", "host.memory_available", "{memory_available} free"))

PLOTTED = [signal for _, signal, _ in (*_REQUEST, *_GPU, *_HOST)]
LABELS = 32  # the columns left of a sparkline


def print_top(page: Page, report: Report, curves: Sequence[Curve], account: Account, marks: Marks) -> None:
    page.answer(report)
    for finding in problems(report.findings):
        title = (finding.title, SEVERITY_STYLES[finding.severity])
        seen = f", last seen at {moment(finding.measured)}" if finding.measured else ""
        page.line((moment(finding.since or 0), "dim"), "  ", title, (f"  {finding.rule}{seen}", "dim"), indent=2)
        for line in cost_lines(finding):
            page.line(line, indent=9)
    if account.total:
        page.heading(f"Requests took {total_words(account, marks)} in the last 15 min")
        print_account(page, account, marks)
    for server in report.servers:
        page.paragraph(*server_heading(server))
        last, is_busy = server.last_request, server.values.get("server.state") == "busy"
        now = _while_busy(server) if is_busy else last.values if last else {}
        if last and not is_busy:
            page.line(f"Last request at {moment(last.time)}{former_model(server)}", indent=2, style="dim")
        if expected := describe_expected(server.values):
            page.line(expected.partition(":")[0], indent=2, style="dim")
        _rows(page, subject_of(Side.SERVER, server.name), _REQUEST, now, curves)
    for gpu in report.gpus:
        page.paragraph(*gpu_heading(gpu))
        _rows(page, subject_of(Side.GPU, gpu.id), _GPU, gpu.values, curves)
    page.heading("Host")
    _rows(page, HOST, _HOST, report.host, curves)
    page.paragraph("Plots span 15 min, from zero. `watchdogctl status` has the fixes.", style="dim")


def _while_busy(server: ServerReport) -> Values:
    """Its live figures are newer than its last request's."""
    last = server.last_request.values if server.last_request and not former_model(server) else {}
    shown, estimated = {}, []
    for _, signal, _ in _REQUEST:
        key = signal.removeprefix("request.")
        name, values = (f"server.{key}", server.values) if f"server.{key}" in server.values else (signal, last)
        shown[signal] = values.get(name)
        estimated += [key] * is_estimate(name, values)
    return known(shown | {"request.estimated": " ".join(estimated)})


def _rows(
    page: Page, subject: Subject, rows: Sequence[tuple[str, str, str]], now: Values, curves: Sequence[Curve]
) -> None:
    for label, signal, pattern in rows:
        curve = next((each for each in curves if (each.subject, each.signal) == (subject, signal)), None)
        value = phrases(signal.partition(".")[0], now, pattern)
        if value or curve:
            (sparkline,) = page.plot(curve.means() if curve else [], 1)
            page.verbatim(f"  {label:<8}{value or '-':<{LABELS - 10}}{sparkline}".rstrip())
