"""Ollama's own log lines, and what they mean."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from llama_watchdog.runtimes.interface import Row
from llama_watchdog.runtimes.machine import gpu_variables

if TYPE_CHECKING:
    from llama_watchdog.runtimes.log.matcher import Line
    from llama_watchdog.runtimes.log.run import Run

_CUDA_UNKNOWN_ERROR = 999

_DROPPED = (
    r"CUDA GPU is too old|amdgpu too old|NVIDIA driver too old|AMD driver is too old|dropping ROCm device"
    r"|skipping CUDA device"
)
_LEFT_OUT = "dropping integrated GPU"
_PATH = r'"?(?P<path>(?<=")[^"]{1,400}|[^"\s]{1,400})'  # in quotes if it has a space
_RUNNER_URL = r'Post \\?"http://[\d.]+:#/(?:completion|embeddings?|load|v\d/[\w/]+)\\?"'
_HUNG_UP = r"(?:unexpected )?EOF|connection (?:reset|refused)|forcibly closed|actively refused"

# A [GIN] line, from after its time. Go writes a duration as 1h2m3s, 58.9s, 616.5ms or 45.2µs.
_AFTER_GIN_TIME = r"(?<=\[GIN\]\s\d{4}/\d\d/\d\d\s-\s\d\d:\d\d:\d\d\s)"
_DURATION = r"(?:(?P<hours>#)h)?(?:(?P<minutes>#)m)?(?:(?P<seconds>~)s|(?P<ms>~)ms|(?P<microseconds>~)[^\s\d|]{1,4}s)"
_INFERENCE = r"/(?:api|v\d)/(?:chat|generate|(?:chat/)?completions|responses|messages|(?P<embedding>embed(?:dings)?))"


def _on_gpu(run: Run, line: Line) -> None:
    if line.text("library") == "cpu":
        run.startup.on_no_device(line)
    else:
        _forget_left_out(run)
        run.startup.gpus.note_unnumbered(line)
        run.startup.note_gpu(line.text("library"), line)


def _on_config(run: Run, line: Line) -> None:
    """The line lists unset variables as empty. It may hold a proxy's password, so no more of it is matched."""
    variables = dict(re.findall(r"[\[ ]([A-Z_]+):([^\s\]]+)", line.match.string))
    run.startup.facts.set("config.gpu_variables", gpu_variables(variables), line)
    run.startup.note_path(variables.get("OLLAMA_MODELS"))


def _on_no_gpu(run: Run, line: Line) -> None:
    if line.text("problem"):
        _forget_left_out(run)
    run.startup.on_no_gpu(line)


def _on_failed_search(run: Run, line: Line) -> None:
    _on_no_gpu(run, line)
    if "before timeout" in line.match.string and not run.startup.gpu_found:
        run.startup.facts.set("server.gpu_problem", "Its search for GPUs timed out.", line)


def _on_left_out(run: Run, line: Line) -> None:
    if not run.startup.gpu_found:
        run.startup.on_no_gpu(line)


def _forget_left_out(run: Run) -> None:
    """An integrated GPU matters only where there is no card, working or not."""
    if _LEFT_OUT in str(run.startup.facts.values.get("server.gpu_problem")):
        run.startup.facts = run.startup.facts.without("server.gpu_problem")


