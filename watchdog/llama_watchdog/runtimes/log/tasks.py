"""Follows requests through a log in which slots interleave, and which may start in the middle of one."""

from collections import deque
from collections.abc import Mapping

from llama_watchdog.model.points import TOO_LONG
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.units import MIB, Value
from llama_watchdog.runtimes.log.access import Prompt, answered_request, outcome_of, seconds_of
from llama_watchdog.runtimes.log.facts import Facts, event
from llama_watchdog.runtimes.log.matcher import Line
from llama_watchdog.runtimes.log.task import EQUAL_STEPS, LoggedRequest, Progress, Task, timed_request, untimed_request

_MOST_SLOTS = _MOST_IMAGES = 1024
_MOST_OF_A_PROMPT = 0.25  # less than this is a shared system prompt, not the same chat
_NO_REAL_RATE = 1e6  # what is printed for a single token
_QUICKEST_REPLY = 0.01  # seconds; a quicker call only asked for an unload
_RANK_POOLING = 4
_SIMILARITY_ROUNDING = 0.0005

_OVERFLOWS = {
    "refused": "a prompt was refused",
    "failed": "running requests failed",
    "crowded": "requests crowded each other out of the shared cache",
    "truncated": "a prompt was cut short",
    "shifted": "the start of a chat was dropped",
}
_FAILURES = {"refused": TOO_LONG, "failed": "the context was full"}


