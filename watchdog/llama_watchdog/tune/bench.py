"""One trial: starts the server, and times a few requests."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import NamedTuple

from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.tuning import Changes, Rates, Workload
from llama_watchdog.probe.client import Client
from llama_watchdog.probe.measurement import Measurement, Step
from llama_watchdog.probe.target import ProbeError
from llama_watchdog.tune.program import Program, TrialError
from llama_watchdog.tune.watcher import Judgement, Watcher
from llama_watchdog.tune.workload import Size, size_for

_WARM_UP, _GLANCE = Size(0, 40, 4), Size(0, 64, 8)
_FEWEST_REQUESTS, _FEWEST_OBSERVATIONS = 2, 3
_OVERRUN = 3  # a server so slow that the smallest request takes this many times its share gets only one
_MOST_CLIENTS = 8
_STRIDE = 101  # tokens between the starts of two prompts in the text, so that no cache has the second


class Run(NamedTuple):
    rates: Rates
    size: Size
    judgement: Judgement
    request_seconds: float
    seconds: float  # with the start


class GivenUpError(TrialError):
    """The machine may be to blame, and not the settings."""

    def __init__(self, judgement: Judgement) -> None:
        super().__init__("it was given up as far slower")
        self.judgement = judgement


class Bench:
    def __init__(self, program: Program, watcher: Watcher, work: Workload, text: str, request_seconds: float) -> None:
        """`text` is prose, since a draft model cannot guess what follows made-up words."""
        self.props: Values = {}  # of the first server that started
        self._program, self._watcher, self._work = program, watcher, work
        self._text, self._request_seconds = text, request_seconds
        self._client = Client(KnownServer("the server", program.server.url, program.server, None))
        self._tokens: list[int] = []
        self._sent = 0

    def run(self, changes: Changes, size: Size | None, deadline: float, patience: float) -> Run:
        """Without a size it chooses one. Raises TrialError, also if a request takes more than `patience` seconds."""
        began = time.monotonic()
        try:
            with self._program.running(changes, deadline):
                self._greet(deadline)
                size = size or self.size_at(self._measure(_GLANCE, deadline))
                rates, seen, request_seconds = self._repeat(size, deadline, patience)
        except ProbeError as error:
            raise TrialError(str(error).rstrip(".")) from None
        judgement = self._watcher.judge(seen)
        return Run(rates, size, judgement, request_seconds, time.monotonic() - began)

    def size_at(self, rates: Rates) -> Size:
        # Slots may share one context.
        context = float(self.props.get("config.slot_context", 4096)) / self.clients
        each = Rates(*(rate / self.clients for rate in rates))
        return size_for(self._work, each, self._request_seconds, context)

    @property
    def clients(self) -> int:
        return min(_MOST_CLIENTS, int(self.props.get("config.slots", 1))) if self._work.is_parallel else 1

    def _greet(self, deadline: float) -> None:
        props = self._client.props(deadline).values
        self.props = self.props or props
        if props.get("config.slot_context") != self.props.get("config.slot_context"):
            raise TrialError("it chose another context")
        self._tokens, self._sent = self._tokens or self._client.tokenize(self._text, deadline), 0
        self._measure(_WARM_UP, deadline)

    def _repeat(self, size: Size, deadline: float, patience: float) -> tuple[Rates, list[Observation], float]:
        """Until the rules have seen enough of it."""
        self._sent = _MOST_CLIENTS * 2  # so that all trials read the same text
        if size.cached:
            self._measure(size._replace(prompt=1, reply=_WARM_UP.reply), deadline)
        self._watcher.take()
        measured, seen, began = list[Rates](), list[Observation](), time.monotonic()
        enough_at = began + _FEWEST_REQUESTS * _OVERRUN * self._request_seconds
        while (len(measured) < _FEWEST_REQUESTS and time.monotonic() < enough_at) or len(seen) < _FEWEST_OBSERVATIONS:
            try:
                measured.append(self._measure(size, min(deadline, time.monotonic() + patience)))
            except TimeoutError:
                if time.monotonic() >= deadline:
                    raise
                raise GivenUpError(self._watcher.judge(seen + self._watcher.take())) from None
            seen += self._watcher.take()
        return Rates(*map(median, zip(*measured, strict=True))), seen, (time.monotonic() - began) / len(measured)

    def _measure(self, size: Size, deadline: float) -> Rates:
        prompts = [self._prompt(size, client) for client in range(self.clients)]
        done = _at_once([partial(self._client.complete, Step.LONG, each, size.reply, deadline) for each in prompts])
        rates = Rates(sum(each.prefill_rate for each in done), sum(each.decode_rate for each in done))
        if len(done) == 1:
            return rates
        # Each of several requests also waits for the others, so their sums are held to the clock.
        clocked = max(each.ended for each in done) - min(each.began for each in done)
        summed = sum(
            each.prompt_tokens / rates.prefill_rate + each.generated_tokens / rates.decode_rate for each in done
        )
        return Rates(*(rate * summed / clocked for rate in rates))

    def _prompt(self, size: Size, client: int) -> list[int]:
        def text(start: int, length: int) -> list[int]:
            return list(islice(cycle(self._tokens), start, start + length))

        self._sent += 1
        return text(client, size.cached) + text(self._sent * _STRIDE % len(self._tokens), size.prompt)


def _at_once(calls: list[Callable[[], Measurement]]) -> list[Measurement]:
    """Ctrl-C does not wait for them. They end with the server."""
    pool = ThreadPoolExecutor(len(calls))
    try:
        return [future.result() for future in [pool.submit(call) for call in calls]]
    finally:
        pool.shutdown(wait=False)
