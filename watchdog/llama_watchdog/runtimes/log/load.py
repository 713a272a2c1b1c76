"""One model load: where its layers and buffers went, and the settings of its context."""

import math
import re

from llama_watchdog.model.units import GIB, MIB
from llama_watchdog.runtimes.log.facts import Facts
from llama_watchdog.runtimes.log.matcher import Line

_CONTEXT_KEYS = {
    "n_ctx": "config.context",
    "n_ctx_seq": "config.slot_context",
    "n_ctx_per_seq": "config.slot_context",
    "n_batch": "config.batch",
    "n_ubatch": "config.ubatch",
    "n_seq_max": "config.slots",
}
_MODEL_KEYS = {
    "n_ctx_train": "model.trained_context",
    "n_expert": "model.experts",
    "n_expert_used": "model.experts_used",
}
_MULTIPLES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_USES = {"model": "weights", "model weights": "weights", "KV": "kv", "kv cache": "kv", "compute graph": "compute"}
_STATES = {"0": "off", "false": "off", "disabled": "off", "1": "on", "true": "on", "enabled": "on", "auto": "auto"}
_SIZES = ("fit.weights", "fit.kv", "fit.compute")
_HOST_BUFFER = re.compile(r"CPU|Host|AMX|BLAS|KLEIDIAI")
_BACKENDS = ("cuda", "rocm", "vulkan", "metal", "sycl", "opencl", "musa")

_NEARLY_ALL = 0.95
_MOST_EXPERTS = 0.97  # of the weights, since the other tensors are quantised less
_MOE_ON_CPU_SHARE = 0.3  # of the weights: an embedding table alone is less


def backend_of(device: str) -> str | None:
    """From a device's or buffer's name, such as CUDA0 or Vulkan_Host."""
    name = device.lower().replace("mtl", "metal").replace("oneapi", "sycl")
    return next((backend for backend in _BACKENDS if backend in name), None)


def size_in(line: Line) -> float:
    return (line.value("size") or 0.0) * (GIB if str(line.text("unit")).startswith("G") else MIB)


