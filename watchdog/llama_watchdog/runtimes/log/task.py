"""One request as a log shows it, and the signals that it ends with."""

from dataclasses import dataclass, field

from llama_watchdog.runtimes.log.facts import Facts
from llama_watchdog.runtimes.log.matcher import Line

EQUAL_STEPS = 3  # in a row, to be the batch size and not a checkpoint or the prompt's end
# A speed is measured over a stretch long enough that timestamps in whole seconds do not spoil it.
_STRETCH_SECONDS, _STRETCH_TOKENS, _STRETCH_SHARE = 4.0, 256, 0.1
_LEAST_WAIT, _LEAST_IN_WHOLE_SECONDS = 0.1, 1.0  # that timestamps can show
_PROGRESS_ROUNDING = 0.005  # progress is printed with two decimals


@dataclass
class Progress:
    """Successive counts of one kind within a request."""

    count: float
    time: float | None
    last: float
    steps: list[float] = field(default_factory=list)

    def stretch(self, count: float, time: float | None, depth: float) -> float | None:
        """The speed since the last measurement, or None until enough time and tokens have passed."""
        self.steps, self.last = [*self.steps[1 - EQUAL_STEPS :], count - self.last], count
        if time is None or self.time is None or count < self.count:
            self.count, self.time = count, time
            return None
        tokens, seconds = count - self.count, time - self.time
        if seconds < _STRETCH_SECONDS or tokens < max(_STRETCH_TOKENS, _STRETCH_SHARE * depth):
            return None
        self.count, self.time = count, time
        return tokens / seconds


@dataclass
class LoggedRequest(Facts):
    task: str | None = None
    ended_at: float | None = None  # by the log's clock, if its line has a timestamp
    is_fronts: bool = False

    @property
    def is_finely_timed(self) -> bool:
        return self.ended_at is not None and not self.is_fronts and _has_fractions(self.ended_at)


@dataclass
class Task:
    id: str | None
    alone: bool
    launched: bool = False
    launched_at: float | None = None
    released_at: float | None = None
    outcome: str | None = None  # of a request that was cancelled or failed
    failure: tuple[str, Line] | None = None
    saves_idle_slots: Line | None = None
    chosen: Line | None = None
    compared: Line | None = None  # of the slot whose text it agrees with longest
    swap: tuple[float, Line] | None = None  # the seconds in which its slot's chat was saved, and its own fetched
    common_prefix: Line | None = None
    prompt_length: float | None = None
    first_position: float | None = None
    overflowed: bool = False
    forced: Line | None = None
    progress: dict[str, Progress] = field(default_factory=dict)
    first_progress: Line | None = None
    last_progress: Line | None = None
    last_decode: Line | None = None  # the latest account of a reply that is still being written
    prompt: Line | None = None
    decode: Line | None = None
    drafts: Line | None = None
    release: Line | None = None
    images: list[Line] = field(default_factory=list)

    def recognised(self, length: float) -> tuple[float, Line | None]:
        """How much of a prompt of this length the server says that it has seen before."""
        if (told := self.common_prefix) and told.text("matched"):
            return told.count("matched"), told
        if told := self.common_prefix or self.compared or self.chosen:
            return min(length, told.value("tokens") or (told.value("similarity") or 0) * length), told
        return (length, self.forced) if self.forced else (0.0, None)

    def length_and_reuse(self) -> tuple[float, float] | None:
        """Without timings: the prompt's least length, and the most of it that came from the cache."""
        if self.prompt_length and self.first_position is not None:
            return self.prompt_length, self.first_position
        if not (self.first_progress and self.last_progress):
            return None
        # Progress is the share of the prompt that is done, cached tokens included.
        first, last = self.first_progress.value("progress"), self.last_progress.value("progress")
        if first is None or last is None:
            return None
        length = self.last_progress.count("tokens") / (last + _PROGRESS_ROUNDING)
        return length, (first + _PROGRESS_ROUNDING) * length

    @property
    def is_running(self) -> bool:
        return not (self.release or self.prompt or self.decode)


def _has_fractions(seconds: float) -> bool:
    return round(seconds, 4) % 1 > 0


def _is_noticeable(wait: float, span: float) -> bool:
    """`span` is the difference of the timestamps that show it."""
    return wait > (_LEAST_WAIT if _has_fractions(span) else _LEAST_IN_WHOLE_SECONDS)


