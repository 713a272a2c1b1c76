"""Errors in a log. Many alarming lines are survived, so a failure counts only once it has proved fatal."""

import re

from llama_watchdog.model.wording import printable
from llama_watchdog.runtimes.log.facts import Facts, event
from llama_watchdog.runtimes.log.matcher import Line
from llama_watchdog.runtimes.log.patterns import CAUSES

_FATAL_STATUSES = {132: "SIGILL", 134: "SIGABRT", 135: "SIGBUS", 136: "SIGFPE", 137: "SIGKILL", 139: "SIGSEGV"}
_OF_THE_HOST = re.compile(r"CPU|cpu_buffer|Host|HOST_MEM|system memory|bad_alloc|can't|attempted to allocate|[Kk]ill")
_MODEL_FILE = re.compile(r"(?i)\.gguf|[0-9a-f]{64}")
# Lines that say that the server has ended. Once it serves, such a line may be a client's text that it has printed.
LAST_WORDS = frozenset(["crash", "load_error", "load_failed", "unit_died", "container_exits", "killed_for_memory"])
_MOST_LAST_WORDS = 16
_ASKED_TO_STOP = ("TERM", "INT", "HUP", "PIPE", "terminated", "interrupt")


class Troubles:
    """The handlers for error lines. Each kind of event is raised once for a run, and gathers in `points`."""

    def __init__(self) -> None:
        self.points: list[Facts] = []
        self.failure: str | None = None  # why the server ended, if it ended badly
        self.exiting = False
        self.is_out_of_ram = False
        self.model_path: str | None = None  # these two are as of the line in hand
        self.has_served = False
        self._suspects: dict[str, Line] = {}
        self.raised: set[str] = set()
        self._last_error: Line | None = None
        self._last_words: list[Line] = []
        self._outlived: list[Line] = []

    def hold(self, line: Line) -> None:
        """One of LAST_WORDS, until the process is known to have ended or to have gone on."""
        if len(self._last_words) < _MOST_LAST_WORDS:
            self._last_words.append(line)

    def note_life(self) -> None:
        if self._last_words:
            self._outlived, self._last_words = self._last_words, []

    def on_backtrace(self, line: Line) -> None:
        """Other threads go on for a moment after an abort, so their lines may come between it and this."""
        self._last_words, self._outlived = self._last_words or self._outlived, []

    def note_gone(self) -> None:
        lines, self._last_words = self._last_words, []
        for line in lines:
            getattr(self, f"on_{line.kind}")(line)

    def clear(self, has_gpu: bool = True) -> None:
        """The server went on to load or to answer, so whatever failed before was not fatal."""
        if not has_gpu and "driver_mismatch" in self._suspects:
            self._raise("driver_mismatch", self._suspects["driver_mismatch"])
        self._suspects.clear()
        self._last_error, self.is_out_of_ram = None, False

    def confirm(self) -> None:
        """The server did not go on, so the suspected errors were fatal."""
        self.note_gone()
        for name, line in self._suspects.items():
            self._raise(name, line)
        self._suspects.clear()

    def note_causes(self, line: Line) -> None:
        for cause, regex in CAUSES.items():
            if regex.search(line.match[0]):
                if cause in ("driver_mismatch", "gpu_error"):
                    self._raise(cause, line)
                elif not (self._is_no_model(line) or (cause == "damaged_model" and self._is_of_an_unknown_type)):
                    self._suspects.setdefault(cause, line)
                    self._note_memory(line)

    def note_breaking_off(self) -> None:
        self.note_gone()
        if not self.failure:
            self._crash("none; it vanished in the middle of a request, as when it is killed", self._last_error)

    def note_death(self, text: str, line: Line) -> None:
        """A launcher found its child gone. An error that has already ended the child says more."""
        self.note_gone()
        if not self.failure:
            self._crash(self._last_error.quote if self._last_error else text, line)

    def note_end(self, how: str, line: Line) -> None:
        """`how` is a launcher's account of its child's end, such as "signal: aborted"."""
        if not how.endswith(_ASKED_TO_STOP):
            self._crash(how, line)

    def on_recovered(self, line: Line) -> None:
        self._suspects.pop("out_of_memory", None)
        self.is_out_of_ram = False

    def on_allocation_failed(self, line: Line) -> None:
        self._note_memory(line)
        # The first line has the size, and a later one may say that it was the KV cache.
        if "out_of_memory" not in self._suspects or "kv" in line.match[0]:
            self._suspects["out_of_memory"] = line

    def on_out_of_memory(self, line: Line) -> None:
        self._raise("out_of_memory", line)

    def on_killed_for_memory(self, line: Line) -> None:
        self.is_out_of_ram = True
        self._raise("out_of_memory", line)
        self._crash("the kernel killed it for lack of memory", line)

    def on_cause(self, line: Line) -> None:
        self.note_causes(line)
        if self.failure:
            self.confirm()

    def on_load_error(self, line: Line) -> None:
        self._last_error = self._last_error or line
        if "allocate" in line.match[0]:
            self.on_allocation_failed(line)
        self.note_causes(line)

    def on_load_failed(self, line: Line) -> None:
        self.note_gone()
        if line.text("memory"):
            self.on_allocation_failed(line)
        error = self._last_error or line
        why = f"{line.quote}: {error.quote}" if line.text("part") and error is not line else error.quote
        why += f" ({printable(str(self.model_path))} is a folder, or no GGUF file)" if self._is_no_model(error) else ""
        self.failure = self.failure or why
        self.confirm()
        self._fail_start(why, error, line)

    def on_port_taken(self, line: Line) -> None:
        """The process that has the port may write to this log too, and go on to serve."""
        if not self.has_served:
            self._suspects.setdefault("start_failed", line)

    def on_crash(self, line: Line) -> None:
        self.note_causes(line)
        self._crash((self._last_error or line).quote, line)

    def on_unit_died(self, line: Line) -> None:
        if line.text("signal") not in _ASKED_TO_STOP:
            self._crash(f"it ended on SIG{line.text('signal')}", line)

    def on_container_exits(self, line: Line) -> None:
        if name := _FATAL_STATUSES.get(int(line.count("status"))):
            self._crash(f"it ended on {name}", line)

    def on_child_exits(self, line: Line) -> None:
        if line.count("status") != 0 and not self.failure:
            self._crash(line.quote, line)

    def on_no_gpu(self, line: Line) -> None:
        """Another back end may yet take the model."""
        if CAUSES["driver_mismatch"].search(line.match[0]):
            self._suspects.setdefault("driver_mismatch", line)

    def on_exiting(self, line: Line) -> None:
        self.note_life()
        self.exiting = True

    def on_child_stops(self, line: Line) -> None:
        self.note_gone()
        self.exiting = True

    def _is_no_model(self, line: Line) -> bool:
        """Whether the line complains of the first bytes of something that is not even called a GGUF file."""
        name = re.split(r"[/\\]", self.model_path or ".gguf")[-1]
        return "magic" in line.match[0] and not _MODEL_FILE.search(name)

    @property
    def _is_of_an_unknown_type(self) -> bool:
        """A build gives up on such a file in the words that it has for a damaged one."""
        return bool(self._last_error and self._last_error.text("unknown_type"))

    def _note_memory(self, line: Line) -> None:
        self.is_out_of_ram = self.is_out_of_ram or bool(_OF_THE_HOST.search(line.match[0]))

    def _fail_start(self, why: str, *lines: Line) -> None:
        if not (self.raised or self.has_served or self.exiting):
            self.raised.add("start_failed")
            self.points.append(event("start_failed", why, *lines))

    def _crash(self, text: str, line: Line | None) -> None:
        self.note_gone()
        # Some builds abort on their way out of a clean shutdown, which harms nobody.
        if self.exiting and not self.failure:
            return
        self.failure = self.failure or text
        self.confirm()
        if self._last_error:  # some builds abort on a model that they do not know
            self._fail_start(self._last_error.quote, self._last_error)
        if "crash" not in self.raised:
            self.raised.add("crash")
            self.points.append(event("crash", text, line))

    def _raise(self, name: str, line: Line) -> None:
        if name not in self.raised:
            self.raised.add(name)
            self.points.append(event(name, line.quote, line))