class Load:
    """The handlers for one block of load lines. `--fit` prints such a block for each trial, and a draft model too."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.general_name: str | None = None
        self.is_trial = False
        self.is_complete = False
        self.is_old_build = False  # its -fa takes no value
        self._devices: dict[str, Line] = {}  # those that it says it uses
        self._holders: dict[str, None] = {}  # the GPUs that got weights
        self._widths: dict[str, float] = {}
        self._listed_use: str | None = None
        self._listed_devices: set[str | None] = set()

    @property
    def is_real(self) -> bool:
        placed = self.facts.values.keys() & {"server.gpu_layers", "fit.weights_cpu", "fit.weights_gpu"}
        return bool(placed) and not self.is_trial

    @property
    def devices(self) -> list[str]:
        return list(self._devices or self._holders)

    def next_block(self) -> "Load":
        """Most builds name their devices just before the line that opens a block."""
        load = Load()
        for line in self._devices.values():
            load.on_device_in_use(line)
        return load

    def on_device_in_use(self, line: Line) -> None:
        self._devices[str(line.text("id"))] = line
        names, free = zip(*((each.words("name"), each.count("free")) for each in self._devices.values()), strict=True)
        self.facts.set("fit.vram_free", sum(free) * MIB, line)
        self.facts.set("fit.vram_split", ",".join(f"{each:.0f}" for each in free) if len(free) > 1 else None, line)
        self.facts.set("server.devices", " + ".join(names), line)

    def on_model_size(self, line: Line) -> None:
        self.facts.set("model.size", size_in(line), line)
        self.facts.set("model.bits_per_weight", line.value("bits"), line)

    def on_model_text(self, line: Line) -> None:
        text = line.words("text")
        if line.text("key") == "general.name":
            self.general_name = text
        else:
            self.facts.set("model.architecture" if line.text("key") == "arch" else "model.quantization", text, line)

    def on_model_number(self, line: Line) -> None:
        if line.text("key") in ("n_layer", "n_layer_all"):  # the second comes later, and includes MTP blocks
            self.facts.set("model.layers", line.count("number") + 1, line)  # the output layer counts too
        else:
            self.facts.set(_MODEL_KEYS[str(line.text("key"))], line.count("number"), line)

    def on_model_parameters(self, line: Line) -> None:
        self.facts.set("model.parameters", (line.value("number") or 0) * _MULTIPLES[line.words("unit")] or None, line)

    def on_model_width(self, line: Line) -> None:
        self._widths[line.words("key")] = line.count("number")

    def on_offloaded(self, line: Line) -> None:
        self.facts.set("server.gpu_layers", line.count("on_gpu"), line)
        self.facts.set("model.layers", line.count("layers"), line)

    def on_layer_on_cpu(self, line: Line) -> None:
        self.facts.set("server.layer_on_cpu", True, line)

    def on_experts_on_cpu(self, line: Line) -> None:
        self.facts.set("config.experts_on_cpu", True, line)

    def on_buffer(self, line: Line) -> None:
        device, use = str(line.text("device")), line.words("use") or "model"
        use, size = _USES.get(use, use), size_in(line)
        if use == "weights":
            self.is_trial = size == 0 and not _weights(self.facts)
            self._holders |= {} if _HOST_BUFFER.search(device) else {device.removesuffix("_Split"): None}
        if use in ("weights", "kv", "compute"):
            self.facts.add(f"fit.{use}_{'cpu' if _HOST_BUFFER.search(device) else 'gpu'}", size, line)
        if device.startswith("RPC"):
            self.facts.set("config.rpc", True, line)
        if "Host" in device:
            self.facts.add("fit.pinned", size, line)
        self.facts.set("server.backend", backend_of(device), line)

    def report_buffer(self, line: Line) -> None:
        """A launcher lists the buffers of each use anew for each layout that it tries. The last list holds."""
        use, device = _USES[line.words("use")], line.text("device")
        if use != self._listed_use or device in self._listed_devices:
            self._listed_use, self._listed_devices = use, set()
            stale = ("fit.weights", "fit.pinned", "server.backend") if use == "weights" else (f"fit.{use}",)
            self.facts = self.facts.without(*stale)
            self._holders = {} if use == "weights" else self._holders
        self._listed_devices.add(device)
        self.on_buffer(line)

    def on_context(self, line: Line) -> None:
        self.facts.set(_CONTEXT_KEYS[str(line.text("key"))], line.count("number") or None, line)

    def on_flash_attention(self, line: Line) -> None:
        self.is_old_build = line.text("state") in ("0", "1")
        self.facts.set("config.flash_attention", _STATES.get(str(line.text("state")).lower()), line)
        if self.facts.values.get("config.flash_attention") in ("on", "off"):
            self.facts.set("server.flash_attention", self.facts.values["config.flash_attention"] == "on", line)

    def on_flash_attention_settled(self, line: Line) -> None:
        self.facts.set("server.flash_attention", line.text("state") == "enabled", line)

    def on_kv_cache(self, line: Line) -> None:
        self.facts.add("fit.kv", size_in(line), line)  # a sliding-window model has two caches
        self.facts.set("config.cache_type_k", line.text("k"), line)
        self.facts.set("config.cache_type_v", line.text("v"), line)

    def on_splits(self, line: Line) -> None:
        self.facts.set("server.graph_splits", line.count("splits"), line)
        self.is_complete = True

    def settled(self, gpu_found: bool, reported: "Load") -> Facts:
        """The load's facts, and those that follow from several lines. A launcher's report fills the gaps."""
        measured = [use for use in _SIZES if any(name.startswith(use) for name in self.facts.values)]
        # The runner may have fallen back to the CPU, so its own weights overrule every reported buffer.
        overruled = ("fit.", "server.backend") if "fit.weights" in measured else measured
        facts = reported.facts.without(*overruled) | self.facts
        _settle_buffers(facts, gpu_found)
        weights = _weights(facts)
        if "model.size" not in facts.values and weights:
            facts.set("model.size", weights, *facts.lines("fit.weights_cpu", "fit.weights_gpu"))
        facts.set("model.expert_size", self._expert_size(facts))
        is_all_offloaded = facts.number("server.gpu_layers") == (facts.number("model.layers") or -1)
        has_much_on_cpu = (facts.number("fit.weights_cpu") or 0) > _MOE_ON_CPU_SHARE * weights
        if is_all_offloaded and has_much_on_cpu and facts.values.get("model.experts"):
            facts.set("config.experts_on_cpu", True, *facts.lines("fit.weights_cpu"))
        return facts

    def _expert_size(self, facts: Facts) -> float | None:
        """An expert has three matrices in each layer. That overshoots for hybrids, whose size then stays unknown."""
        size, parameters, experts, layers = (
            facts.number(f"model.{key}") for key in ("size", "parameters", "experts", "layers")
        )
        inner = (
            self._widths.get("n_ff_exp") or self._widths.get("expert_feed_forward_length") or self._widths.get("n_ff")
        )
        if not (size and parameters and experts and layers and inner):
            return None
        blocks = layers - 1 - self._widths.get("n_layer_dense_lead", 0)
        share = 3 * self._widths.get("n_embd", 0) * inner * experts * blocks / parameters
        return size * min(share, _MOST_EXPERTS) if 0.5 < share < 1 else None


def _weights(facts: Facts) -> float:
    return (facts.number("fit.weights_cpu") or 0) + (facts.number("fit.weights_gpu") or 0)


def _settle_buffers(facts: Facts, gpu_found: bool) -> None:
    values = facts.values
    has_gpu_side = "server.backend" in values or any(name.endswith("_gpu") for name in values)
    # Where a GPU was found and layers offloaded, its buffer lines may just have been cut from the excerpt.
    has_gpu_side = has_gpu_side or (gpu_found and "server.gpu_layers" in values)
    # A build with a GPU back end says how many layers it offloads before it lists the buffers.
    is_all_on_cpu = (facts.number("fit.weights_cpu") or 0) > _NEARLY_ALL * (facts.number("model.size") or math.inf)
    is_silent = is_all_on_cpu and not gpu_found and "server.gpu_layers" not in values
    if (
        "fit.weights_cpu" in values
        and (values.keys() & {"fit.kv_cpu", "fit.compute_cpu"} or is_silent)
        and not has_gpu_side
    ):
        # A build without a GPU back end may still print "offloaded 33/33".
        facts.set("server.gpu_layers", 0.0, *facts.lines("fit.weights_cpu"))
        facts.set("server.backend", "cpu", *facts.lines("fit.weights_cpu"))
        facts.set("server.gpu_found", False if is_silent else None, *facts.lines("fit.weights_cpu"))
    for one, other in (("fit.kv_cpu", "fit.kv_gpu"), ("fit.kv_gpu", "fit.kv_cpu")):
        if one in values and other not in values:
            facts.set(other, 0.0)
    if "fit.kv" not in values and "fit.kv_cpu" in values:
        total = float(values["fit.kv_cpu"]) + float(values["fit.kv_gpu"])
        facts.set("fit.kv", total, *facts.lines("fit.kv_cpu", "fit.kv_gpu"))
