"""The words for one request that `why` and the dashboard share."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from llama_watchdog.model.account import PART_KEYS, PART_NAMES
from llama_watchdog.model.labels import short_model_name
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.phrases import joined, oddities, phrases, without_zeros
from llama_watchdog.model.points import CacheLoss, Request
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import about, moment, plural
from llama_watchdog.pipeline.why import Why

_LOSSES: dict[object, str] = {
    CacheLoss.CHANGED: "Its prompt differs from its chat's last one",
    CacheLoss.UNUSED: "The server had its text, and read it again all the same",
    CacheLoss.DISPLACED: "Another request had pushed its chat out of the cache",
    CacheLoss.TOO_LARGE: "Its chat had been pushed out, and is too large for the prompt cache in RAM",
    CacheLoss.CONTEXT: "Old messages of its chat were dropped to fit the context, so the rest was read again",
}


def circumstances(why: Why) -> list[str]:
    gpus = list(map(_gpu, why.gpus.values())) or [phrases("request", why.request.values, "It ran on {gpu_label}")]
    return [
        f"{line}." for line in (*_speeds(why.request), _parting(why.request), _beside(why), *gpus) if line
    ] + why.notes


def headline(why: Why) -> str:
    request, account = why.request, why.account
    name = f"Request {request.id}" if request.id else "The last request"
    odd = f" ({', '.join(words)})" if (words := oddities(request)) else ""
    model, server = short_model_name(request.model_or_server), str(request.values.get("request.server_label", ""))
    whom = server if model in server else f"{model} on {server}" if server and request.model else server or model
    sender = f"from {client} " if (client := request.values.get("request.client")) else ""
    about = f"{name}{odd}, {sender}to {whom} at {why.marks.mark('time')}{moment(request.time, with_seconds=True)},"
    if not account.total:
        return f"{about} was not timed."
    part, seconds = max(account._asdict().items(), key=lambda item: item[1] or 0)
    longest = ABOUT * (PART_KEYS[part] in why.marks.estimated) + format_value(seconds, SECONDS)
    most = "" if part == "other" else f", {longest} of it {PART_NAMES[part]}"
    return f"{about} took {why.marks.mark('duration')}{format_value(account.total, SECONDS)}{most}."


def _speeds(request: Request) -> Iterator[str]:
    values = without_zeros(request.values, "request.cached_tokens")
    read = (
        "read {prompt_tokens} at {prefill_rate}|read {prompt_tokens}"
        if request.rate("prefill")
        else "read {prompt_tokens}"
    )
    yield joined([phrases("request", values, read, "usual is {prefill_baseline}", "reused {cached_tokens}")])
    wrote = "wrote {generated_tokens} at {decode_rate}|wrote at {decode_rate}|wrote {generated_tokens}"
    expected = request.number("expected_decode_rate")
    against = (
        *[f"expected is about {about(expected)} tok/s"] * bool(expected),
        "usual is {decode_baseline}",
        "{depth} deep",
    )
    yield joined([phrases("request", values, wrote, *against)])


def _parting(request: Request) -> str:
    matched, length = request.number("matched_tokens"), request.tokens("prefill") + request.number("cached_tokens")
    loss = request.values.get("request.cache_loss")
    if not matched or loss != CacheLoss.CHANGED:
        return _LOSSES.get(loss, "")
    mark = ABOUT * ("matched_tokens" in request.estimated)
    return f"{_LOSSES[loss]} from {mark}token {matched:,.0f} of {length:,.0f}"


def _beside(why: Why) -> str:
    pairs = Counter((other.client, short_model_name(other.model_or_server)) for other in why.beside)
    others = [
        f"{plural(count, 'request')}{f' from {client}' * bool(client)} to {model}"
        for (client, model), count in pairs.items()
    ]
    if not others and (why.request.values.get("request.alone") is False or why.request.number("queue_time")):
        others = ["other requests"]
    others += [why.busy_programs] if why.busy_programs else []
    return f"Meanwhile ran: {', '.join(others)}" if others else "No other request was seen meanwhile"


def _gpu(readings: list[Values]) -> str:
    """The median of each reading."""
    values = readings[-1] | {
        name: median(float(each[name]) for each in readings if name in each)
        for name in ("gpu.temperature", "gpu.clock", "gpu.power", "gpu.utilization")
        if any(name in each for each in readings)
    }
    is_hot = any(each.get("gpu.throttled_by_heat") for each in readings)
    patterns = ("{utilization} busy", "{clock}", "{power}", "{temperature}", "slowed by heat" * is_hot)
    state = phrases("gpu", values, *patterns, "also used by {other_programs}")
    return state and f"{values.get('gpu.label') or values.get('gpu.name', 'The GPU')}: {state}"
