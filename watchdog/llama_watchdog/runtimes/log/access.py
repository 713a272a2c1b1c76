"""A request as a front's access log shows it, with what the runner printed while it served it."""

from dataclasses import dataclass
from http import HTTPStatus

from llama_watchdog.runtimes.log.facts import Facts
from llama_watchdog.runtimes.log.matcher import Line

_CLIENT_LEFT = 499  # the status that Ollama logs for it
_SECONDS_IN = {"hours": 3600, "minutes": 60, "seconds": 1, "ms": 1e-3, "microseconds": 1e-6}
_FAILURES = {HTTPStatus.SERVICE_UNAVAILABLE.value: "too many requests were waiting"}


@dataclass
class Prompt:
    """A runner's lines, which have no id to find the request's end by."""

    taken: Line
    taken_at: float | None
    progress: Line | None = None  # the last
    progress_at: float | None = None
    drafts: Line | None = None


def seconds_of(answer: Line) -> float:
    return sum((answer.value(unit) or 0) * size for unit, size in _SECONDS_IN.items())


def outcome_of(answer: Line) -> str | None:
    """None for a call that never reached a model."""
    status = int(answer.count("status"))
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "failed"
    return {HTTPStatus.OK.value: "finished", _CLIENT_LEFT: "cancelled"}.get(status)


def answered_request(answer: Line, prompt: Prompt | None) -> Facts:
    request, status = Facts(), int(answer.count("status"))
    request.set("request.kind", "embedding" if answer.text("embedding") else "completion")
    request.set("request.outcome", outcome_of(answer))
    request.set("request.duration", seconds_of(answer), answer)
    request.set("request.client", answer.text("client"))
    if outcome_of(answer) == "failed":
        request.set("request.failure", _FAILURES.get(status, f"it was answered with status {status}"), answer)
    if prompt is None:
        return request
    taken = prompt.taken
    read = taken.count("tokens") - taken.count("cached")
    request.set("request.prompt_tokens", read, taken)
    request.set("request.cached_tokens", taken.count("cached"), taken)
    if taken.text("matched"):  # the MLX runner, which serves one at a time
        request.set("request.alone", True)
    # Its progress stops at the prompt's last token but one.
    if prompt.progress and prompt.progress.count("tokens") >= read - 1:
        seconds = (prompt.progress_at or 0) - (prompt.taken_at or 0) if prompt.taken_at is not None else 0
        request.set("request.prefill_time", seconds if seconds > 0 else None, prompt.progress)
        request.set("request.prefill_rate", read / seconds if seconds > 0 else None, prompt.progress)
    if prompt.drafts:
        request.set("request.drafted_tokens", prompt.drafts.count("drafted"), prompt.drafts)
        request.set("request.accepted_tokens", prompt.drafts.count("accepted"), prompt.drafts)
    return request
