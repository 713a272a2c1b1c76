"""`watchdogctl report` as Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass

from llama_watchdog.cli.views.analyze import speed_row
from llama_watchdog.cli.views.status import describe_expected, describe_request, former_model, layers_on_gpu
from llama_watchdog.model.phrases import joined, phrases
from llama_watchdog.model.report import Report, ServerReport
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import printable
from llama_watchdog.notify.dialects import markdown_text
from llama_watchdog.pipeline.requests import SpeedBand
from llama_watchdog.pipeline.wording import cost_lines, evidence_lines
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.runtimes.shell import shell_line

_SETTINGS = (
    "context {context}|context {slot_context} a slot",
    "slots {slots}",
    "batch {batch}",
    "ubatch {ubatch}",
    "threads {threads}",
    "flash attention {flash_attention}",
    "cache {cache_type_k}/{cache_type_v}",
)
_GPU = ("{name}", "VRAM {vram_used} of {vram_total}", "driver {driver}", "{temperature}", "limit {power_limit}")


@dataclass(frozen=True)
class Summary:
    version: str
    system: str
    cpu: str
    report: Report
    speeds: list[SpeedBand]


def markdown_lines(summary: Summary) -> Iterator[str]:
    report = summary.report
    yield f"{_text(report.answer.text)}\n"
    yield "### Hardware\n"
    memory = phrases("host", report.host, "cores {cpu_cores}", "threads {cpus}", "RAM {memory_total}")
    yield from _items({"System": summary.system, "CPU": joined([summary.cpu, memory])})
    for gpu in report.gpus:
        yield from _items({"GPU": phrases("gpu", gpu.values, *_GPU, "PCIe {link_generation} x{link_width}")})
    yield from [] if report.gpus else ["- GPU: none found"]
    for server in report.servers:
        yield from _server(server, report.time)
    if summary.speeds:
        yield "\n### Median speeds\n\n| Depth | Requests | Prefill | Decode | Model |\n|---|---|---|---|---|"
        yield from (f"| {' | '.join(map(_text, speed_row(band)))} |" for band in summary.speeds)
    yield "\n### Findings\n"
    for finding in report.findings:
        yield f"- **{finding.rule}** ({finding.severity}): {_text(finding.title)}"
        yield from (f"  - {_text(line)}" for line in (*evidence_lines(finding), *cost_lines(finding)))
    yield from [] if report.findings else ["- None."]
    yield from (
        f"- Not seen: {_text(problem)}" for problem in dict.fromkeys(each.problem for each in report.blind_spots)
    )
    yield f"\nMade by llama-watchdog {summary.version}, without names, folders and keys."


def _server(server: ServerReport, now: float) -> Iterator[str]:
    values, runtime = server.values, runtime_named(server.values.get("server.launcher"))
    yield f"\n### Server {_text(server.label)}{' (stopped)' * (values.get('server.state') == 'down')}\n"
    yield from _items(
        {
            "Build": phrases("server", values, "{build}", "{backend}"),
            "Started by": runtime.name if runtime.is_launcher else "",
            "Model": phrases("model", values, "{name}", "{quantization}", "{size}"),
            "Settings": phrases("config", values, *_SETTINGS),
            "Layers on the GPU": layers_on_gpu(values),
            "Memory": phrases("server", values, "RAM {memory}", "VRAM {vram}")
            + phrases("fit", values, ", KV cache {kv}"),
            "Speed": describe_expected(values),
            "Last request": _last_request(server, now),
        }
    )
    if server.command:
        yield f"\nIts command line:\n\n    {shell_line(server.command)}"


def _last_request(server: ServerReport, now: float) -> str:
    if not (request := server.last_request):
        return ""
    age = format_value(round(max(0, now - request.time)), SECONDS)
    return f"{describe_request(request)}{former_model(server)}, {age} ago"


def _items(values: dict[str, str]) -> Iterator[str]:
    return (f"- {name}: {_text(value)}" for name, value in values.items() if value)


def _text(text: str) -> str:
    return markdown_text(printable(text))
