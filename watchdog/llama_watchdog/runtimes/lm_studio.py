"""LM Studio: a desktop app whose models are set up in its window."""

from collections.abc import Mapping

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import Row, Runtime
from llama_watchdog.runtimes.llama_server.direct import LlamaServer


class LmStudio(Runtime):
    name = "lm-studio"
    title = "LM Studio"
    programs = ("lm studio", "lm-studio")
    remedies = LlamaServer.remedies
    log_rows = (
        Row("prompt_size", r"Total prompt tokens: (?P<tokens>#)"),
        Row("overflow", r"(?P<refused>Trying) to keep the first (?P<tokens>#) tokens when context (?:the )?overflows"),
        Row("lm_studio", r"\[LM Studio\] GPU Configuration|LlamaV\d::load called", starts=True),
        Row("kv_offload", r"Offload KV Cache to GPU: (?P<state>ON|OFF)"),
        Row("crash", r"The model has crashed"),
        Row("clock", r"\[(?:DEBUG|INFO|WARN|ERROR)\] ?$", generic=True),  # the time stands on a line of its own
    )

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str:
        return "In LM Studio, these are the model's load settings."
