"""One server process, from its first line to its last. Hands each line to the part that handles its kind."""

from collections.abc import Callable
from dataclasses import dataclass, field

from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.interface import Runtime
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.log.facts import Facts, event
from llama_watchdog.runtimes.log.load import Load
from llama_watchdog.runtimes.log.matcher import Line
from llama_watchdog.runtimes.log.startup import Startup
from llama_watchdog.runtimes.log.tasks import Tasks
from llama_watchdog.runtimes.log.troubles import LAST_WORDS, Troubles

# A process prints each of these once, so a second one means that it died while loading and started again.
_ONCE = ("build", "loading", "verbosity", "device_list", "launcher_config")
_ONLY_A_NEW_PROCESS = ("build", "verbosity", "command")  # a wake from sleep prints the other start lines again
_SIGNS_OF_LIFE = frozenset(["decode_timing", "release", "idle"])
_OPENS_A_LOAD = ("metadata", "offloaded")
_STARTS_THE_LOAD_CLOCK = ("loading", "command", "load_awaited", "metadata", "build")


def _handlers(part: type) -> dict[str, Callable[..., None]]:
    return {name.removeprefix("on_"): method for name, method in vars(part).items() if name.startswith("on_")}


_STARTUP, _LOAD, _TASKS, _TROUBLES = map(_handlers, (Startup, Load, Tasks, Troubles))
TASK_KINDS = frozenset(_TASKS)


@dataclass
class Moment:
    """A point in a log at which there is something new to judge."""

    time: float  # seconds since the log's start
    run: "Run"
    facts: Facts  # all that is known of the server then
    points: list[Facts] = field(default_factory=list)


