"""`watchdogctl history` for a person."""

from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.labels import short_model_name
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.phrases import oddities
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import HOST, Subject, name_of
from llama_watchdog.model.units import BOOLEAN, SHARE, format_value
from llama_watchdog.model.wording import moment
from llama_watchdog.store.curves import Curve, Grid
from llama_watchdog.store.series import Series

AXIS = 15  # the columns left of a plot
_HEIGHT = 4
MOST_ROWS = 40
_COLUMNS = {
    "Read": "prompt_tokens",
    "Reused": "cached_tokens",
    "Wrote": "generated_tokens",
    "Depth": "depth",
    "Prefill": "prefill_rate",
    "Decode": "decode_rate",
    "Wait": "first_token_time",
    "Took": "duration",
}
_DISPENSABLE = ("Reused", "Depth", "Prefill")
_LAG = "The daemon saves its history every 20 s."


def print_history(
    page: Page,
    grid: Grid,
    curves: Sequence[Curve],
    lists: Sequence[Series],
    asked: Sequence[str],
    labels: Mapping[Subject, str],
    estimates: Container[tuple[Subject, str]],
) -> None:
    def heading(signal: str, subject: Subject) -> None:
        page.heading(signal if subject == HOST else f"{signal} of {labels.get(subject, name_of(subject))}")

    page.line(f"From {moment(grid.start)} to now", style="bold")
    for curve in curves:
        heading(curve.signal, curve.subject)
        _curve(page, curve, grid, (curve.subject, curve.signal) in estimates)
    for series in lists:
        heading(series.signal, series.subject)
        last = deque(enumerate(series.points, 1), maxlen=MOST_ROWS)
        _note_left_out(page, last[-1][0])
        for _, (time, value) in last:
            text = "unknown" if value is None else format_value(value, SIGNALS[series.signal].unit)
            page.line((moment(time), "dim"), f"  {text}", indent=2)
    shown = {each.signal for each in curves} | {each.signal for each in lists}
    missing = [signal for signal in asked if signal not in shown]
    if missing or not shown:
        page.paragraph(f"Nothing is stored{' of ' if missing else ''}{', '.join(missing)} for that time. {_LAG}")


def _curve(page: Page, curve: Curve, grid: Grid, is_estimate: bool) -> None:
    unit, means = SIGNALS[curve.signal].unit, curve.means()

    def shown(value: float, about: str = ABOUT) -> str:
        return about * is_estimate + format_value(value, SHARE if unit == BOOLEAN else unit)

    lows, highs, known = ([each for each in row if each is not None] for row in (curve.lows(), curve.highs(), means))
    low, high, top = min(lows), max(highs), max(known)
    page.line(f"Lowest {shown(low)}, mean {shown(curve.mean())}, highest {shown(high)}", style="dim")
    labels = [shown(top, "~"), *[""] * (_HEIGHT - 2), "0"]
    for label, row in zip(labels, page.plot(means, _HEIGHT), strict=True):
        page.verbatim(f"{label[: AXIS - 2]:>{AXIS - 2}} |{row}".rstrip())
    start = moment(grid.start)
    page.verbatim(f"{start}{'now':>{max(4, grid.count - len(start))}}", indent=AXIS, style="dim")


def print_requests(
    shown: Sequence[Request], count: int, since: float, cause_of: Callable[[Request], str | None]
) -> None:
    page = Page()
    if not shown:
        page.line(f"No request is stored since {moment(since)}. {_LAG}")
        return
    _note_left_out(page, count)
    columns = {title: key for title, key in _COLUMNS.items() if not (page.is_narrow and title in _DISPENSABLE)}
    rows = [_row(each, list(columns.values()), cause_of(each)) for each in shown]
    page.table(("Id", "Time", *columns, "Model, client, cause"), rows)
    about = " ~ means about." if any(each.estimated for each in shown) else ""
    page.line(f"Prefill and decode are in tok/s, wait and took in seconds, and the rest in tokens.{about}", style="dim")
    if gaps := [str(each.id) for each in shown if each.number("after_gap")]:
        page.line(f"Requests may have gone unseen before {', '.join(gaps)}.", style="dim")
    page.line("`watchdogctl why ID` shows where one's time went.", style="dim")


def _row(request: Request, keys: list[str], cause: str | None) -> list[str]:
    model = short_model_name(request.model) if request.model else name_of(request.subject)
    figures = [_figure(request, key) for key in keys]
    what = ", ".join(
        [model, *oddities(request), *map(str, filter(None, [request.values.get("request.client"), cause]))]
    )
    ended = "~" * ("time" in request.estimated) + moment(request.time, with_seconds=True)
    return [str(request.id), ended, *figures, what]


def _figure(request: Request, key: str) -> str:
    if f"request.{key}" not in request.values:
        return "-"
    value = request.number(key)
    return f"{'~' * (key in request.estimated)}{value:,.{0 if value >= 100 or value % 1 == 0 else 1}f}"


def _note_left_out(page: Page, count: int) -> None:
    if count > MOST_ROWS:
        page.line(f"The last {MOST_ROWS} of {count:,}; --csv and --json have them all.", style="dim")
