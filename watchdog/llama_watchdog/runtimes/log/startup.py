"""What a server says about itself and the machine as it starts, outside any one load block."""

import re

from llama_watchdog.model.units import MIB
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.log.facts import Facts
from llama_watchdog.runtimes.log.gpus import Gpus
from llama_watchdog.runtimes.log.load import backend_of, size_in
from llama_watchdog.runtimes.log.matcher import Line
from llama_watchdog.runtimes.machine import vector_instructions

_DEBUG_VERBOSITY = 5
_BEFORE_A_FLAG = re.compile(r"\s+(?=--?[a-z])")
_TARGETS = {
    "linux": re.compile(r"[Ll]inux"),
    "windows": re.compile(r"[Ww]indows|mingw|^x64"),
    "macos": re.compile(r"[Dd]arwin"),
}
_USUAL_KERNELS = "f16-f16,bf16-bf16,q8_0-q8_0,q4_0-q4_0"


class Startup:
    def __init__(self) -> None:
        self.facts = Facts()
        self.plan = Facts()  # what a launcher or --fit meant to do, which the load itself overrules
        self.gpus = Gpus()
        self.path: str | None = None
        self._numbering: str | None = None  # the back end whose numbered list has begun
        self._first_trial: dict[str | None, Line] = {}  # what --fit finds that the flags as given would take
        self._fitted_layers: dict[str | None, float] = {}
        self._offered: str | None = None  # the launcher's only GPU; empty if it has several
        self._attention_kernels: str | None = None

    @property
    def gpu_found(self) -> bool:
        return self.facts.values.get("server.gpu_found") is True

    def on_build(self, line: Line) -> None:
        self.facts.set("server.build", line.words("build"), line)
        target = line.match.string[line.match.end() :].rpartition(" for ")[2]
        self.facts.set("server.platform", next((name for name, sign in _TARGETS.items() if sign.search(target)), None))

    def on_threads(self, line: Line) -> None:
        self.facts.set("config.threads", line.count("threads") or None, line)
        self.facts.set("server.cpus", line.value("cpus") or None, line)
        self.on_cpu_features(line)
        features = line.text("features") or ""
        if re.search(r"(CUDA|ROCm)\s+:.*CPU\s+:|CPU\s+:.*(CUDA|ROCm)\s+:", features):
            listed = re.search(r"FA_QUANTS\s+=\s+(\S+)", features)
            kernels = "all" if "FA_ALL_QUANTS" in features else listed[1] if listed else _USUAL_KERNELS
            self._attention_kernels = kernels

    def on_cpu_features(self, line: Line) -> None:
        self.facts.set("server.vector_instructions", vector_instructions(line.match.string[line.match.start() :]), line)

    def on_vision_device(self, line: Line) -> None:
        self.facts.set("config.vision_offload", line.text("id") != "CPU", line)

    def on_thread_pool(self, line: Line) -> None:
        if "config.threads" not in self.facts.values:  # a later pool is the draft model's
            self.facts.set("config.threads", line.count("threads") or None, line)

    def on_banner(self, line: Line) -> None:
        self.path = self.path or line.text("path")
        if "server.build" not in self.facts.values:
            self.facts.set("server.build", line.text("build"), line)

    def on_verbosity(self, line: Line) -> None:
        self.facts.set("config.debug_logging", line.count("level") >= _DEBUG_VERBOSITY, line)
        self.facts.set("config.log_level", line.count("level"), line)

    def on_debug_line(self, line: Line) -> None:
        """Older builds do not state their level, and take -lv 4 for debug."""
        if not self.facts.values.get("config.debug_logging"):
            self.facts.set("config.debug_logging", True, line)

    def on_debug_build(self, line: Line) -> None:
        self.facts.set("server.debug_build", True, line)

    def on_device(self, line: Line) -> None:
        if backend_of(str(line.text("id"))):
            self.on_device_in_use(line)
        elif line.text("id") == "CPU":
            self.on_no_device(line)

    def on_device_in_use(self, line: Line) -> None:
        self.gpus.note(line.words("id"), line)
        self.note_gpu(line.text("id"), line)

    def on_gpu_name(self, line: Line) -> None:
        if self._numbering and line.text("number"):
            self.gpus.note(f"{self._numbering}{line.text('number')}", line)
        else:
            self.gpus.note_unnumbered(line)
        self.note_gpu(line.match[0], line)

    def on_backend(self, line: Line) -> None:
        self._numbering = line.text("id")
        if line.count("count"):
            self.note_gpu(line.text("id"), line)

    def on_no_device(self, line: Line) -> None:
        if not self.gpu_found:
            self.facts.set("server.gpu_found", False, line)

    def on_no_gpu(self, line: Line) -> None:
        self.on_no_device(line)
        if line.text("problem") and "server.gpu_problem" not in self.facts.values:
            self.facts.set("server.gpu_problem", line.quote, line)

    def on_fit_layers(self, line: Line) -> None:
        self._fitted_layers[line.text("id")] = line.count("layers")  # a MoE model is fitted in two passes
        self.plan.set("server.gpu_layers", sum(self._fitted_layers.values()), line)
        if line.value("overflowing"):
            self.plan.set("config.experts_on_cpu", True, line)

    def note_trial(self, line: Line) -> None:
        if len(self._first_trial) < 64 and self._first_trial.setdefault(line.text("id"), line) is line:
            rows = self._first_trial.values()
            self.plan.set("fit.kv", sum(row.count("context") for row in rows) * MIB or None, line)
            self.plan.set("fit.vram_free", sum(row.value("free") or 0 for row in rows) * MIB or None, line)

    def note_free_vram(self, device: str, line: Line) -> None:
        """A launcher lists its GPUs before a load, and again once it has made room. Of several, it may use some."""
        self._offered = device if self._offered in (None, device) else ""
        self.plan = self.plan.without("fit.vram_free")
        self.plan.set("fit.vram_free", size_in(line) if self._offered else None, line)

    def on_fit_unchanged(self, line: Line) -> None:
        on_gpus = [row for row in self._first_trial.values() if row.text("free")]
        if on_gpus and not any(row.count("model") for row in on_gpus):
            self.plan.set("server.gpu_layers", 0.0, on_gpus[0])
            self.note_gpu(on_gpus[0].text("id"), on_gpus[0])

    def forget_fit(self) -> None:
        self._fitted_layers, self._first_trial = {}, {}
        self.plan = self.plan.without("server.gpu_layers", "fit.")
        self.facts = self.facts.without("fit.context_wanted")

    def on_no_attention_kernel(self, line: Line) -> None:
        self._attention_kernels = None  # this line settles what the list of kernels only suggests
        self.facts.set("config.cache_types_native", False, line)
        self.facts.set("server.flash_attention", True, line)
        self.facts.set("server.gpu_found", True, line)
        for cache in "kv":
            self.plan.set(f"config.cache_type_{cache}", line.text(cache), line)

    def on_fit_context(self, line: Line) -> None:
        self.facts.set("fit.context_wanted", line.count("wanted"), line)
        self.plan = self.plan.without("fit.kv")

    def on_kv_offload(self, line: Line) -> None:
        self.facts.set("config.kv_offload", line.text("state") in ("1", "ON"), line)

    def on_slots(self, line: Line) -> None:
        self.facts.set("config.slots", line.value("slots") or None, line)
        self.facts.set("config.slot_context", line.value("context") or None, line)

    def on_cache_ram(self, line: Line) -> None:
        self.facts.set("config.cache_ram", (line.value("size") or 0) * MIB, line)

    def on_loading(self, line: Line) -> None:
        self.path = line.text("path")

    def on_command(self, line: Line) -> None:
        # It is logged without quotes, so a path with spaces ends only at the next flag.
        parts = _BEFORE_A_FLAG.split(line.text("command") or "")
        options = flags.read_options([word for part in parts for word in part.split(maxsplit=1)], {})
        self.path = line.text("path") or options.get("model")
        for name, value in flags.config_signals(options, complete=False).items():
            self.plan.set(name, value, line)

    def note_path(self, path: str | None) -> None:
        self.facts.set("server.platform", "windows" if re.match(r"[A-Za-z]:[\\/]", path or "") else None)

    def note_attention_kernels(self, facts: Facts) -> None:
        """CUDA and ROCm builds have flash attention for only some pairs of cache types."""
        types = [facts.values.get(f"config.cache_type_{cache}") for cache in "kv"]
        if (kernels := self._attention_kernels) and all(types):
            is_native = kernels == "all" or "-".join(map(str, types)).replace("f32", "f16") in kernels.split(",")
            facts.set("config.cache_types_native", is_native, *facts.lines("config.cache_type_k"))

    def note_gpu(self, device: str | None, line: Line) -> None:
        self.facts.set("server.gpu_found", True, line)
        self.facts.set("server.backend", backend_of(device or ""), line)