class Run:
    def __init__(self, number: int, stream: str, runtime: Runtime, alias: str | None) -> None:
        self.number = number
        self.stream = stream
        self.runtime = runtime
        self.alias = alias
        self.port: int | None = None
        self.is_ready = False
        self.load_seconds: float | None = None
        self.startup, self.tasks, self.troubles = Startup(), Tasks(), Troubles()
        self.reported = Load()  # the launcher's account of the load, which the server's own lines overrule
        self._load = Load()
        self._seen: set[str] = set()
        self._is_fitting = self._is_load_over = self._is_waking = self._was_downloaded = False
        self._is_load_stale = False
        self._load_began: tuple[float, Line] | None = None
        self._settled: Facts | None = None
        self._is_news = False
        self._points: list[Facts] = []

    @property
    def model(self) -> str | None:
        name = flags.name_from_path(self.startup.path) if self.startup.path else None
        if name is None or name.startswith("sha256"):
            name = self._load.general_name or self.reported.general_name or name
        name = self.alias or name
        return printable(shortened(name, 120)) if name else None

    @property
    def name(self) -> str:
        """What the server is called in a saved log."""
        if self.runtime.port_tag:
            return f"{self.runtime.name}/{self.model or 'child'}"
        return self.model or "llama-server"

    @property
    def gpu_names(self) -> list[str]:
        """Of those in use, or else of all that are listed."""
        gpus = self.startup.gpus
        return (gpus.names_of(self._devices) if self._devices else []) or list(gpus.names.values())

    @property
    def _devices(self) -> list[str]:
        return self._load.devices or self.reported.devices

    @property
    def has_served(self) -> bool:
        return self.is_ready or self.tasks.has_slots or self.tasks.finished > 0

    @property
    def is_serving(self) -> bool:
        return self.has_served and not (self.troubles.exiting or self.troubles.failure)

    @property
    def is_loading(self) -> bool:
        return not self.has_served and bool(self.startup.path or self.startup.plan.values)

    @property
    def has_launch_line(self) -> bool:
        """Whether a line has shown a process starting, and not only a model file being opened."""
        return bool(self._seen & {"loading", "command"} or self.startup.plan.values)

    @property
    def says_something(self) -> bool:
        """Whether the run shows a server at all, and not a launcher's own chatter."""
        has_start = bool(
            self.startup.path or self.startup.plan.values or (self._load.facts | self.reported.facts).values
        )
        return (
            has_start or self.has_served or bool(self.troubles.failure or self.facts().values.get("server.gpu_problem"))
        )

    @property
    def features(self) -> frozenset[str]:
        """What its build accepts. One that shows nothing of its age is taken for fairly recent."""
        if self._seen & {"fit_begins", "verbosity"}:
            return frozenset([flags.FLASH_ATTENTION_TAKES_VALUE, flags.LAYERS_TAKE_WORDS])
        return frozenset([] if self._load.is_old_build else [flags.FLASH_ATTENTION_TAKES_VALUE])

    def is_ended_by(self, line: Line) -> bool:
        """Whether this line must come from the next process."""
        kind = line.kind
        if not (line.pattern.row.starts or kind in _OPENS_A_LOAD):
            return False
        if self._is_waking and kind not in _ONLY_A_NEW_PROCESS:
            return False
        if self.troubles.exiting or self.troubles.failure:
            return True
        if kind in _ONCE and kind in self._seen:
            return not (kind == "loading" and self._is_load_over and not self.has_served)  # or else a draft model
        # Some programs print their system info after loading.
        return self.has_served and (kind != "threads" or "threads" in self._seen)

    def take(self, line: Line, now: float | None) -> None:
        """`now` is the line's time, if it has one."""
        kind = line.kind
        if handler := _TASKS.get(kind):
            self.tasks.now = now
            handler(self.tasks, line)
            if kind in _SIGNS_OF_LIFE:
                self.troubles.note_life()
            if kind == "decode_timing":
                self.troubles.clear(self.startup.gpu_found)
                self._is_waking = self._is_load_stale = False
            if handler := line.pattern.row.handler:
                handler(self, line)
            return
        if self.runtime.ignores(line):
            return
        self._settled = None
        self._follow_waking(line)
        self._follow_fitting(line)
        self._follow_loading(line, now)
        if (handler := _STARTUP.get(kind)) and not (self._is_load_over and kind == "loading"):
            handler(self.startup, line)
        if (handler := _LOAD.get(kind)) and not self._is_load_over:
            handler(self._load, line)
            self._is_load_over = self._load.is_complete and self._load.is_real and not self._is_fitting
        if (handler := _TROUBLES.get(kind)) and not (self._is_fitting and kind == "allocation_failed"):
            self.troubles.model_path, self.troubles.has_served = self.startup.path, self.has_served
            is_in_doubt = kind in LAST_WORDS and self.has_served and not line.pattern.runtime
            self.troubles.hold(line) if is_in_doubt else handler(self.troubles, line)
        if handler := line.pattern.row.handler:
            handler(self, line)
        self._seen.add(kind)

    def note_gone(self) -> None:
        """The process has ended, though more of its lines may come."""
        self.troubles.note_gone()
        self._settled = None

    def finish(self) -> None:
        """The process or the log has ended."""
        self.tasks.flush()
        self.troubles.confirm()
        self._is_news, self._settled = True, None

    def moments(self, time: float) -> list[Moment]:
        """The moments that have gathered since the last call."""
        tasks, troubles = self.tasks, self.troubles
        # An early error waits for the model's name, which its finding will go by.
        is_named = self.startup.path or self.has_served or troubles.failure or self._is_news
        if not (self._is_news or tasks.points or tasks.speeds or (troubles.points and is_named)):
            return []
        points, speeds = [*self._points, *tasks.points, *troubles.points], tasks.speeds
        self._points, tasks.points, troubles.points, tasks.speeds, self._is_news = [], [], [], [], False
        if not (points or speeds or self.says_something):
            return []
        facts = self.facts()
        moments = [Moment(time, self, facts | speed) for speed in speeds]
        # One request each, so that a rule on the last request sees them all.
        requests = [point for point in points if "request.first" in point.values]
        events = [point for point in points if "request.first" not in point.values]
        moments += [Moment(time, self, facts, [request]) for request in requests]
        return [*moments, Moment(time, self, facts, events)] if events or not moments else moments

    def facts(self) -> Facts:
        if self._settled is None:
            self._settled = self._settle()
        return self.tasks.facts | self._settled

    def _settle(self) -> Facts:
        startup = self.startup
        startup.note_path(startup.path)
        # Until --fit is over, every block is a trial, though one cut off early does not show it yet.
        is_trial = self._load.is_trial or (self._is_fitting and "fit.weights_gpu" not in self._load.facts.values)
        load = Facts() if is_trial and self._is_fitting else self._load.settled(startup.gpu_found, self.reported)
        if self._load.is_trial:
            load = Facts({name: value for name, value in load.values.items() if name.startswith("model.")}, load.proof)
        facts = startup.plan | load | startup.facts
        backend = load.values.get("server.backend")
        if backend and (backend != "cpu" or "server.backend" not in facts.values):
            facts.set("server.backend", backend, *load.lines("server.backend"))
            if backend != "cpu" or "server.gpu_found" not in facts.values:
                facts.set("server.gpu_found", backend != "cpu", *load.lines("server.backend"))
        if backend == "cpu" and (planned := startup.plan.number("server.gpu_layers")):
            lines = (*startup.plan.lines("server.gpu_layers"), *load.lines("server.backend"))
            facts.set("server.gpu_found", False, *lines)
            facts.set(
                "server.gpu_problem", f"{planned:.0f} layers were meant for the GPU, but no GPU back end loaded", *lines
            )
        facts = startup.gpus.facts(self._devices) | facts
        startup.note_attention_kernels(facts)
        facts.set("model.name", self.model)
        facts.set("server.out_of_memory", "out_of_memory" in self.troubles.raised)
        facts.set("server.out_of_ram", self.troubles.is_out_of_ram if "out_of_memory" in self.troubles.raised else None)
        return facts

    def _follow_waking(self, line: Line) -> None:
        """A wake loads the model again, perhaps in other places, and prints no "model loaded" at its end."""
        if line.kind == "waking":
            self._is_waking = self._is_load_stale = True
        elif self._is_load_stale and line.kind in ("loading", "fit_begins", *_OPENS_A_LOAD):
            placed = self._load.facts
            if placed.number("server.gpu_layers") == (placed.number("model.layers") or -1):
                self.startup.facts.set("server.was_all_on_gpu", True)
            self._load, self._is_load_over, self._is_load_stale = Load(), False, False
            self.startup.forget_fit()
        elif self._is_waking and line.kind == "slots":
            self._is_waking = self._is_load_stale = self._is_fitting = False
            self._is_load_over = self._is_news = True

    def _follow_fitting(self, line: Line) -> None:
        if line.kind in ("fit_begins", "fit_ends"):
            self._is_fitting = line.kind == "fit_begins"
            if self._load.is_trial:
                self._load = Load()
        elif line.kind == "fit_memory" and not (self.has_served or self._load.is_real):  # it is printed at the exit too
            self.startup.note_trial(line)

    def _follow_loading(self, line: Line, now: float | None) -> None:
        kind = line.kind
        if kind == "slots":
            self.tasks.times_its_replies = True
        elif kind == "banner":
            self.tasks.ignores_totals = True
        elif kind == "download":
            self._was_downloaded = True
        elif kind in ("ready", "listening"):
            self._become_ready(line, now)
        elif kind == "load_timeout" and now is not None and self._load_began:
            self._points.append(event("load", now - self._load_began[0], self._load_began[1], line))
        elif kind == "vocabulary_only":
            self.reported.general_name = self._load.general_name
            self._load, self.startup.path = Load(), self.startup.path if self._seen & {"loading", "command"} else None
        elif kind == "draft_model":
            self._is_load_over = True
        elif kind in _OPENS_A_LOAD:
            self._open_load(line)
        if kind == "offloaded" and now is not None and self._load_began and not self._is_load_over:
            self.startup.facts.set("server.time_to_weights", now - self._load_began[0], self._load_began[1], line)
        if kind in _STARTS_THE_LOAD_CLOCK and now is not None and not self._load_began:
            self._load_began = (now, line)

    def _open_load(self, line: Line) -> None:
        if line.kind == "metadata":
            self.startup.path = self.startup.path or line.text("path")
        elif "server.gpu_layers" not in self._load.facts.values:
            return
        if self._load.is_real and not self._is_fitting:
            self._is_load_over = True  # a second model in one start is a draft
        else:
            self._load = self._load.next_block()

    def _become_ready(self, line: Line, now: float | None) -> None:
        self.port = int(line.count("port")) if line.kind == "listening" else self.port
        seconds, lines = line.value("seconds"), [line]
        is_untimed = seconds is None and not self.runtime.logs_load_time
        if is_untimed and now is not None and self._load_began and not self.is_ready:
            seconds, lines = now - self._load_began[0], [self._load_began[1], line]
        if seconds is not None and self.load_seconds is None and not self._was_downloaded:
            self.load_seconds = seconds
            self._points.append(event("load", seconds, *lines))
        self._is_news = bool(self._points) or not self.is_ready
        self._is_fitting = self._is_waking = False
        self.is_ready = self._is_load_over = True
        self.troubles.clear(self.startup.gpu_found)
