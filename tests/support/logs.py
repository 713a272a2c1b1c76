"""Synthetic log text in llama.cpp's formats, and `analyze` run on it."""

import json

from click.testing import CliRunner

from llama_watchdog.cli.main import cli


def start(on_gpu=33, model="m.gguf", ubatch=512):
    return f"""\
ggml_cuda_init: found 1 CUDA devices:
build: 7000 (abcdef012) with GNU 13.3.0 for Linux x86_64
srv    load_model: loading model '/models/{model}'
llama_model_load_from_file_impl: using device CUDA0 (Some GPU) (0000:01:00.0) - 11000 MiB free
print_info: file size   = 4.58 GiB (4.89 BPW)
load_tensors: offloaded {on_gpu}/33 layers to GPU
load_tensors:        CUDA0 model buffer size =  4403.49 MiB
llama_context: n_ctx         = 8192
llama_context: n_ubatch      = {ubatch}
llama_kv_cache:      CUDA0 KV buffer size =  1024.00 MiB
llama_context: graph splits = 2
main: model loaded
"""


def timings(prompt=100, generated=50, prefill_rate=500.0, decode_rate=25.0):
    def row(label, tokens, rate):
        figures = f"{1000 * tokens / rate:10.2f} ms / {tokens:5} tokens ({1000 / rate:8.2f} ms per token, {rate:8.2f}"
        return f"{label:>16} = {figures} tokens per second)\n"

    return row("prompt eval time", prompt, prefill_rate) + row("eval time", generated, decode_rate)


def launch(slot=0, task=1):
    return f"slot launch_slot_: id {slot:2} | task {task} | processing task, is_child = 0\n"


def finish(slot=0, task=1, prompt=100, generated=50, cached=0, **rates):
    tag, depth = f"id {slot:2} | task {task} |", cached + prompt + generated - 1
    release = f"slot      release: {tag} stop processing: n_tokens = {depth}, truncated = 0\n"
    return f"slot print_timing: {tag} \n{timings(prompt, generated, **rates)}{release}"


def request(slot=0, task=1, **figures):
    return launch(slot, task) + finish(slot, task, **figures)


def run_analyze(log, *flags):
    data = log if isinstance(log, bytes) else log.encode()
    return CliRunner().invoke(cli, ["analyze", *flags, "-"], input=data, catch_exceptions=False)


def analyze(log):
    result = run_analyze(log, "--json")
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)


def rules_in(report):
    return {finding["rule"] for finding in report["findings"] if finding["severity"] != "info"}
