"""The server's own counts and times in a reply, whichever API it came by."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from llama_watchdog.trace.call import Call

# By the figure: where each API has it, and by what to divide it. The first that is there counts.
_PLACES: dict[str, dict[str, float]] = {
    "length": {
        "usage.prompt_tokens": 1,
        "usage.input_tokens": 1,
        "response.usage.input_tokens": 1,
        "message.usage.input_tokens": 1,
        "prompt_eval_count": 1,
        "tokens_evaluated": 1,
    },
    "read": {"timings.prompt_n": 1},
    "cached": {
        "timings.cache_n": 1,
        "prompt_eval_cached_count": 1,
        "usage.prompt_tokens_details.cached_tokens": 1,
        "usage.input_tokens_details.cached_tokens": 1,
        "response.usage.input_tokens_details.cached_tokens": 1,
    },
    "cached_apart": {"usage.cache_read_input_tokens": 1, "message.usage.cache_read_input_tokens": 1},
    "generated": {
        "timings.predicted_n": 1,
        "usage.completion_tokens": 1,
        "usage.output_tokens": 1,
        "response.usage.output_tokens": 1,
        "eval_count": 1,
    },
    "prefill_time": {"timings.prompt_ms": 1e3, "prompt_eval_duration": 1e9, "stats.time_to_first_token": 1},
    "decode_time": {"timings.predicted_ms": 1e3, "eval_duration": 1e9},
    "load_time": {"load_duration": 1e9},
    "drafted": {"timings.draft_n": 1},
    "accepted": {"timings.draft_n_accepted": 1},
}
_LAST_TYPES = ("message_stop", "response.completed", "response.incomplete")
_LARGEST = 1e15


@dataclass
class Reply:
    length: float | None = None  # of the prompt, cached or not
    read: float | None = None
    cached: float | None = None
    generated: float | None = None
    prefill_time: float | None = None
    decode_time: float | None = None
    load_time: float | None = None
    drafted: float | None = None
    accepted: float | None = None
    is_complete: bool = False  # its last event came, after which a client may leave at once
    has_error: bool = False
    is_too_long: bool = False


def is_from_llama_server(call: Call) -> bool:
    return call.headers.get("server") == "llama.cpp"


def read_reply(call: Call, texts: list[bytes], counts_hits: bool) -> Reply:
    """Without `counts_hits`, no cached tokens may mean that the server does not count them, as Ollama 0.24 does not."""
    events = [event for text in texts if isinstance(event := _parsed(call, text), dict)]
    found: dict[str, float] = {}
    for event in events:  # a stream's first count of the prompt may be a guess, which its last corrects
        found |= {name: value for name, places in _PLACES.items() if (value := _figure(event, places)) is not None}
    if (apart := found.pop("cached_apart", None)) is not None and "length" in found:
        found["length"], found["cached"] = found["length"] + apart, apart
    if not (found.get("cached") or counts_hits or "read" in found):
        found.pop("cached", None)
    inner = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    errors = [each["error"] for each in (*events, *inner) if each.get("error")]
    is_complete = any(map(_is_last, events)) or any(text.strip().endswith(b"[DONE]") for text in texts)
    is_too_long = any("context" in str(error) and "exceed" in str(error) for error in errors)
    return Reply(**_completed(found), is_complete=is_complete, has_error=bool(errors), is_too_long=is_too_long)


def _completed(found: dict[str, float]) -> dict[str, Any]:
    """Any two of the prompt's three counts give the third."""
    match tuple(map(found.get, ("length", "read", "cached"))):
        case (_, float(read), float(cached)):
            return found | {"length": read + cached}
        case (float(length), float(read), _) if length >= read:
            return found | {"cached": length - read}
        case (float(length), _, float(cached)) if length >= cached:
            return found | {"read": length - cached}
    return found | {"length": found.get("length") or None, "cached": None}


def _parsed(call: Call, text: bytes) -> object:
    with suppress(ValueError, RecursionError, httpx.DecodingError):
        if encoding := call.headers.get("content-encoding"):
            text = httpx.Response(200, headers={"content-encoding": encoding}, content=text).content
        return json.loads(text.removeprefix(b"data:"))
    return None


def _figure(event: dict[str, Any], places: dict[str, float]) -> float | None:
    for place, unit in places.items():
        value: Any = event
        for key in place.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) in (int, float) and 0 <= value < _LARGEST and math.isfinite(value):
            return float(value / unit)
    return None


def _is_last(event: dict[str, Any]) -> bool:
    return event.get("done") is True or event.get("stop") is True or event.get("type") in _LAST_TYPES
