"""`watchdogctl report` as Markdown."""

from collections.abc import Iterator
from typing import Any

from llama_watchdog.cli.analyze_page import speed_row
from llama_watchdog.cli.phrases import phrases
from llama_watchdog.cli.status_page import describe_request
from llama_watchdog.notify.dialects import markdown_text
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.runtimes.shell import shell_line
from llama_watchdog.signals.wording import printable

Data = dict[str, Any]

_SETTINGS = (
    "context {context}|context {slot_context} a slot",
    "slots {slots}",
    "batch {batch}",
    "ubatch {ubatch}",
    "threads {threads}",
    "flash attention {flash_attention}",
    "cache {cache_type_k}/{cache_type_v}",
)


def markdown_lines(report: Data) -> Iterator[str]:
    yield "### Hardware\n"
    memory = phrases("host", report["host"], "cores {cpu_cores}", "threads {cpus}", "RAM {memory_total}")
    yield from _items({"System": report["system"], "CPU": ", ".join(filter(None, [report["cpu"], memory]))})
    for gpu in report["gpus"]:
        about = (
            "{name}",
            "VRAM {vram_used} of {vram_total}",
            "driver {driver}",
            "{temperature}",
            "limit {power_limit}",
        )
        yield from _items({"GPU": phrases("gpu", gpu, *about, "PCIe {link_generation} x{link_width}")})
    yield from [] if report["gpus"] else ["- GPU: none found"]
    for server in report["servers"]:
        yield from _server(server)
    if report["speeds"]:
        yield "\n### Median speeds\n\n| Depth | Requests | Prefill | Decode | Model |\n|---|---|---|---|---|"
        yield from (f"| {' | '.join(map(_text, speed_row(band)))} |" for band in report["speeds"])
    yield "\n### Findings\n"
    for finding in report["findings"]:
        yield f"- **{finding['rule']}** ({finding['severity']}): {_text(finding['title'])}"
        yield from (f"  - {_text(line)}" for line in finding["evidence"])
    yield from [] if report["findings"] else ["- None."]
    yield from (f"- Not seen: {_text(problem)}" for problem in dict.fromkeys(report["blind_spots"]))
    yield f"\nMade by llama-watchdog {report['version']}, without names, folders and keys."


def _server(server: Data) -> Iterator[str]:
    yield f"\n### Server {_text(server['name'])}\n"
    layers = (server["gpu_layers"], server["model"]["layers"])
    yield from _items(
        {
            "Build": phrases("server", server, "{build}", "{backend}"),
            "Started by": server["launcher"] if runtime_named(server["launcher"]).is_launcher else "",
            "Model": phrases("model", server["model"], "{name}", "{quantization}", "{size}"),
            "Settings": phrases("config", server["config"], *_SETTINGS),
            "Layers on the GPU": "" if None in layers else "{} of {}".format(*layers),
            "Memory": phrases("server", server, "RAM {memory}", "VRAM {vram}")
            + phrases("fit", server["fit"], ", KV cache {kv}"),
            "Last request": server["last_request"] and describe_request(server["last_request"]),
        }
    )
    if server.get("command"):
        yield f"\nIts command line:\n\n    {shell_line(server['command'])}"


def _items(values: Data) -> Iterator[str]:
    return (f"- {name}: {_text(value)}" for name, value in values.items() if value)


def _text(text: str) -> str:
    return markdown_text(printable(text))
