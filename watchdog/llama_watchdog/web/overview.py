"""The present: the verdict, the alerts as they are shown, and the checklist."""

from collections.abc import Sequence
from typing import Any

from llama_watchdog.advice.report import FindingReport, fix_lines
from llama_watchdog.advice.verdict import causes, is_problem, problems, symptoms, verdict_without_problems
from llama_watchdog.engine.rule import Rule
from llama_watchdog.signals.wording import plural
from llama_watchdog.store.reader import NoDaemonError, StateReader
from llama_watchdog.web.checklist import Checklist

Data = dict[str, Any]

_PATIENCE = 0.5  # for a daemon that is starting; the page asks again soon


class Overview:
    def __init__(self, reader: StateReader, rules: Sequence[Rule]) -> None:
        self._reader, self._checklist = reader, Checklist(rules)

    def now(self) -> Data:
        try:
            status = self._reader.status(_PATIENCE)
        except NoDaemonError as error:
            verdict = _verdict("unknown", "Nothing is being watched", str(error))
            return {"verdict": verdict, "alerts": [], "checklist": self._checklist.results(None), "status": None}
        return overview_of(status, self._checklist)


def overview_of(status: Data, checklist: Checklist) -> Data:
    findings = status["findings"]
    return {
        "verdict": _verdict_on(status),
        "alerts": [_alert(cause, findings) for cause in sorted(causes(findings), key=is_problem, reverse=True)],
        "checklist": checklist.results(status),
        "status": status,
    }


def _verdict_on(status: Data) -> Data:
    if found := problems(status["findings"]):
        return _verdict(found[0]["severity"], f"{plural(len(found), 'problem')} found")
    title, is_good = verdict_without_problems(status)
    detail = "" if status["servers"] else "One that starts later is picked up by itself."
    return _verdict("fine" if is_good else "unknown", title, detail)


def _verdict(level: str, title: str, detail: str = "") -> Data:
    return {"level": level, "title": title, "detail": detail}


def _alert(finding: FindingReport, findings: Sequence[FindingReport]) -> Data:
    lines = [{"text": text.strip(), "is_command": is_command} for text, is_command in fix_lines(finding)]
    return {**finding, "symptoms": symptoms(finding, findings), "advice": lines}
