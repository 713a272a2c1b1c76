"""The fix for a request's largest loss, where no warning speaks for it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from llama_watchdog.derive.losses import Loss, Losses
from llama_watchdog.engine.blame import Claim, gain_of
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.observation import Launch
from llama_watchdog.model.points import CacheLoss
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import Severity
from llama_watchdog.pipeline.advice import reworded
from llama_watchdog.pipeline.costs import priced
from llama_watchdog.runtimes.registry import runtime_named

_LEAST_SHARE, _LEAST_SECONDS = 0.2, 1.0
_FAR_UNDER = 1 / 0.6  # the expected speed is too rough to call less than this a loss


class _Advice(NamedTuple):
    rule: str  # which speaks when the loss keeps coming
    title: str
    fix: list[str]


_ADVICE = {
    "load": _Advice(
        "model-reloading",
        "It waited for its model to load",
        ["If that happens often, {runtime.keep_loaded}."],
    ),
    "queue": _Advice(
        "requests-queued",
        "It waited for other requests",
        ["Have clients send fewer requests at once.", "Or add slots (-np), if memory allows."],
    ),
    "cache": _Advice(
        "prompt-cache-slow",
        "It waited for chats to be saved and fetched",
        ["If that takes longer than reading their prompts would, turn the prompt cache off (--cache-ram 0)."],
    ),
    "repeated": _Advice(
        "prompt-cache-miss",
        "It read text again that the server had read before",
        ["To see why, start its client under `watchdogctl trace`."],
    ),
    "images": _Advice("vision-on-cpu", "It waited for images to be encoded", ["Send fewer or smaller images."]),
    "prompt": _Advice(
        "first-token-slow",
        "It waited for a long prompt to be read",
        ["Send less text: fewer tools, instructions and files. Keep what repeats at the start, where it is cached."],
    ),
    "depth": _Advice(
        "context-growth", "Its chat is long, which slows each token", ["Start a new chat, or send less history."]
    ),
    "placement": _Advice(
        "partial-offload",
        "Its model is not placed where it would be fastest",
        ["Run `watchdogctl doctor`, which tells what fits the GPU."],
    ),
    "clock": _Advice(
        "gpu-thermal-throttle",
        "Its GPU ran under its usual clock",
        ["Check the card's heat and power while it works, with `watchdogctl probe --sustained`."],
    ),
    "cpu_share": _Advice("cpu-contention", "It waited for a CPU", ["Stop the programs that use the CPU meanwhile."]),
    "gpu_share": _Advice("gpu-contention", "Other programs used its GPU", ["Close those programs."]),
    "speculation": _Advice(
        "speculation-backfires",
        "It was slower than without speculative decoding",
        ["Draft fewer tokens at a time (--spec-draft-n-max 2).", "Compare with speculation off."],
    ),
    "change": _Advice(
        "speed-regression",
        "It was slower than before the last change",
        ["If `watchdogctl compare` shows that beyond the noise, undo the change."],
    ),
    "residual": _Advice(
        "decode-slow",
        "It was slower than usual",
        ["If that goes on, run `watchdogctl probe`, which tells the kinds of slowness apart."],
    ),
    "shortfall": _Advice(
        "below-expected",
        "It was far slower than its GPU should be",
        ["Run `watchdogctl probe`, which tells the kinds of slowness apart."],
    ),
}
# Where it is known why the text was read again.
_FOR_A_LOST_CACHE: dict[object, list[str]] = {
    CacheLoss.CHANGED: [
        "Keep the start of the prompt the same in each request.",
        "To see what changes, start its client under `watchdogctl trace`.",
    ],
    CacheLoss.UNUSED: [
        "The server had the text. For a sliding-window model, keep the whole cache (--swa-full).",
        "Have the client leave the server's prompt cache on, and update llama-server.",
    ],
    CacheLoss.DISPLACED: ["Another request pushed its chat out, so give each chat a slot (-np), if memory allows."],
    CacheLoss.TOO_LARGE: [
        "Its chat does not fit the prompt cache, so raise that (--cache-ram), if RAM allows.",
        "Send side requests, such as titles, to another model.",
    ],
    CacheLoss.CONTEXT: ["Old messages are dropped to fit, so raise the context (-c), if memory allows."],
}


def largest_loss(losses: Losses, claims: Sequence[Claim], launcher: object) -> list[FindingReport]:
    """A hint, or nothing if that loss is slight or one of the `claims` is about it."""
    by_kind: dict[str, list[Loss]] = defaultdict(list)
    for loss in losses.items:
        if loss.sure_kind in _ADVICE and (loss.kind != "shortfall" or loss.factor > _FAR_UNDER):
            by_kind[loss.sure_kind].append(loss._replace(kind=loss.sure_kind))
    own = max(by_kind.values(), key=lambda each: sum(loss.seconds for loss in each), default=[])
    seconds = sum(loss.seconds for loss in own)
    if seconds < max(_LEAST_SECONDS, _LEAST_SHARE * losses.account.total):
        return []
    advice = _ADVICE[own[0].kind]
    if any(_is_about(claim, loss, losses, advice) for claim in claims for loss in own if loss.seconds):
        return []
    runtime = runtime_named(launcher)
    cause = losses.request.values.get("request.cache_loss") if own[0].kind == "repeated" else None
    steps = [step.format(runtime=runtime) for step in _FOR_A_LOST_CACHE.get(cause, advice.fix)]
    fix = reworded(steps, Launch((), launcher=runtime.name)) or steps
    finding = FindingReport(
        advice.rule, Severity.INFO, losses.request.subject, advice.title, [], fix, client=losses.request.client or None
    )
    cost = Cost(time_lost=seconds, estimated=["time_lost"] * any(loss.is_estimate for loss in own))
    factor, of = gain_of(own, losses)
    return [priced(finding, cost, (factor, of) if factor and of else None)]


def _is_about(claim: Claim, loss: Loss, losses: Losses, advice: _Advice) -> bool:
    kinds = filter(None, (loss.kind, loss.otherwise))
    slows_reading = loss.kind == "prompt" and "prefill" in claim.finding.costs
    return (
        slows_reading
        or (loss.kind == "repeated" and not claim.finding.costs)  # a full context, which has been charged with it
        or claim.finding.rule == advice.rule
        or any(claim.takes(each, loss.phase, losses) for each in kinds)
    )
