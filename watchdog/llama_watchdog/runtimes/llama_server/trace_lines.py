"""Takes out of a server's output the lines that `run` has added by raising its level to 4.

The server marks them no differently from its other news, so they are known by their words. Warnings and errors are
never among them, and neither is what an abort prints.
"""

import re

from llama_watchdog.runtimes.llama_server.additions import LogStyle

_LINE = re.compile(rb"(?:\[ ?\d+\] )?(?:[\d.]+ (?P<level>[DIWE]) )?(?P<text>.*)", re.DOTALL)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_CONTINUED = re.compile(rb"\t\w+ = |\.+\s*$")  # the sampler's parameters, and the dots of a load

_OF_THE_LIBRARY = (
    rb"(?:llama_\w+|ggml_\w+|print_info|load|load_tensors|create_tensor|sched_reserve|graph_reserve|resolve_fused_ops"
    rb"|common_fit_params|common_memory_breakdown_print|common_params_print_info): "
)
_TRACE = {
    LogStyle.REDUCED: re.compile(
        _OF_THE_LIBRARY + rb"|common_params_fit_impl: (?!projected to use \d+ MiB of host)|common_init_result: added "
        rb"|srv  log_server_r: |slot .*\| (?:sampler (?:chain|params):|new prompt,|cached n_tokens =|init sampler,)"
    ),
    LogStyle.TERSE: re.compile(
        _OF_THE_LIBRARY + rb"|common_params_fit_impl: |spec \w+: no implementations"
        rb"|cmn +(?:common_param: (?!.*verbosity =)|common_fit_a: |common_init_: )"
        # Of a slot, the default level tells only that it was chosen, began, how fast it is, and that it ended.
        rb"|slot +(?!print_timing:|release:)\S+ .*?\|.*?\| (?!selected slot|processing task)"
        rb"|srv +(?:log_server_r:|update_slots: all slots|server_strea: conv_id|update_promp:|prompt_save:"
        rb"|(?:load|update): +- |server_prepa: n_parallel"
        rb"|load_model: (?:local path|prompt cache is|use `--cache-ram|for more info|context checkpoints)"
        rb"|init: (?:using \d+ threads|idle slots|init: chat template|preserve_reasoning))"
    ),
}


class TraceFilter:
    def __init__(self, style: LogStyle) -> None:
        self._trace = _TRACE[style]
        self._in_template = False  # the example of a chat, which runs on to the next line that has a time

    def __call__(self, line: bytes) -> bytes:
        """The line, or nothing. A colour that the line before it began may end at its start."""
        if not self._is_trace(_COLOUR.sub(b"", line)):
            return line
        return b"\x1b[0m" if line.startswith(b"\x1b[0m") else b""

    def _is_trace(self, line: bytes) -> bool:
        parts = _LINE.match(line)
        assert parts
        if not parts["level"]:
            return self._in_template or bool(_CONTINUED.match(parts["text"]))
        is_trace = parts["level"] == b"I" and bool(self._trace.match(parts["text"]))
        self._in_template = is_trace and b"example_format: '" in line
        return is_trace