class Tasks:
    """The handlers for request lines. What they yield gathers in `points` and `speeds`, for the run to take."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.points: list[Facts] = []
        self.speeds: list[Facts] = []
        self.now: float | None = None  # the line's time, if it has one
        self.finished = 0
        self.has_slots = False
        self.runs_in_parallel = False  # a runner has several slots, so its replies may end in any order
        self.times_its_replies = False  # it has printed timings, or has slots and so will
        self.ignores_totals = False  # in llama-cli with a banner, they are the draft model's
        self.prompt_counter: Line | None = None  # the last count of a prompt whose summary is still to come
        self._has_worked = self._has_timings = self._has_embedded = False
        self._by_slot: dict[str | None, Task] = {}
        self._draft_counts: Values = {}
        self._chosen: dict[str | None, tuple[Line, Line | None]] = {}  # each with the best of the comparisons
        self._compared: Line | None = None
        self._made_room = Facts()  # for the next request to end
        self._chosen_at: float | None = None
        self._swap: Line | None = None
        self._timed_slot: str | None = None  # whose header stands above bare timing lines
        self._taken: deque[Prompt] = deque(maxlen=2)  # the next prompt may be taken before the last reply is logged

    @property
    def busy(self) -> bool:
        return any(task.is_running for task in self._by_slot.values())

    def flush(self) -> None:
        for slot in list(self._by_slot):
            self._close(slot)

    def on_idle(self, line: Line) -> None:
        self.flush()

    def on_prompt_cache(self, line: Line) -> None:
        self.facts.set("server.prompt_cache", (line.value("size") or 0) * MIB, line)

    def on_cache_swap(self, line: Line) -> None:
        self._swap = line

    def on_unsaved(self, line: Line) -> None:
        self._made_room.set("request.unsaved_size", (line.value("size") or 0) * MIB, line)

    def on_dropped_chat(self, line: Line) -> None:
        self._made_room.set("request.dropped_chat", "slot" if line.text("purged") else "cache", line)

    def on_compared(self, line: Line) -> None:
        self._compared = max(self._compared or line, line, key=lambda each: each.count("tokens"))

    def on_chosen(self, line: Line) -> None:
        compared, self._compared, self._chosen_at, self._swap = self._compared, None, self.now, None
        if len(self._chosen) < _MOST_SLOTS:
            self._chosen[line.text("slot")] = line, compared

    def on_launch(self, line: Line) -> None:
        self._close(line.text("slot"))
        task = self._task(line)
        task.launched, task.launched_at = True, self.now
        task.chosen, task.compared = self._chosen.pop(line.text("slot"), (None, None))
        if task.chosen and self._swap:
            task.swap = (self._swap.value("ms") or 0) / 1000, self._swap
        elif task.chosen and self.now is not None and self._chosen_at is not None:  # newer builds do not time it
            task.swap = self.now - self._chosen_at, task.chosen

    def on_saves_idle_slots(self, line: Line) -> None:
        """The line names the idle slot. It is saved for the task that has just begun."""
        if running := [task for task in self._by_slot.values() if task.is_running]:
            running[-1].saves_idle_slots = line

    def on_new_prompt(self, line: Line) -> None:
        self._task(line).prompt_length = line.count("tokens")
        self.facts.set("config.slot_context", line.count("context") or None, line)
        self.on_prompt_size(line)

    def on_prompt_size(self, line: Line) -> None:
        self._note_depth(line.value("tokens"), line)

    def on_common_prefix(self, line: Line) -> None:
        self._task(line).common_prefix = line

    def on_forced(self, line: Line) -> None:
        """This line shows a cache miss at once, while the timings may come minutes later, or after the log's end."""
        task = self._task(line)
        task.forced = line
        if length := task.prompt_length or (task.common_prefix and task.common_prefix.value("tokens")):
            matched, told = task.recognised(length)
            if matched > _MOST_OF_A_PROMPT * length:
                self._note_miss(matched, told, line)

    def on_position(self, line: Line) -> None:
        task, position = self._task(line), line.count("position")
        if task.first_position is None and task.launched:
            task.first_position = position
        self._note_prefill(task, line, position, self.now, position)

    def on_prefill_progress(self, line: Line) -> None:
        task, tokens = self._task(line), line.count("tokens")
        task.first_progress, task.last_progress = task.first_progress or line, line
        self._note_prefill(task, line, tokens, line.value("seconds"), (task.first_position or 0) + tokens)

    def on_decode_progress(self, line: Line) -> None:
        task, tokens, average = self._task(line), line.count("tokens"), line.value("rate")
        if average:
            task.last_decode = line
            progress = task.progress.setdefault(line.kind, Progress(0, 0.0, 0))
            depth = None if task.prompt_length is None else task.prompt_length + tokens
            self._note_speed(task, "decode", progress.stretch(tokens, tokens / average, depth or 0), depth, line)

    def on_image(self, line: Line) -> None:
        """The line names no slot. A prompt is read as soon as its task starts, so it is the newest's."""
        running = [task for task in self._by_slot.values() if task.is_running]
        if running and len(running[-1].images) < _MOST_IMAGES:
            running[-1].images.append(line)

    def on_timing_header(self, line: Line) -> None:
        self._timed_slot = line.text("slot")
        self._task(line)

    def on_prompt_timing(self, line: Line) -> None:
        if self._is_wanted(line):
            slot = line.text("slot") or self._timed_slot
            if slot in self._by_slot and self._by_slot[slot].prompt:
                self._close(slot)
            self._timed_task(line).prompt = line

    def on_decode_timing(self, line: Line) -> None:
        if self._is_wanted(line):
            task = self._timed_task(line)
            task.decode, self.times_its_replies, self._has_timings = line, True, True
            # Newer builds print the release after the timings, and it has the depth.
            if line.text("totals") or (task.release and not self.facts.values.get("config.speculative")):
                self._close(self._timed_slot)

    def on_speeds(self, line: Line) -> None:
        """llama-cli ends a reply with its two speeds and no counts. If it is verbose, its slot has said more."""
        if not self.has_slots:
            rates = {name: line.value(name) or 0 for name in ("prefill_rate", "decode_rate")}
            figures: Values = {name: rate for name, rate in rates.items() if 0 < rate < _NO_REAL_RATE}
            counts, self._draft_counts = self._draft_counts, {}
            self.add_summary(figures | counts | ({"estimated": " ".join(counts)} if counts else {}), line)

    def on_prompt_taken(self, line: Line) -> None:
        self._taken.append(Prompt(line, self.now))

    def on_prompt_read(self, line: Line) -> None:
        if self._taken:
            self._taken[-1].progress, self._taken[-1].progress_at = line, self.now

    def on_runner_drafts(self, line: Line) -> None:
        self.facts.set("config.speculative", True, line)
        if self._taken:
            self._taken[-1].drafts = line

    def on_answered(self, line: Line) -> None:
        """A launcher's access log. It adds only the requests that the server itself gives no timings for."""
        is_work, is_embedding = seconds_of(line) >= _QUICKEST_REPLY, bool(line.text("embedding"))
        prompt = self._taken.popleft() if self._taken and outcome_of(line) and is_work else None
        if is_embedding or self.runs_in_parallel:
            prompt = None
            self._taken.clear()
        is_untimed = not self._has_embedded if is_embedding else not (self.has_slots or self.times_its_replies)
        if outcome_of(line) and is_untimed and (is_work or is_embedding or outcome_of(line) == "failed"):
            matched = prompt.taken if prompt and prompt.taken.text("matched") else None
            self._add_request(answered_request(line, prompt), Task(None, False, common_prefix=matched), is_fronts=True)

    def add_summary(self, values: Mapping[str, Value | None], line: Line) -> None:
        """A request that one line tells, from a program that serves one at a time. `values` lack "request."."""
        request = Facts({"request.alone": True})
        for name, value in values.items():
            request.set(f"request.{name}", value, line)
        self._add_request(request, Task(None, alone=True))

    def _add_request(self, request: Facts, task: Task, is_fronts: bool = False) -> None:
        if request.values.get("request.generated_tokens") in (0, 1):
            # The first token comes with the prompt, so the printed rate is 0 or 1,000,000.
            request.values.pop("request.decode_rate", None)
        request.values = {"request.kind": "completion", "request.outcome": "finished"} | request.values
        request.set("request.first", not self._has_worked)
        self._has_worked = self._has_worked or request.values["request.outcome"] != "failed"
        _note_reuse(task, request, is_exact=task.id is not None or is_fronts)
        if self._made_room.values:
            request, self._made_room = request | self._made_room, Facts()
        self._note_depth(request.number("request.depth"), next(iter(request.lines("request.depth")), None))
        self.finished += 1
        ended_at = self.now if task.released_at is None else task.released_at
        self.points.append(LoggedRequest(request.values, request.proof, task.id, ended_at, is_fronts))

    def on_drafts(self, line: Line) -> None:
        self.facts.set("config.speculative", True, line)
        if task := self._by_slot.get(line.text("slot") or self._timed_slot):
            task.drafts = line
            if task.release:
                self._close(self._timed_slot)

    def on_release(self, line: Line) -> None:
        task = self._task(line)
        task.release, task.released_at = line, self.now
        if line.text("truncated") in ("1", "true") and not task.overflowed:
            self.points.append(event("context_overflow", "a reply ran into the end of the context", line))
        if task.decode or task.outcome:  # no timings follow a request that was cancelled or failed
            self._close(line.text("slot"))
        else:
            self._timed_slot = line.text("slot")

    def on_overflow(self, line: Line) -> None:
        if line.text("slot"):
            self._task(line).overflowed = True
        self.on_prompt_size(line)
        self._fail(line, next((text for key, text in _FAILURES.items() if line.text(key)), None))
        what = next(text for key, text in _OVERFLOWS.items() if line.text(key))
        self.points.append(event("context_overflow", what, line))

    def on_too_large(self, line: Line) -> None:
        task = self._named_task(line)
        self._fail(line, "its input was larger than the batch")
        self.facts.set("config.ubatch", line.value("batch"), line)
        self.points.append(event("input_too_large", line.value("tokens") or (task and task.prompt_length) or 0, line))
        self._has_embedded = True

    def on_task_error(self, line: Line) -> None:
        self._fail(line, None)

    def on_cancel(self, line: Line) -> None:
        if task := self._named_task(line):
            task.outcome = task.outcome or "cancelled"

    def on_pooling(self, line: Line) -> None:
        if line.count("type") == _RANK_POOLING:
            self.facts.set("config.pooling", "rerank", line)

    def _fail(self, line: Line, why: str | None) -> None:
        if task := self._named_task(line):
            task.outcome, task.failure = "failed", (why, line) if why else task.failure

    def _named_task(self, line: Line) -> Task | None:
        wanted = line.text("ended")
        return next((task for task in self._by_slot.values() if task.id == wanted), None) if wanted else None

    def _is_wanted(self, line: Line) -> bool:
        """A server also prints its context's totals as it exits, and those are no request."""
        if line.text("totals") and self.ignores_totals:  # a draft model goes over about as many tokens as its target
            count = "prompt_tokens" if line.kind == "prompt_timing" else "generated_tokens"
            self._draft_counts[count] = line.count("tokens")
        return not (line.text("totals") and (self.has_slots or self.ignores_totals))

    def _timed_task(self, line: Line) -> Task:
        if line.text("slot"):
            self._timed_slot = line.text("slot")
            return self._task(line)
        if self._timed_slot not in self._by_slot:
            # Without a header, the timing can only belong to the one request that runs.
            running = [slot for slot, task in self._by_slot.items() if task.is_running]
            self._timed_slot = running[0] if len(running) == 1 else None
        return self._by_slot.setdefault(self._timed_slot, Task(None, alone=not self.busy))

    def _task(self, line: Line) -> Task:
        slot, task_id = line.text("slot"), line.text("task")
        task = self._by_slot.get(slot)
        if task and (task_id in (None, "-1", task.id) or task.id is None):
            return task
        self._close(slot)
        if len(self._by_slot) >= _MOST_SLOTS:
            self.flush()
        others = [other for other in self._by_slot.values() if other.is_running]
        for other in others:
            other.alone = False
        self.has_slots = True
        task = self._by_slot[slot] = Task(task_id, alone=not others)
        return task

    def _note_prefill(self, task: Task, line: Line, count: float, time: float | None, depth: float) -> None:
        if line.kind not in task.progress:
            task.progress[line.kind] = Progress(count, time, count)
            return
        progress = task.progress[line.kind]
        self._note_speed(task, "prefill", progress.stretch(count, time, depth), depth, line)
        self._note_depth(depth, line)
        step = progress.steps[-1]
        if task.alone and step > 0 and progress.steps.count(step) == EQUAL_STEPS:
            self.facts.set("config.batch", max(step, self.facts.number("config.batch") or 0), line)

    def _note_speed(self, task: Task, phase: str, rate: float | None, depth: float | None, line: Line) -> None:
        if rate and task.alone:
            speed = Facts(known({"server.phase": phase, "server.slots_busy": 1.0, "server.depth": depth}))
            speed.set(f"server.{phase}_rate", rate, line)
            self.speeds.append(speed)

    def _note_depth(self, depth: float | None, line: Line | None) -> None:
        if depth and depth > (self.facts.number("server.deepest_context") or 0):
            self.facts.set("server.deepest_context", depth, line)

    def _close(self, slot: str | None) -> None:
        task = self._by_slot.pop(slot, None)
        if task is None:
            return
        if task.prompt or task.decode:
            self._add_request(timed_request(task), task)
            return
        is_embedding = not task.outcome and self._is_embedding(task)
        self._has_embedded = self._has_embedded or is_embedding
        if task.outcome or is_embedding:
            is_pooled = is_embedding or (self._has_embedded and not self._has_timings)
            kind = str(self.facts.values.get("config.pooling", "embedding")) if is_pooled else "completion"
            self._add_request(untimed_request(task, kind), task)
        if sizes := task.length_and_reuse():  # it was cancelled, or the log ends while it runs
            length, cached = sizes
            matched, told = task.recognised(length)
            if matched - cached > _MOST_OF_A_PROMPT * length:
                self._note_miss(matched - cached, told, task.first_progress)

    def _is_embedding(self, task: Task) -> bool:
        """Its slot is released with no timings, and holds the prompt and no more."""
        if not (task.launched and task.release and task.id):
            return False
        return task.release.count("depth") == task.prompt_length if task.prompt_length else not self._has_timings

    def _note_miss(self, tokens: float, *lines: Line | None) -> None:
        miss = Facts({"server.phase": "prefill"})
        miss.set("server.reprocessing", round(tokens), *lines)
        self.speeds.append(miss)


def _note_reuse(task: Task, request: Facts, is_exact: bool) -> None:
    """With `is_exact`, the cached tokens are the server's own count, and not worked out from rounded speeds."""
    processed, cached = request.number("request.prompt_tokens"), request.number("request.cached_tokens")
    if processed is None or cached is None:
        return
    length = processed + cached
    matched, told = task.recognised(length)
    if told and told.text("similarity") and abs(matched - cached) <= _SIMILARITY_ROUNDING * length:
        matched = cached
    request.set("request.missed_tokens", round(max(0.0, matched - cached)), told if matched else None, task.prompt)
    if told or (cached and is_exact):
        request.set("request.recognised_tokens", round(matched if told else cached), told)
