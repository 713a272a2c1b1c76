"""The streaming parser: bytes in, moments out. It sorts lines among the servers and starts that one log holds."""

from collections.abc import Callable, Iterator

from llama_watchdog.runtimes.log.clock import Clock
from llama_watchdog.runtimes.log.lines import LineSplitter
from llama_watchdog.runtimes.log.matcher import Line, Matcher
from llama_watchdog.runtimes.log.run import TASK_KINDS, Moment, Run
from llama_watchdog.runtimes.registry import runtime_named

_MOST_STREAMS, _MOST_LASTING = 256, 32
# A launcher's lines about itself, and about the children that it calls by name.
_LAUNCHER_KINDS = ("launcher_starts", "child_named", "child_stops", "child_exits")


class LogParser:
    def __init__(self) -> None:
        self.splitter = LineSplitter()
        self.matcher = Matcher()
        self.clock = Clock()
        self.runs: dict[str, Run] = {}  # the latest of each stream: a child's port, a Compose service, or ""
        # Only one who follows a live log can ask after the process whose start the untagged lines have shown.
        self.still_runs: Callable[[], bool] | None = None
        self.was_killed: Callable[[], bool] | None = None
        self._earlier: dict[str, Run] = {}  # the run before each of those, if nothing says that it stopped
        self.runtime = runtime_named(None)
        self._aliases: dict[str, str] = {}  # the names of a launcher's children, by port
        self._lasting: dict[str, Line] = {}  # by their words: the lines that hold for every later run
        self._vocabulary: tuple[str | None, str | None] = (None, None)  # the last one's file, and the model's name
        self._run_count = 0
        self._launcher_stream: str | None = None

    def feed(self, data: bytes) -> Iterator[Moment]:
        for line in self.matcher.match(self.splitter.feed(data)):
            yield from self._take(line)

    def finish(self) -> Iterator[Moment]:
        """The log has ended, perhaps in the middle of a line."""
        rest = self.splitter.finish()
        for line in self.matcher.match([rest] if rest else []):
            # "n_ubatch = 5" may be the start of 512.
            is_cut = line.match.end() == len(line.match.string) and rest[-1:].isdigit() and line.kind != "release"
            if not is_cut:
                yield from self._take(line)
        for stream in list(self.runs):
            yield from self.end_run(stream)

    def note_gone(self, stream: str) -> list[Moment]:
        self.runs[stream].note_gone()
        return self.runs[stream].moments(self.clock.now)

    def end_run(self, stream: str) -> list[Moment]:
        run = self.runs[stream]
        if run.tasks.busy and self.was_killed and self.was_killed():
            run.troubles.note_breaking_off()
        run.finish()
        return run.moments(self.clock.now)

    def _take(self, line: Line) -> list[Moment]:
        stream = line.match.string[line.wrapper.stream] if line.wrapper.stream else ""
        run = self.runs.get(stream)
        moments: list[Moment] = []
        if run and line.kind in TASK_KINDS and not line.pattern.runtime:  # nearly all lines of a long log
            run.take(line, self.clock.read(line, stream))
            return run.moments(self.clock.now) if run.tasks.points or run.tasks.speeds else moments
        if line.kind == "launcher_config":  # it has been started anew, and looks for its GPUs again
            self._lasting.clear()
        if run and run.is_ended_by(line):
            if run.is_serving and not stream and self.still_runs and self.still_runs():
                return moments  # no new start, but text that it has printed back
            moments, run = self._make_way(run), None
        now = self.clock.read(line, stream)

        if line.kind in _LAUNCHER_KINDS or line.kind == "container_exits":
            run = self._run_spoken_of(line, stream)
        elif line.kind == "answered" and run and run.is_loading:
            run = self._earlier.get(stream)  # a model that is still loading answers nothing
        elif line.kind == "vocabulary_only" and run and not run.has_launch_line and stream in self._earlier:
            self._resume(stream, run, line)
            run = None
        elif line.kind == "listening" and stream == self._launcher_stream:
            run = self._launcher_stream = None  # a launcher listens too, but is no server
        else:
            if run is None and len(self.runs) >= _MOST_STREAMS and stream not in self.runs:
                oldest = next(iter(self.runs))
                moments += self.end_run(oldest)
                self.clock.forget(oldest)
                del self.runs[oldest]
                self._earlier.pop(oldest, None)
            run = run or self._start_run(stream)
            self._note_runtime(run, line)
        if run:
            run.take(line, now)
            if line.kind == "command" and run.startup.path == self._vocabulary[0]:
                run.reported.general_name = run.reported.general_name or self._vocabulary[1]
            moments += run.moments(self.clock.now)
        return moments

    def _make_way(self, run: Run) -> list[Moment]:
        """Ends a run, since the next has begun."""
        self._earlier.pop(run.stream, None)
        if run.is_serving:
            self._earlier[run.stream] = run
        moments = self.end_run(run.stream)
        self.clock.forget(run.stream)
        return moments

    def _start_run(self, stream: str) -> Run:
        self._run_count += 1
        self.runs.pop(stream, None)  # so that the order is that of their starts
        run = self.runs[stream] = Run(self._run_count, stream, self.runtime, self._aliases.get(stream))
        for line in self._lasting.values():
            run.take(line, None)
        return run

    def _resume(self, stream: str, tokenizer: Run, line: Line) -> None:
        """What looked like a new start was the launcher reading a vocabulary, so the earlier server goes on."""
        path = tokenizer.startup.path
        tokenizer.take(line, None)
        self._vocabulary = (path, tokenizer.reported.general_name)
        self.runs[stream] = self._earlier.pop(stream)

    def _note_runtime(self, run: Run, line: Line) -> None:
        if runtime := line.wrapper.runtime or line.pattern.runtime:
            run.runtime = runtime
            if not runtime.port_tag:  # a port tag speaks for its own stream only
                self.runtime = runtime
        if line.pattern.row.lasts and len(self._lasting) < _MOST_LASTING:
            self._lasting[line.quote] = line

    def _run_spoken_of(self, line: Line, stream: str) -> Run | None:
        """A launcher's line about one of its children."""
        if line.kind == "container_exits":
            return self.runs.get(str(line.text("service")))
        if line.kind == "launcher_starts":
            self._launcher_stream = stream
        name, port = line.text("name"), line.text("port")
        if name and port:
            self._aliases = {other: alias for other, alias in self._aliases.items() if alias != name}
            self._aliases = dict(list(self._aliases.items())[-_MOST_STREAMS:]) | {port: name}
            return None
        return next((self.runs.get(port) for port, alias in self._aliases.items() if alias == name), None)
