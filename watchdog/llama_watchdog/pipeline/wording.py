"""The words for a report that the terminal, the dashboard and the notifications share."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from llama_watchdog.model.marks import Cost
from llama_watchdog.model.report import Check, DaemonHealth, FindingReport, Report, problems
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import about, moment, plural
from llama_watchdog.runtimes.llama_server.direct import THROUGH_RUN
from llama_watchdog.runtimes.llama_server.flags import MASK
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.runtimes.shell import shell_line, unit_line

SAME_COMMAND = "  (the command above does this too)"


def evidence_lines(finding: FindingReport) -> list[str]:
    """Figures that are no longer being measured say when they were."""
    when = (
        [f"As of {moment(finding.measured)}, when it was last seen:"] if finding.measured and finding.evidence else []
    )
    return [*when, *finding.evidence]


def cost_words(cost: Cost) -> str:
    return cost.mark("time_lost") + format_value(cost.time_lost or 0, SECONDS)


def cost_lines(finding: FindingReport) -> list[str]:
    lost = f"It has cost {cost_words(finding)}." if finding.time_lost else ""
    what = "such requests" if finding.speedup_of == "request" else finding.speedup_of
    gain = f"The fix should make {what} about {about(finding.speedup)} times as fast." if finding.speedup else ""
    return [" ".join(filter(None, (lost, gain)))] if lost or gain else []


def fix_lines(finding: FindingReport, shown: Container[str] = ()) -> list[tuple[str, bool]]:
    """Each line of the fix, and whether it is a command to copy. A command that has been `shown` is not repeated."""
    labels = ["Fix", *("How" if step == finding.where else "Also" for step in finding.fix[1:])]
    lines = [(f"{label}: {step}", False) for label, step in zip(labels, finding.fix, strict=False)]
    if finding.command:
        line = (unit_line if finding.is_for_a_unit else shell_line)(finding.command)
        after = [(f"  {line}", True)]
        if MASK in line:
            after.append((f"  (put your own value in place of {MASK})", False))
        if finding.also_mends:
            after.append((f"  (this also mends {', '.join(finding.also_mends)})", False))
        lines[1:1] = [(SAME_COMMAND, False)] if after[0][0] in shown else after
    return [*lines, (f"More: watchdogctl explain {finding.rule}", False)]


def offer_of_run(launchers: Iterable[object]) -> list[str]:
    """For servers whose figures are unknown for lack of a log, if `run` can start any of them."""
    applies = any(runtime_named(launcher).remedies.no_log == THROUGH_RUN for launcher in launchers)
    return [f"Some figures are unknown without the server's log. {THROUGH_RUN}"] * applies


def no_server_words(daemon: DaemonHealth) -> str:
    if daemon.discovers:
        return "One that starts later is picked up by itself."
    return (
        f"Discovery is off, and none is listed. In {daemon.config_file or 'the configuration'}, write `discover: true` "
        f"or `servers: [{{url: http://127.0.0.1:8080}}]`. Then restart llama-watchdog."
    )


def summary_of(report: Report) -> str:
    """One line, as `systemctl status` shows it."""
    watching = f"Watching {plural(len(report.servers), 'server')} and {plural(len(report.gpus), 'GPU')}"
    alerts = problems(report.findings)
    return f"{watching}; {plural(len(alerts), 'alert')}: {alerts[0].title}" if alerts else f"{watching}; no alerts"


def check_words(check: Check, findings: Sequence[FindingReport]) -> tuple[str, str]:
    """Its result, with `hint` for a failure that is no warning, and a note on it."""
    if finding := next((finding for finding in findings if finding.rule == check.rule), None):
        return "hint" if finding.severity == Severity.INFO else "fail", finding.title
    return check.result, check.needs or ("There is no GPU." if check.result == "skipped" else "")


def count_checks(report: Report) -> str:
    results = Counter(check_words(check, report.findings)[0] for check in report.checks)
    hints = f"{plural(results['hint'], 'hint')}, " if results["hint"] else ""
    return f"Checks: {results['fail']} failed, {hints}{results['pass']} passed, {results['unknown']} cannot tell."
