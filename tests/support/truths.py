"""Holds requests against what their clients were told, within the errors that the docs allow."""

from typing import NamedTuple

EXACT, ABOUT = 0.1, 0.25
# Below these, a share says nothing: a client's stopwatch is no finer.
_LEAST = {"generated_tokens": 2, "prompt_tokens": 0, "cached_tokens": 0, "decode_rate": 0}
_LEAST |= {"duration": 0.1, "first_token_time": 0.1}
_SAME_END = 1.0  # seconds


class Score(NamedTuple):
    sent: int
    stored: int
    unpaired: int
    figures: int
    wrong: list[str]
    known: float  # the share of tokens and speeds


def faults(request, truth):
    """`request` is as in `history --requests --json`."""
    found = [f"{request['outcome']} for {truth['outcome']}"] * (request["outcome"] != truth["outcome"])
    found *= "outcome" not in request["estimated"]
    if "model" in truth and (request["model"] or "").partition(":")[0] != truth["model"]:
        found.append(f"model {request['model']} for {truth['model']}")
    for key in _compared(request, truth):
        allowed = max(_LEAST[key], (ABOUT if key in request["estimated"] else EXACT) * truth[key])
        found += [f"{key} {request[key]:.4g} for {truth[key]:.4g}"] * (abs(request[key] - truth[key]) > allowed)
    return found


def paired(requests, truths):
    """Each request with the true one that ended with it and suits it best."""
    candidates = [
        (len(faults(request, truth)), abs(request["time"] - truth["time"]), left, right)
        for left, request in enumerate(requests)
        for right, truth in enumerate(truths)
        if abs(request["time"] - truth["time"]) < _SAME_END
    ]
    pairs = {}
    for *_, left, right in sorted(candidates):
        if left not in pairs and right not in pairs.values():
            pairs[left] = right
    return [(requests[left], truths[right]) for left, right in sorted(pairs.items())]


def score(requests, truths):
    pairs = paired(requests, truths)
    compared = [key for pair in pairs for key in _compared(*pair)]
    speeds = ("generated_tokens", "decode_rate")
    told = sum(truth.get(key) is not None for truth in truths for key in speeds)
    wrong = [fault for pair in pairs for fault in faults(*pair)]
    known = sum(key in speeds for key in compared) / max(1, told)
    return Score(len(truths), len(requests), len(truths) - len(pairs), len(compared), wrong, known)


def _compared(request, truth):
    return [key for key in _LEAST if request[key] is not None and truth.get(key) is not None]
