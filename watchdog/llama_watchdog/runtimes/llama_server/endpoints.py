"""The replies of llama-server's endpoints, cut down to an allow-list: some hold prompts and tunnel codes."""

import json
import math
from dataclasses import dataclass
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from llama_watchdog.model.evidence import Counters, Slot
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.llama_server import flags

MAX_SLOTS = 1024
# Each came with, or after, this key of /props.
_FEATURES = {
    flags.FLASH_ATTENTION_TAKES_VALUE: "endpoint_slots",
    flags.LAYERS_TAKE_WORDS: "is_sleeping",
    flags.DRAFT_FLAGS_RENAMED: "speculative.types",
}


class ForeignReplyError(Exception):
    """The reply is not what llama-server would send."""


@dataclass(frozen=True)
class Props:
    is_router: bool
    sleeping: bool | None  # None where the build cannot sleep
    slots_enabled: bool | None
    metrics_enabled: bool | None
    features: frozenset[str]
    model_path: str | None
    values: Values


def _json(body: bytes, kind: type) -> Any:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        raise ForeignReplyError("the reply is not JSON") from None
    if not isinstance(data, kind):
        raise ForeignReplyError("the reply has the wrong shape")
    return data


def _field(data: Any, *path: str | int) -> Any:
    for step in path:
        try:
            data = None if isinstance(data, str) else data[step]
        except (LookupError, TypeError):
            return None
    return data


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e18 else None


def _flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None


def _text(value: Any) -> str | None:
    return printable(shortened(value, 200)) if isinstance(value, str) and value else None


def is_ready(status: int, body: bytes) -> bool:
    """Reads /health: false while the model loads."""
    data = _json(body, dict)
    if status == 200 and data.get("status") in ("ok", "no slot available"):
        return True
    if status == 503 and "loading model" in str(_field(data, "error", "message") or data.get("status")).lower():
        return False
    raise ForeignReplyError(f"/health gave an unknown answer with status {status}")


def parse_props(body: bytes) -> Props:
    data = _json(body, dict)
    if "default_generation_settings" not in data:
        raise ForeignReplyError("/props lacks llama-server's keys")
    is_router = data.get("role") == "router"
    keys = {*data, *_mapping(_field(data, "default_generation_settings", "params"))}
    model = None if is_router else _text(data.get("model_alias")) or _text(data.get("model_path"))
    return Props(
        is_router=is_router,
        sleeping=_flag(data.get("is_sleeping")),
        slots_enabled=_flag(data.get("endpoint_slots")),
        metrics_enabled=_flag(data.get("endpoint_metrics")),
        features=frozenset(feature for feature, key in _FEATURES.items() if key in keys),
        model_path=path if isinstance(path := data.get("model_path"), str) and not is_router else None,
        values=known(
            {
                "server.router": is_router,
                "server.build": _text(data.get("build_info")),
                "model.name": model and flags.name_from_path(model),
                "config.slots": _count(data.get("total_slots")) or None,
                "config.slot_context": _count(_field(data, "default_generation_settings", "n_ctx")) or None,
            }
        ),
    )


def parse_models(body: bytes) -> Values:
    meta = _field(_json(body, dict), "data", 0, "meta")
    keys = {"model.size": "size", "model.parameters": "n_params", "model.trained_context": "n_ctx_train"}
    return known({signal: _count(_field(meta, key)) for signal, key in keys.items()})


def parse_slots(body: bytes) -> list[Slot]:
    items = _json(body, list)
    if not 0 < len(items) <= MAX_SLOTS:
        raise ForeignReplyError("/slots lists no plausible number of slots")
    return [_slot(item) for item in items]


def _slot(item: Any) -> Slot:
    fields = _mapping(item)
    slot_id, processing = _count(fields.get("id")), _flag(fields.get("is_processing"))
    if processing is None and (state := _count(fields.get("state"))) is not None:
        processing = state != 0  # builds of 2024, and ik_llama.cpp
    if slot_id is None or processing is None:
        raise ForeignReplyError("/slots lacks llama-server's keys")
    token = _mapping(_field(fields, "next_token", 0) or fields.get("next_token"))
    return Slot(
        id=slot_id,
        task=_count(fields.get("id_task")),
        processing=processing,
        has_next_token=token.get("has_next_token") is True,
        decoded=_count(token.get("n_decoded")) or 0.0,
        remaining=_count(token.get("n_remain")),
        sampler=_costly_sampler(_mapping(fields.get("params", fields))),
        speculative=_flag(fields.get("speculative")),
        streams=_flag(_field(fields, "params", "stream")),
        depth=_count(fields.get("n_prompt_tokens")),
        processed=_count(fields.get("n_prompt_tokens_processed")),
        cached=_count(fields.get("n_prompt_tokens_cache")),
    )


def _costly_sampler(params: dict[str, Any]) -> str | None:
    """Names the settings that make the sampler go through the whole vocabulary, or "plain" if there is none."""
    top_k = params.get("top_k")
    if type(top_k) is not int:
        return None
    neutral = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "dry_multiplier": 0}
    has_penalty = any(params.get(key) not in (None, value) for key, value in neutral.items())
    return " and ".join(["top-k off"] * (top_k <= 0) + ["a penalty"] * has_penalty) or "plain"


def parse_metrics(body: bytes) -> Counters:
    # Before the first request, old builds on Windows give one average as "-nan(ind)", which the parser refuses.
    lines = body.decode(errors="replace").splitlines()
    text = "\n".join(line for line in lines if line.startswith("llamacpp:") and "nan(" not in line)
    try:
        found = {
            sample.name.removeprefix("llamacpp:"): float(sample.value)
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if 0 <= sample.value < math.inf
        }
        return Counters(
            prompt_tokens=found["prompt_tokens_total"],
            prompt_seconds=found["prompt_seconds_total"],
            generated_tokens=found["tokens_predicted_total"],
            generated_seconds=found["tokens_predicted_seconds_total"],
            cached_tokens=found.get("prompt_tokens_cached_total"),
            batches=found.get("n_decode_total"),
            processing=found["requests_processing"],
            queued=found.get("requests_deferred"),
        )
    except (LookupError, ValueError, OverflowError):
        raise ForeignReplyError("/metrics lacks llama-server's counters") from None
