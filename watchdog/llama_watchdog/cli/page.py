"""Terminal output. Everything is printed as plain text, never as markup, since names come from outside."""

import time
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llama_watchdog.advice.report import FindingReport, fix_lines
from llama_watchdog.signals.wording import plural, printable

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "red"}

_SEEN_NOW = {
    "clearing": "it looks better now",
    "paused": "not being tested right now",
    "unknown": "cannot be checked right now",
}


class Page:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)

    def blank(self) -> None:
        self._console.print()

    def heading(self, text: str) -> None:
        self.blank()
        self.line(text, style="bold")

    def line(self, *parts: str | tuple[str, str], indent: int = 0, style: str = "") -> None:
        """Wraps on a terminal. Piped, a line stays whole for grep."""
        styled = [(part, style) if isinstance(part, str) else part for part in parts]
        text = Text.assemble(*((printable(words), look) for words, look in styled))
        rows = text.wrap(self._console, max(20, self._console.width - indent)) if self._console.is_terminal else [text]
        for row in rows:
            self._console.print(Text(" " * indent) + row, soft_wrap=True)

    def verbatim(self, text: str, indent: int = 0, style: str = "") -> None:
        """Never wrapped, so that it can be copied."""
        self._console.print(Text(" " * indent + printable(text), style), soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(header, no_wrap=header != headers[-1], overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell), SEVERITY_STYLES.get(cell, "")) for cell in row))
        self._console.print(table)

    def findings(self, findings: Sequence[FindingReport]) -> None:
        """Causes in full, each with its symptoms under it."""
        for finding in findings:
            if not _is_symptom(finding, findings):
                self.finding(finding, _symptoms(finding, findings))

    def finding(self, finding: FindingReport, symptoms: Sequence[FindingReport]) -> None:
        notes = [finding["severity"], *([f"since {_moment(finding['since'])}"] if "since" in finding else [])]
        if note := _SEEN_NOW.get(finding.get("seen_now", "")):
            notes.append(note)
        style = SEVERITY_STYLES[finding["severity"]]
        self.blank()
        self.line((finding["title"], f"bold {style}"), (f"  ({', '.join(notes)})", style), indent=2)
        for line in [*finding["evidence"], *(f"It also explains: {symptom['title']}" for symptom in symptoms)]:
            self.line(line, indent=4)
        for proof in finding.get("lines", ()):
            self.verbatim(f"line {proof['number']}: {proof['text']}", indent=6, style="dim")
        for line, is_command in fix_lines(finding):
            if is_command:
                self.verbatim(line, indent=4, style="bold")
            else:
                self.line(line, indent=4, style="dim" if line.startswith("More:") else "")


def problems(findings: Sequence[FindingReport]) -> list[FindingReport]:
    """The warnings and worse that are not symptoms of another."""
    return [finding for finding in findings if finding["severity"] != "info" and not _is_symptom(finding, findings)]


def verdict(found: Sequence[FindingReport]) -> tuple[str, str]:
    """A headline and its style, for at least one problem."""
    more = f" (and {plural(len(found) - 1, 'more problem')})" if len(found) > 1 else ""
    return (
        f"{found[0]['severity'].capitalize()}: {found[0]['title']}{more}",
        f"bold {SEVERITY_STYLES[found[0]['severity']]}",
    )


def _is_symptom(finding: FindingReport, findings: Sequence[FindingReport]) -> bool:
    # A hint never hides a warning.
    causes = (other for other in findings if other["rule"] == finding["explained_by"])
    return any(cause["severity"] != "info" or finding["severity"] == "info" for cause in causes)


def _symptoms(cause: FindingReport, findings: Sequence[FindingReport]) -> list[FindingReport]:
    direct = [other for other in findings if other["explained_by"] == cause["rule"] and _is_symptom(other, findings)]
    return [symptom for other in direct for symptom in (other, *_symptoms(other, findings))]


def _moment(timestamp: float) -> str:
    is_today = time.localtime(timestamp)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%d %b %H:%M", time.localtime(timestamp))