def _on_gpu_memory(run: Run, line: Line) -> None:
    if not run.has_served:
        run.startup.note_free_vram(line.words("id"), line)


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
    run.reported.facts.set("config.batch", line.count("batch") or None, line)
    run.reported.facts.set("config.context", line.count("context") or None, line)
    run.reported.facts.set("config.slots", line.value("slots") or None, line)
    run.reported.facts.set("config.threads", line.value("threads") or None, line)
    if slots := line.value("slots"):
        run.tasks.runs_in_parallel = slots > 1
        run.reported.facts.set("config.slot_context", line.count("context") // slots or None, line)
    for cache in "kv":
        run.reported.facts.set(f"config.cache_type_{cache}", line.text("cache") or None, line)
    run.reported.on_flash_attention(line)
    if line.text("operation") in ("fit", "commit"):  # allocations that failed before this were trials
        run.troubles.clear()
    if line.text("operation") == "commit" and line.text("on_gpu") is not None:
        run.startup.plan.set("server.gpu_layers", float(line.text("on_gpu") or 0), line)


def _on_layers(run: Run, line: Line) -> None:
    run.reported.facts.set("model.layers", line.count("layers"), line)


def _on_model(run: Run, line: Line) -> None:
    run.reported.general_name = line.words("name") or line.words("word") or None
    run.reported.facts.set("model.quantization", line.text("type"), line)
    run.reported.facts.set("model.architecture", line.text("arch"), line)


def _on_command(run: Run, line: Line) -> None:
    """The port tells which of several runners the lines that follow are about."""
    run.startup.plan = run.startup.plan.without("config.pooling")  # early versions pass --embedding to every model
    if port := re.search(r"(?:--port |port=)(\d{1,5})\b", line.match.string[line.match.start() :]):
        run.port = int(port[1])


def _on_mlx_runner(run: Run, line: Line) -> None:
    run.alias = line.text("path")
    _on_command(run, line)


def _on_own_runner(run: Run, line: Line) -> None:
    if "server.logs_cache_hits" not in run.tasks.facts.values:
        run.tasks.facts.set("server.logs_cache_hits", False, line)


def _on_cache_hits(run: Run, line: Line) -> None:
    run.tasks.facts.set("server.logs_cache_hits", True, line)


def _on_logged_prompt(run: Run, line: Line) -> None:
    run.startup.on_debug_line(line)


def _on_cut_prompt(run: Run, line: Line) -> None:
    run.tasks.facts.set("server.cut_prompt", line.count("tokens"), line)


def _on_answered(run: Run, line: Line) -> None:
    run.tasks.facts.values.pop("server.cut_prompt", None)


def _on_buffer(run: Run, line: Line) -> None:
    run.reported.report_buffer(line)


def _on_load_timeout(run: Run, line: Line) -> None:
    run.troubles.failure = run.troubles.failure or "Ollama gave up waiting for the load"


def _on_runner_died(run: Run, line: Line) -> None:
    how = line.words("how")
    run.troubles.note_causes(line)
    is_killed = how == "signal: killed" or (how == "exit status 1" and run.has_served)  # the second on Windows
    if is_killed and not line.text("in_load"):
        # Ollama kills a runner to unload it, though never one that is at work.
        if run.tasks.busy:
            run.troubles.note_end(how, line)
    elif how.startswith(("error", "cudaMalloc", "this model", "exit status 1")):
        run.troubles.on_load_failed(line)
    else:
        run.troubles.note_end(how, line)


def _on_runner_missed(run: Run, line: Line) -> None:
    """Ollama wanted to use this runner again, so it was not Ollama that ended it."""
    run.troubles.note_end(line.words("how"), line)


def _on_runner_gone(run: Run, line: Line) -> None:
    run.troubles.note_death(f"none; its connection to Ollama broke ({line.words('how')})", line)


# fmt: off
ROWS = (
    Row("answered", rf'{_AFTER_GIN_TIME}\| (?P<status>#) \| {_DURATION} \|(?: (?P<client>[\da-f.:]{{2,45}}) |[^|]{{0,60}})\| POST "{_INFERENCE}(?=["?])', _on_answered),
    Row("prompt_taken", r'msg="loading cache slot" id=# cache=# prompt=(?P<tokens>#) used=(?P<cached>#)', _on_cache_hits),
    Row("prompt_taken", r'msg="cache (?:hit|miss)" (?:seq=# )?total=(?P<tokens>#) matched=(?P<matched>#) cached=(?P<cached>#) left=#', _on_cache_hits),
    Row("prompt_read", r'msg="Prompt processing progress" processed=(?P<tokens>#) total=#'),
    Row("runner_drafts", r'msg="speculative decode stats" (?:iterations=# )?drafted=(?P<drafted>#) accepted=(?P<accepted>#)\b'),
    Row("overflow", r'msg="(?P<truncated>truncating input prompt)" limit=# prompt=(?P<tokens>#)', _on_cut_prompt),
    Row("overflow", r'msg="(?P<truncated>truncating (?:input|native chat) messages)'),
    Row("overflow", r'msg="context limit hit - (?P<shifted>shifting)'),

    # Ollama lists the hardware once, for all its runners.
    Row("launcher_config", r'(?:msg="|INFO )server config(?="? env=)', _on_config, starts=True, lasts=True),
    Row("ollama_gpu", r'msg="inference compute" .*?library=(?P<library>\w+)(?:.*?(?:description|name)="(?P<name>[^"]{0,80})")?', _on_gpu, lasts=True),
    Row("ollama_no_gpu", r'msg="no compatible GPUs were discovered', _on_no_gpu, lasts=True),
    Row("ollama_no_gpu", r"(?P<problem>cuda driver library init failure: #|(?:cudart|cuda) init failure: #|amdgpu is not supported)", _on_no_gpu, lasts=True),
    Row("ollama_no_gpu", r'msg="(?P<problem>failure during (?:llama-server )?GPU discovery)', _on_failed_search, lasts=True),
    Row("ollama_no_gpu", rf'msg="(?:\[#\] )?(?P<problem>{_DROPPED})(?:" .*?required_driver="?[\w.]+)?', _on_no_gpu, lasts=True),
    Row("ollama_left_out", rf'msg="(?P<problem>{_LEFT_OUT})(?:; to enable, set \w+=#)?', _on_left_out, lasts=True),
    Row("ollama_cuda_error", r"(?:cudaSetDevice err:|cuInit err:|library failed to get device context) (?P<code>#)", _on_cuda_error, lasts=True),

    Row("ollama_gpu_memory", r'msg="gpu memory" id=(?P<id>\S{1,80}) .{0,60}?free="(?P<size>~) (?P<unit>[MG]iB)"', _on_gpu_memory),
    Row("ollama_plan", r'msg="?offload\b.*? layers.model=(?P<layers>#) layers.offload=(?P<on_gpu>#)\b', _on_plan, starts=True),
    Row("ollama_load_request", r'request="\{Operation:(?P<operation>\w+) .*?(?:Parallel:(?P<slots>#) )?BatchSize:(?P<batch>#) FlashAttention:(?P<state>\w+) KvSize:(?P<context>#)(?: KvCacheType:(?P<cache>\w{0,8}) NumThreads:(?P<threads>#))?(?:.*? GPULayers:(?P<on_gpu>\d{0,5})\[)?', _on_load_request),
    Row("cpu_features", r"msg=system(?= (?:[A-Za-z]+\.#\.\S+ )*CPU\.#\.)"),
    Row("ollama_layers", r'msg="loading model" "model layers"=(?P<layers>#)\b', _on_layers),
    Row("ollama_model", r'msg="" architecture=(?P<arch>\w{1,40}) file_type=(?P<type>\w+) name=(?:"(?P<name>[^"]{0,80})"|(?P<word>\S{1,80}))', _on_model),
    Row("ollama_buffer", r'msg="(?P<use>model weights|kv cache|compute graph)" (?:device|buffer|backend)=(?P<device>\w+) (?:buffer_type=\w+ )?size="(?P<size>~) (?P<unit>[MG]iB)"', _on_buffer),
    Row("ollama_runner_died", r'(?:msg="[\w\s]{1,40}" error=")?llama(?: runner|-server) (?P<in_load>process has )?terminated(?:: |" error=")(?P<how>[\w\s:()-]{1,80})', _on_runner_died),
    Row("ollama_runner_missed", r'msg="llama(?: runner|-server) process no longer running" .*?string="(?P<how>[\w\s:()-]{1,80})', _on_runner_missed),
    Row("ollama_runner_gone", rf'msg="[\w\s:-]{{1,80}}(?:" error="[\w\s:]{{0,40}})?{_RUNNER_URL}: [^"]{{0,120}}?(?P<how>{_HUNG_UP})', _on_runner_gone),
    Row("port_taken", r"Error: listen tcp \S{1,60}: bind: (?:address already in use|Only one usage)"),
    Row("load_failed", r"(?P<memory>model requires more system memory) \(~ [MG]iB\) than is available \(~ [MG]iB\)"),
    Row("command", r'msg="starting (?:llama.server|runner)" cmd="(?P<command>[^"]* --model [^"]*)"', _on_command, starts=True),
    Row("command", f'msg="using llama-server for model" model={_PATH}', starts=True),
    Row("command", f'msg="starting mlx runner subprocess" .*?model={_PATH}', _on_mlx_runner, starts=True),
    Row("ollama_own_runner", r'msg="starting (?:go runner|ollama engine)"', _on_own_runner),
    Row("ollama_debug_level", r"msg=subprocess(?= [A-Z_]+=)", _on_cache_hits),
    Row("ollama_logged_prompt", r'msg="(?:completion|chat|generate|embedding) request" (?:images=# )?(?:prompt(?==")|input(?==))', _on_logged_prompt),
    Row("ready", r'msg="mlx runner is ready'),
    Row("load_awaited", r'msg="waiting for llama(?: runner|-server) to start responding'),
    Row("ready", r'msg="llama(?: runner|-server) started in (?P<seconds>~) seconds'),
    Row("load_timeout", r'msg="error loading llama server" error="timed out waiting for llama(?: runner|-server) to start', _on_load_timeout),
    Row("recovered", r"model layout did not fit, applying backoff"),
    Row("killed_for_memory", r"[Oo]ut of memory: Killed process # \(ollama[\w-]*\)", generic=True),
)
# fmt: on
