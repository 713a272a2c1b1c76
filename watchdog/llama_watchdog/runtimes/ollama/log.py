"""Ollama's own log lines, and what they mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llama_watchdog.runtimes.interface import Row

if TYPE_CHECKING:
    from llama_watchdog.runtimes.log.matcher import Line
    from llama_watchdog.runtimes.log.run import Run

_CUDA_UNKNOWN_ERROR = 999


def _on_gpu(run: Run, line: Line) -> None:
    if line.text("library") == "cpu":
        run.startup.on_no_device(line)
    else:
        run.startup.gpus = run.startup.gpus or {"": line.words("name") or "GPU"}
        run.startup.note_gpu(line.text("library"), line)


def _on_no_gpu(run: Run, line: Line) -> None:
    run.startup.on_no_gpu(line)


def _on_cuda_error(run: Run, line: Line) -> None:
    """Ollama tries CUDA on every machine, so the other codes only say that there is no such card."""
    if line.count("code") == _CUDA_UNKNOWN_ERROR:
        run.startup.on_no_device(line)
        run.startup.facts.set("server.gpu_problem", f"CUDA fails with an unknown error ({line.quote})", line)


def _on_plan(run: Run, line: Line) -> None:
    run.startup.plan.set("server.gpu_layers", min(line.count("on_gpu"), line.count("layers")), line)
    run.startup.plan.set("model.layers", line.count("layers"), line)
    if line.count("on_gpu"):
        run.startup.note_gpu(line.match[0], line)


def _on_load_request(run: Run, line: Line) -> None:
    if line.text("operation") in ("fit", "commit"):  # allocations that failed before this were trials
        run.troubles.clear()


def _on_load_timeout(run: Run, line: Line) -> None:
    run.troubles.failure = run.troubles.failure or "Ollama gave up waiting for the load"


def _on_runner_died(run: Run, line: Line) -> None:
    how = line.words("how")
    run.troubles.note_causes(line)
    if how.startswith(("error", "cudaMalloc", "this model", "exit status 1")):
        run.troubles.on_load_failed(line)
    else:
        run.troubles.note_end(how, line)


# fmt: off
ROWS = (
    Row("overflow", r'msg="(?P<truncated>truncating input prompt)" limit=# prompt=(?P<tokens>#)'),
    Row("overflow", r'msg="(?P<truncated>truncating (?:input|native chat) messages)'),
    Row("overflow", r'msg="context limit hit - (?P<shifted>shifting)'),

    # Ollama lists the hardware once, for all its runners.
    Row("ollama_gpu", r'msg="inference compute" .*?library=(?P<library>\w+)(?:.*?(?:description|name)="(?P<name>[^"]{0,80})")?', _on_gpu, lasts=True),
    Row("ollama_no_gpu", r'msg="no compatible GPUs were discovered', _on_no_gpu, lasts=True),
    Row("ollama_no_gpu", r"(?P<problem>cuda driver library init failure: #|(?:cudart|cuda) init failure: #|amdgpu is not supported)", _on_no_gpu, lasts=True),
    Row("ollama_no_gpu", r'msg="(?P<problem>failure during (?:llama-server )?GPU discovery)', _on_no_gpu, lasts=True),
    Row("ollama_no_gpu", r'msg="(?:\[#\] )?(?P<problem>CUDA GPU is too old|amdgpu too old)', _on_no_gpu, lasts=True),
    Row("ollama_cuda_error", r"(?:cudaSetDevice err:|cuInit err:|library failed to get device context) (?P<code>#)", _on_cuda_error, lasts=True),

    Row("ollama_plan", r'msg="?offload\b.*? layers.model=(?P<layers>#) layers.offload=(?P<on_gpu>#)\b', _on_plan, starts=True),
    Row("load_settings", r'request="\{Operation:(?P<operation>\w+) .*?BatchSize:(?P<batch>#) FlashAttention:(?P<state>\w+) KvSize:(?P<context>#)', _on_load_request),
    Row("buffer", r'msg="(?P<use>model weights|kv cache|compute graph)" (?:device|buffer)=(?P<device>\w+) size="(?P<size>~) (?P<unit>[MG]iB)"'),
    Row("ollama_runner_died", r'(?:msg="[\w\s]{1,40}" error=")?llama(?: runner|-server) (?:process has )?terminated(?:: |" error=")(?P<how>[\w\s:()-]{1,80})', _on_runner_died),
    Row("load_failed", r"(?P<memory>model requires more system memory) \(~ [MG]iB\) than is available \(~ [MG]iB\)"),
    Row("command", r'msg="starting (?:llama.server|runner)" cmd="(?P<command>[^"]* --model [^"]*)"', starts=True),
    Row("command", r'msg="using llama-server for model" model="?(?P<path>[^"\s]{1,400})', starts=True),
    Row("load_awaited", r'msg="waiting for llama(?: runner|-server) to start responding'),
    Row("ready", r'msg="llama(?: runner|-server) started in (?P<seconds>~) seconds'),
    Row("load_timeout", r'msg="error loading llama server" error="timed out waiting for llama(?: runner|-server) to start', _on_load_timeout),
    Row("recovered", r"model layout did not fit, applying backoff"),
    Row("killed_for_memory", r"[Oo]ut of memory: Killed process # \(ollama[\w-]*\)", generic=True),
)
# fmt: on
