"""Counts the tokens in a prompt's parts: by llama-server's tokenizer, or else by a guess that the reply then scales."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import httpx

from llama_watchdog.model.clients import TOKEN_COUNTER
from llama_watchdog.model.wording import encodable
from llama_watchdog.trace.changes import Change
from llama_watchdog.trace.prompts import PARTS, Prompt

# A longer text is counted in samples, so that no count takes the server more than some milliseconds.
_SAMPLES, _SAMPLE = 16, 512
_FRAMING = 5  # tokens that a template puts around a message
_PIECE = re.compile(r"[A-Za-z]{1,8}|\d{1,2}|([-=_*#.])\1{2,15}|\s{2,16}|\n|[!-/:-@\[-`{-~]{1,2}|[\x80-\u07ff]{1,3}|\S")
_SAMPLING_ERROR = 0.05

Count = Callable[[str], float]


class Sizes(NamedTuple):
    """In tokens."""

    system: float
    tools: float
    history: float  # without the newest
    newest: float

    def scaled(self, factor: float) -> "Sizes":
        return Sizes(*(each * factor for each in self))

    def of_part(self, name: str) -> float:
        return self.history + self.newest if name == "history" else float(getattr(self, name))


def guess(text: str) -> float:
    return len(_PIECE.findall(text))


class Tokenizer:
    """A llama-server's. It is sent only text that it has just had, and no key but the client's own."""

    def __init__(self, url: str, verify: bool) -> None:
        is_watched = sys.platform == "linux" and httpx.URL(url).host in ("127.0.0.1", "localhost", "0.0.0.0")
        transport = httpx.HTTPTransport(verify=verify, local_address=TOKEN_COUNTER if is_watched else None)
        headers = {"Connection": "close"}
        self._http = httpx.Client(base_url=url, headers=headers, transport=transport, trust_env=False, timeout=2)
        self._works = True

    def sizes(self, prompt: Prompt, change: Change | None, keys: dict[bytes, bytes]) -> tuple[Sizes, float] | None:
        def count(text: str) -> float:
            request = {"content": encodable(text), "model": prompt.model}
            return len(self._http.post("/tokenize", json=request, headers=keys).json()["tokens"])

        with suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
            return sizes_of(prompt, change, count) if self._works else None
        self._works = False
        return None

    def close(self) -> None:
        self._http.close()


def sizes_of(prompt: Prompt, change: Change | None, count: Count = guess) -> tuple[Sizes, float]:
    """Also the tokens before the change, in the part that has it."""
    older, newest = prompt.history[: -prompt.newest], prompt.history[-prompt.newest :]
    framing = 0 if prompt.is_raw else _FRAMING
    parts = ((prompt.system, framing), (prompt.tools, 0), (older, framing), (newest, framing))
    sizes = Sizes(*(_sampled(texts, count) + each * len(texts) for texts, each in parts))
    if change is None:
        return sizes, 0.0
    texts = prompt.part(change.part)
    before = [*texts[: change.index], *(text[: change.offset] for text in texts[change.index :][:1])]
    return sizes, _sampled(before, count) + framing * (change.part != "tools") * (len(before) - 0.4)


def _sampled(texts: Sequence[str], count: Count) -> float:
    text = "\n".join(texts)
    if len(text) <= _SAMPLES * _SAMPLE:
        return count(text) if text else 0.0
    starts = (number * (len(text) - _SAMPLE) // (_SAMPLES - 1) for number in range(_SAMPLES))
    return count("".join(text[start : start + _SAMPLE] for start in starts)) * len(text) / (_SAMPLES * _SAMPLE)


def with_rendered_tools(sizes: Sizes, length: float) -> Sizes:
    """A template prints tools in a form of its own, or not at all. They are what true counts of the rest leave."""
    others = sum(sizes) - sizes.tools
    if _SAMPLING_ERROR * others >= sizes.tools / 2:
        return sizes
    left = length - others
    return sizes._replace(tools=0.0 if left < _SAMPLING_ERROR * others else min(2 * sizes.tools, left))


def in_tokens(characters: dict[str, int], prompt: Prompt, sizes: Sizes) -> float:
    """Of some of each part's characters."""
    shares = ((name, characters[name] / max(1, sum(map(len, prompt.part(name))))) for name in PARTS)
    return sum(sizes.of_part(name) * share for name, share in shares)


def tokens_before(part: str, sizes: Sizes) -> float:
    return sum(map(sizes.of_part, PARTS[: PARTS.index(part)]))
