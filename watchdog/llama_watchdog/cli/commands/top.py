"""`watchdogctl top`."""

import contextlib
import io
import os
import select
import sys
import time
from collections.abc import Iterator

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from llama_watchdog.cli.output import FINE, NO_DAEMON, exit_status, state_reader
from llama_watchdog.cli.views.page import Page
from llama_watchdog.cli.views.top import LABELS, PLOTTED, print_top
from llama_watchdog.model.account import Account
from llama_watchdog.model.marks import Marks
from llama_watchdog.store.curves import Curve, Grid
from llama_watchdog.store.reader import NoDaemonError, StateReader
from llama_watchdog.store.series import curves_of
from llama_watchdog.store.sums import load_account
from llama_watchdog.userfiles.problems import BadInputError

_SPAN = 900.0
_REDRAW_EVERY, _REREAD_EVERY = 1.0, 10.0


@click.command("top")
@click.option("--once", is_flag=True, help="Print one view and exit, as when piped.")
def command(once: bool) -> int:
    """Watch servers, GPUs, the host and alerts live. Press q to quit.

    It reads what the daemon stores, and polls nothing itself.

    Example: watchdogctl top
    """
    reader, console = state_reader(), Console()
    try:
        status = reader.status()
    except NoDaemonError as error:
        click.echo(str(error), err=True)
        return NO_DAEMON
    if once or not console.is_interactive:
        page = Page()
        print_top(page, status.report, *_past(reader, page.width))
        return exit_status(status.report.findings)
    with contextlib.suppress(KeyboardInterrupt), _single_keys():
        _follow(reader, console)
    return FINE


def _past(reader: StateReader, width: int) -> tuple[list[Curve], Account, Marks]:
    now = time.time()
    try:
        with reader.connection() as connection:
            curves = curves_of(connection, PLOTTED, Grid.over(now - _SPAN, now, max(10, width - LABELS)))
            return curves, *load_account(connection, now - _SPAN, now)
    except BadInputError:
        return [], Account(), Marks()


def _follow(reader: StateReader, console: Console) -> None:
    read_at, read_for = 0.0, 0
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            if console.width != read_for or time.monotonic() - read_at > _REREAD_EVERY:
                past, read_at, read_for = _past(reader, console.width), time.monotonic(), console.width
            live.update(_view(reader, past, console), refresh=True)
            if _key(_REDRAW_EVERY) in (b"q", b"Q", b""):
                return


def _view(reader: StateReader, past: tuple[list[Curve], Account, Marks], console: Console) -> Text:
    draft = Console(file=io.StringIO(), force_terminal=True, width=console.width)
    page = Page(draft, console.encoding)
    with draft.capture() as capture:
        try:
            print_top(page, reader.status(patience=0).report, *past)
        except NoDaemonError as error:
            page.line(str(error), style="bold red")
    lines = capture.get().splitlines()
    if len(lines) > console.height:
        lines[console.height - 1 :] = [f"({len(lines) - console.height + 1} more lines need a taller window)"]
    return Text.from_ansi("\n".join(lines), no_wrap=True, overflow="crop")


@contextlib.contextmanager
def _single_keys() -> Iterator[None]:
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _key(patience: float) -> bytes | None:
    """The key pressed within `patience` seconds, or None. Empty bytes mean that the terminal is gone."""
    if sys.platform == "win32":
        import msvcrt

        time.sleep(patience)
        return msvcrt.getch() if msvcrt.kbhit() else None
    keyboards = [sys.stdin] if sys.stdin.isatty() else []
    return os.read(sys.stdin.fileno(), 1) if select.select(keyboards, [], [], patience)[0] else None