def _add_waits(request: Facts, task: Task) -> float:
    """The seconds that no timing line counts: around `processing task`, before the prompt's clock starts."""
    swap, queue = task.swap[0] if task.swap and _is_noticeable(task.swap[0], task.swap[0]) else 0.0, 0.0
    timed = (request.number("request.prefill_time") or 0) + (request.number("request.decode_time") or 0)
    span = task.released_at - task.launched_at if task.launched_at is not None and task.released_at else 0.0
    untimed = (
        span - timed
        if task.prompt and task.decode and _has_fractions(span) and _is_noticeable(span - timed, span)
        else 0.0
    )
    if not task.alone:
        queue = untimed
    elif task.saves_idle_slots:
        swap += untimed
    request.set("request.cache_swap_time", swap or None, task.swap[1] if task.swap else None, task.saves_idle_slots)
    request.set("request.queue_time", queue or None, task.release)
    return swap + queue


def untimed_request(task: Task, kind: str) -> Facts:
    """A request that the server prints no timings for."""
    request = Facts({"request.kind": kind, "request.outcome": task.outcome or "finished", "request.alone": task.alone})
    if task.failure:
        request.set("request.failure", *task.failure)
    depth = task.release.count("depth") if task.release and task.outcome != "failed" else 0
    has_times = task.launched_at is not None and task.released_at is not None
    seconds = (task.released_at or 0) - (task.launched_at or 0) if has_times else 0.0
    # Timestamps in whole seconds say nothing of a short request.
    request.set("request.duration", seconds if seconds % 1 or seconds >= _STRETCH_SECONDS else None, task.release)
    if depth and kind != "completion":
        request.set("request.prompt_tokens", depth, task.release)
        if duration := request.number("request.duration"):
            request.set("request.prefill_time", duration, task.release)
            request.set("request.prefill_rate", depth / duration, task.release)
    elif depth:
        request.set("request.depth", depth, task.release)
        if task.prompt_length and depth >= task.prompt_length:
            request.set("request.generated_tokens", depth - task.prompt_length + 1, task.release)
    if (line := task.last_decode) and (rate := line.value("rate")):  # people cancel just the slow replies
        request.set(
            "request.generated_tokens", request.number("request.generated_tokens") or line.count("tokens"), line
        )
        request.set("request.decode_rate", rate, line)
    return request


def timed_request(task: Task) -> Facts:
    request, prompt, decode = Facts({"request.alone": task.alone}), task.prompt, task.decode
    processed, generated = (line.count("tokens") if line else None for line in (prompt, decode))
    for line, tokens, phase in ((prompt, "prompt", "prefill"), (decode, "generated", "decode")):
        if line:
            milliseconds = line.value("ms")
            request.set(f"request.{tokens}_tokens", line.count("tokens"), line)
            request.set(f"request.{phase}_rate", line.value("rate"), line)
            request.set(f"request.{phase}_time", None if milliseconds is None else milliseconds / 1000, line)
    before = _add_waits(request, task)
    if (reading := request.number("request.prefill_time")) is not None and decode:
        wait = before + reading
        request.set("request.first_token_time", wait, prompt)
        request.set("request.duration", wait + (request.number("request.decode_time") or 0), prompt, decode)
    if images := [line for line in task.images if line.text("encoded")] or task.images:  # the others count decoding too
        request.set("request.image_time", sum(line.count("ms") for line in images) / 1000, images[0])
    if task.drafts:
        request.set("request.drafted_tokens", task.drafts.count("drafted"), task.drafts)
        request.set("request.accepted_tokens", task.drafts.count("accepted"), task.drafts)

    depth = task.release.count("depth") if task.release else None
    is_whole = not task.overflowed and not (task.release and task.release.text("truncated") in ("1", "true"))
    cached = task.first_position
    if processed is not None and task.prompt_length is not None and is_whole:
        cached = task.prompt_length - processed
    elif cached is None and depth and processed is not None and generated is not None and is_whole:
        cached = depth - processed - generated + 1  # the last token is not in the context yet
    if not depth and cached is not None and processed is not None and generated is not None and is_whole:
        depth = cached + processed + generated - 1
    request.set("request.depth", depth or None, task.release)
    request.set("request.cached_tokens", None if cached is None else max(0.0, cached), task.release)
    return request
