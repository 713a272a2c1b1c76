"""`watchdogctl trace` for a person."""

from collections.abc import Iterator

from llama_watchdog.cli.views.page import ANSWER_STYLES, Page
from llama_watchdog.model.phrases import oddities
from llama_watchdog.model.points import CacheLoss
from llama_watchdog.model.wording import plural
from llama_watchdog.trace.report import TraceReport
from llama_watchdog.trace.rows import PART_NAMES, Row, place
from llama_watchdog.trace.run import Trace

_MOST_ROWS = 40
_HEADERS = ("", "Client", "System", "Tools", "History", "Newest", "Wait", "Took")
_KINDS = {
    "time": "a clock",
    "id": "an id",
    "reordered": "reordered",
    "edited": "edited",
    "dropped": "text dropped",
    "other": "text added",
}
_LOSSES: dict[object, str] = {
    CacheLoss.UNUSED: "the server did not use its cache",
    CacheLoss.DISPLACED: "its chat had been pushed out",
    CacheLoss.CONTEXT: "the server dropped old messages",
}
_BY_HAND = (
    "If the client has the server's address in its own settings, run `watchdogctl trace --listen 127.0.0.1:9758`, "
    "and give it that address for the time."
)


def notes_on(trace: Trace, report: TraceReport) -> list[str]:
    unread = sum(each.layout is None for each in trace.requests)
    notes = {
        f"The client ended with status {trace.exit_status}.": trace.exit_status,
        _BY_HAND: trace.client_start and not trace.passed_on,
        f"It passed on {plural(trace.passed_on, 'other call')}.": trace.passed_on and not trace.requests,
        f"These are the last {len(trace.requests):,} of {trace.count:,} requests.": trace.count > len(trace.requests),
        f"The prompt of {plural(unread, 'request')} was relayed, but could not be read.": unread,
        "The server gave no count of tokens. It does if the client asks for `stream_options.include_usage`.": any(
            row.seconds and not row.parts for row in report.rows
        ),
    }
    return [note for note, applies in notes.items() if applies]


def print_trace(report: TraceReport, notes: list[str], shows_words: bool) -> None:
    """`shows_words` is for a terminal alone."""
    page = Page()
    page.paragraph(report.answer.text, style=ANSWER_STYLES[report.answer.speed])
    if rows := report.rows[-_MOST_ROWS:]:
        page.blank()
        page.table(_HEADERS, map(_cells, rows))
        legend = (
            "Each part has about so many tokens, and the seconds of reading it. Client is the time before a request,"
        )
        page.line(f"{legend} and Wait that to its first token.", style="dim")
        if len(rows) < len(report.rows):
            page.line(f"The last {len(rows)} of {len(report.rows):,}; --json has them all.", style="dim")
    remarks = [(row, text) for row in rows if (text := "; ".join(_remarks(row, shows_words)))]
    if remarks:
        page.blank()
    for row, text in remarks:
        page.labelled([(f"{row.request.id}: ", "dim")], text)
    page.findings("Findings, the costliest first", report.findings)
    for note in notes:
        page.paragraph(note, style="dim")


def _cells(row: Row) -> list[str]:
    request, unknown = row.request, (None,) * 4
    parts = map(_part, row.parts or unknown, row.seconds or unknown)
    wait = request.values.get("request.first_token_time")
    times = (None if wait is None else float(wait), request.number("duration"))
    return [str(request.id), _seconds(row.company.client_time), *parts, *map(_seconds, times)]


def _part(tokens: float | None, seconds: float | None) -> str:
    time = _seconds(seconds) if seconds and seconds >= 0.05 else ""
    return ", ".join(filter(None, [f"{tokens:,.0f}" if tokens else "", time])) or "-"


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:,.{0 if seconds >= 10 else 1}f} s"


def _remarks(row: Row, shows_words: bool) -> Iterator[str]:
    request, change = row.request, row.change
    yield from oddities(request)
    if row.company.is_side:
        yield "a side request"
    if row.company.waited_behind:
        ids = ", ".join(map(str, row.company.waited_behind))
        yield f"waited {_seconds(request.number('queue_time'))} behind {ids}"
    if change:
        words = ' ("{}" became "{}")'.format(*change.words) if shows_words else ""
        yield (
            " ".join(filter(None, [f"{PART_NAMES[change.part]}: {_KINDS[change.kind]}", place(request.values)])) + words
        )
    if loss := _LOSSES.get(request.values.get("request.cache_loss")):
        yield loss
    if (again := request.number("repeat_time")) >= 0.05:
        yield f"{'about ' * ('repeat_time' in request.estimated)}{_seconds(again)} of reading again"
