"""Probes a model through its front, which takes text and not tokens, and may not say what came from its cache."""

import json
import time
from dataclasses import replace

from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.probe.client import Client
from llama_watchdog.probe.measurement import Measurement, Step
from llama_watchdog.probe.target import ProbeError
from llama_watchdog.runtimes.front import Timings
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError, Props

_INSTANT = 1e-6  # seconds; a phase may be given as 0
_CACHED_SHARE = 0.5  # of a prompt's first reading, under which its second was not a reading at all


class FrontClient(Client):
    """Its tokens are indices of words, and a prompt has as many words as make the length that was asked for."""

    def __init__(self, server: KnownServer) -> None:
        assert server.front
        assert server.runtime.api
        super().__init__(server.front)
        self._name, self._api = server.label, server.runtime.api
        if not server.listed:
            raise ProbeError(f"{server.front.url} does not say which models it has loaded. See: watchdogctl doctor")
        self._model = server.listed
        self._words: list[str] = []
        self._overhead, self._tokens_per_word = 0, 1.0
        self._last: tuple[str, Timings] | None = None
        self._keeps_cache = False

    def props(self, deadline: float) -> Props:
        if "config.pooling" in self._model.values:
            raise ProbeError(f"{self._name} only embeds, and the probe times replies.")
        return Props(False, None, False, False, frozenset(), None, self._model.values)

    def tokenize(self, text: str, deadline: float) -> list[int]:
        self._words = text.split()
        self._overhead, whole = (self._run(self._ask(each, 1), deadline)[1].prompt_length for each in ("", text))
        self._tokens_per_word = max(1.0, (whole - self._overhead) / len(self._words))
        return list(range(len(self._words)))

    def complete(self, step: Step, prompt: list[int], tokens: int, deadline: float) -> Measurement:
        count = max(1, round((len(prompt) - self._overhead) / self._tokens_per_word))
        text = " ".join(self._words[index] for index in prompt[:count])
        moments, timings = self._run(self._ask(text, tokens), deadline)
        cached = self._guess_cached(step, text, timings) if timings.cached_tokens is None else timings.cached_tokens
        self._last = text, timings
        read, generated = max(1, timings.prompt_length - cached), timings.generated_tokens
        prefill, decode = max(timings.prefill_time, _INSTANT), max(timings.decode_time, _INSTANT)
        measured = Measurement(
            step, *moments, read, cached, generated, prefill, decode, read / prefill, generated / decode
        )
        is_guess = timings.cached_tokens is None and step in (Step.REPEAT, Step.DEPTH, Step.SUSTAINED)
        return replace(measured, estimated="cached_tokens prefill_rate prompt_tokens") if is_guess else measured

    def _guess_cached(self, step: Step, text: str, timings: Timings) -> int:
        if not (self._last and text.startswith(self._last[0])):
            return 0
        last_text, last = self._last
        if step is Step.REPEAT:
            self._keeps_cache = timings.prefill_time < _CACHED_SHARE * last.prefill_time
        return self._keeps_cache * max(0, last.prompt_length - (1 if text == last_text else self._overhead))

    async def _ask(self, text: str, tokens: int) -> tuple[tuple[float, float, float], Timings]:
        request = self._api.completion_request(self._model, text, tokens)
        began, first_token = time.monotonic(), None
        async with self._open(self._api.completion_path, request) as response:
            async for line in response.aiter_lines():
                now, event = time.monotonic(), json.loads(line)
                if "error" in event:
                    raise ProbeError(f"{self._name} failed a request{self._reason(line)}")
                first_token = first_token or now
                if timings := self._api.timings(event):
                    return (began, first_token, now), timings
        raise ForeignReplyError
