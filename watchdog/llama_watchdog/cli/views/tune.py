"""`watchdogctl tune` for a person."""

from collections.abc import Iterator
from statistics import median

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.tuning import Rates, Trial, Tuning
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import about, plural
from llama_watchdog.runtimes.llama_server.flags import MASK
from llama_watchdog.runtimes.shell import shell_line, unit_line


def print_tuning(tuning: Tuning) -> None:
    page, work = Page(), tuning.workload
    took = format_value(round(tuning.elapsed), SECONDS)
    page.line(f"Tuned {tuning.model} in {plural(len(tuning.trials), 'trial')} and {took}.", style="bold")
    page.line(f"For {work.name}: a request reads {work.prompt:,.0f} tokens and writes {work.reply:,.0f}.")
    page.blank()
    page.table(("  Prefill", "Decode", "Request", "Runs", "Settings"), _rows(tuning))
    for note in ("Speeds are in tok/s. Request is the time that one would take.", *tuning.notes):
        page.line(note, indent=2, style="dim")
    page.blank()
    if tuning.stopped:
        page.line(tuning.stopped, style="yellow")
    page.line(_verdict(tuning), style="bold green" if tuning.verdict == "faster" else "bold")
    if tuning.settings:
        _print_command(page, tuning, tuning.command, tuning.where)
    if offer := tuning.offer:
        page.paragraph(
            f"A smaller cache costs some quality. In one run it was {about(offer.speedup)} times as fast again:"
        )
        _print_command(page, tuning, offer.command, offer.where)


def _rows(tuning: Tuning) -> Iterator[tuple[str, ...]]:
    by_flags: dict[str, list[Trial]] = {}
    for trial in tuning.trials:
        by_flags.setdefault(trial.flags, []).append(trial)
    for flags, trials in by_flags.items():
        name, counted = flags or "yours", [each.rates for each in trials if each.rates and not each.error]
        if not counted:
            yield "  -", "-", "-", "0", f"{name}: {trials[-1].error}"
            continue
        rates = Rates(*map(median, zip(*counted, strict=True)))
        prefill, decode = (f"{rate:,.{rate < 100:d}f}" for rate in rates)
        yield f"  {prefill}", decode, format_value(tuning.workload.seconds(rates), SECONDS), str(len(counted)), name


def _verdict(tuning: Tuning) -> str:
    if tuning.verdict == "same":
        return "Your settings are as good as any" + (" that were tried." if tuning.stopped else ".")
    if not tuning.settings:
        return _no_verdict(tuning)
    if tuning.before is None:
        return f"Your settings do not start. They do with {tuning.flags}."
    speeds = ", ".join(
        f"{phase} went from {format_value(old, TOKEN_RATE)} to {format_value(new, TOKEN_RATE)}"
        for phase, old, new in zip(("prefill", "decode"), tuning.before, tuning.after, strict=True)
    )
    if tuning.speedup is None:
        return f"The best so far is {tuning.flags}, not yet told from noise: {speeds}."
    return f"With {tuning.flags} that work runs {tuning.speedup:.2f} times as fast, beyond the noise: {speeds}."


def _no_verdict(tuning: Tuning) -> str:
    if void := sum(trial.is_void for trial in tuning.trials):
        spoiled = f"heat or other work spoiled {plural(void, 'trial')}"
        return f"It is not known whether other settings are faster: {spoiled}. Tune again on a quiet machine."
    return "It is not known whether other settings are faster: none was tried. Tune again, with a larger --budget."


def _print_command(page: Page, tuning: Tuning, command: list[str] | None, where: str | None) -> None:
    if command:
        page.verbatim(line := (unit_line if tuning.is_for_a_unit else shell_line)(command), indent=2, style="bold")
        if MASK in line:
            page.line(f"(put your own value in place of {MASK})", indent=2)
    if where:
        page.line(where, indent=2)
