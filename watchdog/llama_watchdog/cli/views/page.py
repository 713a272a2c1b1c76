"""Terminal output. Everything is printed as plain text, never as markup, since names come from outside."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llama_watchdog.model.report import FindingReport, Report, causes, problems, symptoms
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.wording import moment, plural, printable
from llama_watchdog.pipeline.wording import cost_lines, evidence_lines, fix_lines

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "red"}

ANSWER_STYLES = {"ok": "bold green", "slow": "bold yellow", "unknown": "bold"}
_SEEN_NOW = {
    "clearing": "it looks better now",
    "paused": "not being tested right now",
    "unknown": "cannot be checked right now",
}
_BLOCKS, _ASCII = " ▁▂▃▄▅▆▇█", " _.-:=+*#"
_ROOMY, _PIPED_WIDTH = 110, 1000
_LEVELS = len(_BLOCKS) - 1


class Page:
    def __init__(self, console: Console | None = None, encoding: str | None = None) -> None:
        self._console = console or Console(highlight=False, markup=False, emoji=False)
        self.width = self._console.width
        self.is_narrow = self._console.is_terminal and self.width < _ROOMY
        self._bars = _BLOCKS if (encoding or self._console.encoding).startswith("utf") else _ASCII
        self._commands: set[str] = set()

    def blank(self) -> None:
        self._console.print()

    def heading(self, text: str) -> None:
        self.paragraph(text, style="bold")

    def paragraph(self, *parts: str | tuple[str, str], indent: int = 0, style: str = "") -> None:
        self.blank()
        self.line(*parts, indent=indent, style=style)

    def line(self, *parts: str | tuple[str, str], indent: int = 0, style: str = "") -> None:
        """Wraps on a terminal. Piped, a line stays whole for grep."""
        for row in self._wrapped(_assembled(parts, style), indent):
            self._console.print(Text(" " * indent) + row, soft_wrap=True)

    def labelled(self, label: Sequence[str | tuple[str, str]], text: str, indent: int = 0) -> None:
        """A label and a text. The text wraps with a hanging indent, which keeps the column of labels clear."""
        head = Text(" " * indent) + _assembled(label)
        for row in self._wrapped(_assembled([text]), len(head)):
            line = head + row
            line.rstrip()
            self._console.print(line, soft_wrap=True)
            head = Text(" " * len(head))

    def _wrapped(self, text: Text, indent: int) -> Iterable[Text]:
        return text.wrap(self._console, max(20, self._console.width - indent)) if self._console.is_terminal else [text]

    def verbatim(self, text: str, indent: int = 0, style: str = "") -> None:
        """Never wrapped, so that it can be copied."""
        self._console.print(Text(" " * indent + printable(text), style), soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(header, no_wrap=header != headers[-1], overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell), SEVERITY_STYLES.get(cell, "")) for cell in row))
        if not self._console.is_terminal:  # piped, a row stays whole for grep
            table.width = self._console.measure(table, options=self._console.options.update_width(_PIPED_WIDTH)).maximum
        self._console.print(table, crop=False)

    def plot(self, values: Sequence[float | None], height: int) -> list[str]:
        """Rows of bars from zero to the highest value, top first. Zero is the thinnest bar, and None a blank."""
        top = max((value for value in values if value is not None), default=0) or 1
        bars = [0 if value is None else max(1, round(value / top * height * _LEVELS)) for value in values]
        floors = (row * _LEVELS for row in reversed(range(height)))
        return ["".join(self._bars[min(max(bar - floor, 0), _LEVELS)] for bar in bars) for floor in floors]

    def bar(self, share: float, width: int) -> str:
        return self._bars[-1] * max(1, round(share * width))

    def answer(self, report: Report) -> None:
        """The answer, after any problem that is not about speed."""
        found, text = problems(report.findings), report.answer.text
        if found and found[0].title not in text:
            self.line(verdict(found))
        elif len(found) > 1:
            text += f" And {plural(len(found) - 1, 'more problem')}."
        self.line(text, style="bold" if found and report.answer.speed == "ok" else ANSWER_STYLES[report.answer.speed])

    def findings(self, heading: str, findings: Sequence[FindingReport], hints: bool = True) -> None:
        """Causes in full, each with its symptoms under it. A hint that several models earn is given once."""
        shown = [cause for cause in causes(findings) if hints or cause.severity != Severity.INFO]
        rules = [cause.rule for cause in shown]
        shown.sort(key=lambda cause: rules.index(cause.rule) if cause.severity == Severity.INFO else -1)
        if shown:
            self.heading(heading)
        fixes_given = set()
        for cause in shown:
            if cause.severity == Severity.INFO and (cause.rule, *cause.fix) in fixes_given and not cause.command:
                when = f" (as of {moment(cause.measured)})" if cause.measured else ""
                self.line(f"Likewise: {cause.title}{when}", indent=4)
                continue
            fixes_given.add((cause.rule, *cause.fix))
            self.finding(cause, symptoms(cause, findings))

    def finding(self, finding: FindingReport, explained: Sequence[str]) -> None:
        notes = [finding.severity, *([f"since {moment(finding.since)}"] if finding.since else [])]
        if note := _SEEN_NOW.get(finding.seen_now or ""):
            notes.append(note)
        notes += ["silenced"] if finding.silenced else []
        style = "dim" if finding.silenced else SEVERITY_STYLES[finding.severity]
        self.paragraph((finding.title, f"bold {style}"), (f"  ({', '.join(notes)})", style), indent=2)
        for line in [
            *evidence_lines(finding),
            *cost_lines(finding),
            *(f"It also explains: {each}" for each in explained),
        ]:
            self.line(line, indent=4)
        for proof in finding.lines or ():
            self.verbatim(f"line {proof.number}: {proof.text}", indent=6, style="dim")
        for line, is_command in fix_lines(finding, self._commands):
            if is_command:
                self._commands.add(line)
                self.verbatim(line, indent=4, style="bold")
            else:
                self.line(line, indent=4, style="dim" if line.startswith("More:") else "")


def _assembled(parts: Iterable[str | tuple[str, str]], style: str = "") -> Text:
    styled = [(part, style) if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((printable(words), look) for words, look in styled))


def verdict(found: Sequence[FindingReport]) -> tuple[str, str]:
    """A headline and its style. `found` has at least one problem, the gravest first."""
    more = f" (and {plural(len(found) - 1, 'more problem')})" if len(found) > 1 else ""
    gravest = found[0]
    return f"{gravest.severity.capitalize()}: {gravest.title}{more}", f"bold {SEVERITY_STYLES[gravest.severity]}"
