"""The signals of a snapshot as metrics. Names are derived from the catalogue, and are a public contract."""

from llama_watchdog.model import units
from llama_watchdog.model.catalogue import SIGNALS, Signal
from llama_watchdog.model.export import SERVER_GROUPS, export
from llama_watchdog.model.report import GpuReport, Report, ServerReport
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.units import Value
from llama_watchdog.web.metrics_page import Labels, Page

_SUFFIXES = {
    units.BOOLEAN: "",
    units.NUMBER: "",
    units.TEXT: "",
    units.SHARE: "_ratio",
    units.RATIO: "_ratio",
    units.BYTES: "_bytes",
    units.SECONDS: "_seconds",
    units.CELSIUS: "_celsius",
    units.WATTS: "_watts",
    units.HERTZ: "_hertz",
    units.TOKENS: "_tokens",
    units.TOKEN_RATE: "_tokens_per_second",
    units.BYTE_RATE: "_bytes_per_second",
    units.PER_SECOND: "_per_second",
}
# Where the derived name would break Prometheus's conventions.
_RENAMED = {
    "server.gpu_count": "server_gpus",  # `_count` is a histogram's
    "server.disk_read_total": "server_disk_read_bytes",  # a counter, whose `_total` comes last
    "model.bits_per_weight": "model_bytes_per_weight",  # bits are no base unit
}
_SCALED = {"model.bits_per_weight": (1 / 8, "Bytes for each weight, on average.")}
_COUNTERS = ("server.disk_read_total",)
_NOT_QUANTITIES = ("server.pid", "server.started", "gpu.index")
# The text signals that become labels. Others, such as error messages, change often and would make series without end.
_INFO = {
    "host": ("name", "power_profile"),
    "gpu": ("name", "index", "driver", "cuda_version"),
    "server": ("build",),
    "config": ("cache_type_k", "cache_type_v"),
    "model": ("quantization",),
}
# An idle card is read every 30 s, or not at all. Once its reading is stale, only the lasting facts are exported.
_FRESH_FOR = 90.0
_LASTING = (*_INFO["gpu"], "vendor", "asleep", "fault", "xid", "unified_memory", "mig", "vram_total", "clock_max")


def metric_name(signal: Signal) -> str:
    name, suffix = signal.name.replace(".", "_"), _SUFFIXES[signal.unit]
    if suffix.endswith("_per_second"):
        name = name.replace("_rate", "")
    return _RENAMED.get(signal.name) or name.removesuffix(suffix) + suffix


def add_signals(page: Page, report: Report) -> None:
    _add_group(page, "host", report.host, {})
    for gpu in report.gpus:
        _add_gpu(page, gpu)
    for server in report.servers:
        _add_server(page, server)


def _add_gpu(page: Page, gpu: GpuReport) -> None:
    labels = {"gpu": gpu.id}
    page.gauge("gpu_reading_age_seconds", "How long ago the card was last read.", labels, gpu.age)
    lasting = {name: value for name, value in gpu.values.items() if name.removeprefix("gpu.") in _LASTING}
    _add_group(page, "gpu", lasting if (gpu.age or 0) > _FRESH_FOR else gpu.values, labels)


def _add_server(page: Page, server: ServerReport) -> None:
    labels = {"server": server.name, "model": server.values.get("model.name")}
    for group in ("server", *SERVER_GROUPS):
        _add_group(page, group, server.values, labels)
    for gpu in str(server.values.get("server.gpus", "")).split():
        page.gauge("server_gpu_info", "The server uses this GPU.", labels | {"gpu": gpu}, 1)
    for figure in str(server.values.get("server.estimated", "")).split():
        page.gauge("server_estimated", "This live speed is an estimate.", labels | {"figure": figure}, 1)
    if request := server.last_request:
        labels |= {"model": request.model or labels["model"]}
        for figure in request.estimated:
            page.gauge("last_request_estimated", "This figure of it is an estimate.", labels | {"figure": figure}, 1)
        page.gauge("last_request_timestamp_seconds", "When the last request ended.", labels, request.time)
        _add_group(page, "request", request.values, labels)


def _add_group(page: Page, group: str, values: Values, labels: Labels) -> None:
    exported = known(export(group, values))
    for key, value in exported.items():
        if (name := f"{group}.{key}") not in _NOT_QUANTITIES:
            _add_signal(page, SIGNALS[name], value, labels)
    if facts := {key: exported[key] for key in _INFO.get(group, ()) if key in exported}:
        page.gauge(f"{group}_info", f"Facts about the {group}, as labels.", {**labels, **facts}, 1)


def _add_signal(page: Page, signal: Signal, value: Value, labels: Labels) -> None:
    # The plain names of a request's signals belong to the histograms and counters.
    name = ("last_" if signal.name.startswith("request.") else "") + metric_name(signal)
    if signal.unit == units.TEXT:
        label = signal.name.partition(".")[2]
        for choice in signal.choices:
            page.gauge(name, signal.meaning, {**labels, label: choice}, value == choice)
    elif signal.name in _COUNTERS:
        page.counter(name, signal.meaning, labels, float(value))
    else:
        scale, meaning = _SCALED.get(signal.name, (1, signal.meaning))
        page.gauge(name, meaning, labels, float(value) * scale)
