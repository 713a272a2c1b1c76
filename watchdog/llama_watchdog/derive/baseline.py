"""A setup's usual speed at a context depth, and which requests may teach it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from llama_watchdog.derive.settings import changed_settings, is_same_model, settings_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, digest, name_of

ENOUGH = 5  # samples at one depth, for a baseline
_FULL = 15  # with this many, only faster samples are added, so that a slow drift never becomes the norm
NEARLY_USUAL = 0.85
_FASTER = 1.25  # more than healthy runs differ by, or lucky runs would become the norm
_SAME_DEPTH, _NEAR = 1.25, 128  # speed is about level within this factor of a depth, or this many tokens of it
_ENOUGH_UNDRAFTED = 3
_PLACING = ("config.gpu_layers", "config.cpu_expert_layers", "config.tensor_overrides", "config.threads")
COMPARISONS = (
    "request.prefill_baseline",
    "request.decode_baseline",
    "request.changed",
    "request.decode_before",
    "request.undrafted_decode_rate",
)
_SHORTEST = 0.5  # seconds; anything quicker is mostly noise


@dataclass(frozen=True)
class Setup:
    """What must be the same for two speeds to be compared. The build and driver may differ, to show a regression."""

    model: str
    device: str
    settings: str  # a digest


@dataclass(frozen=True)
class Sample:
    phase: str
    depth: float
    rate: float
    build: str | None
    driver: str | None
    settings: Values = field(default_factory=dict)  # see `settings_of`
    server: Subject | None = None  # unknown for some samples that were learned under schema 4
    is_estimate: bool = False  # so it may be held against a baseline, and teaches none


@dataclass(frozen=True)
class UsualSpeed:
    phase: str
    depth: int
    samples: int
    rate: float | None  # None until there are enough samples


def setup_of(frame: Frame, server: Subject, former_key: str | None = None) -> Setup | None:
    """With `former_key` in place of the signal server.setup, it is what database schema 4 called the same setup."""
    values = frame.values.get(server, {})
    if "model.name" not in values or "server.setup" not in values:
        return None
    gpus = _gpus(frame, server)
    if former_key and frame.values.get(HOST, {}).get("host.platform") == "windows":  # which knew no other cards there
        gpus = [gpu for gpu in gpus if gpu.get("gpu.vendor") == "nvidia"]
    names = sorted(str(gpu.get("gpu.name", "GPU")) for gpu in gpus)
    device = (" + ".join(names) or "CPU") if values.get("server.local") else name_of(server)
    # One alias may stand for different files in turn.
    size = f"{float(values.get('model.size', 0)):.1e}"
    return Setup(str(values["model.name"]), device, digest(former_key or values["server.setup"], size))


def variant_of(frame: Frame, server: Subject) -> Variant:
    values = frame.values.get(server, {})
    driver = next((str(gpu["gpu.driver"]) for gpu in _gpus(frame, server) if "gpu.driver" in gpu), None)
    flags = settings_of(values)
    if "server.local" not in values:  # a saved log may show this only in mid-run
        flags.pop("config.batch", None)
    return Variant(str(values.get("server.build", "")) or None, driver, tuple(flags.items()))


def samples_of(frame: Frame, request: Request) -> Iterator[Sample]:
    """The request's speeds, if it ran alone, was large enough to measure, and was no warm-up."""
    server = request.subject
    values = frame.values.get(server, {})
    build, driver, _ = request.variant or variant_of(frame, server)
    for phase, depth, rate, tokens in () if request.number("first") else request.comparable_speeds(roughly=True):
        if tokens / rate >= _SHORTEST:
            yield Sample(
                phase, depth, rate, build, driver, settings_of(values), server, f"{phase}_rate" in request.estimated
            )


def why_unlearned(requests: Sequence[Request]) -> str:
    """Why these requests, under no warning, have made no baseline."""
    exact = (request for request in requests if "decode_rate" not in request.estimated)
    replies = [each for request in exact for each in request.comparable_speeds(roughly=True) if each.phase == "decode"]
    long_ones = [speed for speed in replies if speed.tokens / speed.rate >= _SHORTEST]
    if len(requests) > ENOUGH > len(replies):
        return "Most replies were under 16 tokens, did not run alone, or have a speed that is only an estimate."
    if len(replies) >= ENOUGH > len(long_ones):
        return "Most replies took under half a second, which is too short to time."
    return "It takes five replies at about one depth and under one set of flags, or `watchdogctl probe`."


def comparison(sample: Sample, known: Sequence[Sample]) -> Values:
    """The signals that compare a sample with its baseline. `known` are the setup's samples, oldest first."""
    peers = _peers(sample, known)
    if len(peers) < ENOUGH:
        return {}
    values: Values = {f"request.{sample.phase}_baseline": median(peer.rate for peer in peers)}
    if sample.phase == "decode":
        values["request.changed"] = " and ".join(_changes(sample, peers)) or "none"
        values["request.decode_before"] = values["request.decode_baseline"]
    return values


def needs_baseline(signals: Iterable[str]) -> bool:
    return any(name.endswith(("_baseline", "_before")) for name in signals)


def is_newly_set(known: Sequence[Sample]) -> bool:
    return len(known) < _FULL


def comparison_with_earlier(sample: Sample, earlier: Sequence[Sample]) -> Values:
    """For a request without a baseline: the same model and device under the flags that came before."""
    peers = _peers(sample, earlier)
    if sample.phase != "decode" or len(peers) < ENOUGH or not is_same_model(peers[-1].settings, sample.settings):
        return {}
    changes = [*changed_settings(peers[-1].settings, sample.settings), *_changes(sample, peers)]
    before = median(peer.rate for peer in peers)
    return {"request.changed": " and ".join(changes), "request.decode_before": before} if changes else {}


def is_drafted(sample: Sample) -> bool:
    return "config.draft_model" in sample.settings or sample.settings.get("config.draft_type", "none") != "none"


def comparison_without_drafts(sample: Sample, undrafted: Sequence[Sample]) -> Values:
    """For a reply with speculative decoding: the same model, placed alike, without it."""
    peers = _peers(sample, undrafted) if sample.phase == "decode" else []
    rates = [peer.rate for peer in peers if all(peer.settings.get(key) == sample.settings.get(key) for key in _PLACING)]
    return {"request.undrafted_decode_rate": median(rates)} if len(rates) >= _ENOUGH_UNDRAFTED else {}


def is_worth_keeping(sample: Sample, known: Sequence[Sample], is_speculative: bool) -> bool:
    peers = _peers(sample, known)
    if sample.is_estimate or len(peers) < ENOUGH:
        return not sample.is_estimate
    has_room = len(peers) < _FULL or any(_changes(sample, peers))
    if is_speculative:  # speculative decoding's speed varies with the text, so the fast replies would become the norm
        return len(peers) < _FULL
    return sample.rate > median(peer.rate for peer in peers) * (NEARLY_USUAL if has_room else _FASTER)


def usual_speeds(known: Sequence[Sample]) -> list[UsualSpeed]:
    """The baseline at each depth that has samples, decode first."""
    speeds, reached = [], {"decode": 0.0, "prefill": 0.0}
    for sample in sorted(known, key=lambda sample: (sample.phase, sample.depth)):
        if sample.depth > reached[sample.phase]:
            reached[sample.phase], rates = _like_depths(sample.depth)[1], [peer.rate for peer in _peers(sample, known)]
            rate = median(rates) if len(rates) >= ENOUGH else None
            speeds.append(UsualSpeed(sample.phase, round(sample.depth), len(rates), rate))
    return speeds


def is_like_depth(one: float, other: float) -> bool:
    low, high = _like_depths(other)
    return low <= one <= high


def _like_depths(depth: float) -> tuple[float, float]:
    return min(depth / _SAME_DEPTH, depth - _NEAR), max(depth * _SAME_DEPTH, depth + _NEAR)


def _peers(sample: Sample, known: Sequence[Sample]) -> list[Sample]:
    """The latest known samples of the same phase and a like depth, oldest first."""
    low, high = _like_depths(sample.depth)
    alike = [each for each in known if each.phase == sample.phase and low <= each.depth <= high]
    # Samples of a different build count only if this server ran it; else the build would seem to have changed.
    return [each for each in alike if each.server in (sample.server, None) or each.build == sample.build][-_FULL:]


def _changes(sample: Sample, peers: list[Sample]) -> Iterator[str]:
    """A build or driver is new until enough of its samples have shown the usual speed."""
    for what in ("build", "driver"):
        now, seen = getattr(sample, what), [getattr(peer, what) for peer in peers]
        before = [other for other in seen if other and other != now]
        if now and before and seen.count(now) < ENOUGH:
            yield f"the {what} went from {before[-1]} to {now}"


def _gpus(frame: Frame, server: Subject) -> list[Values]:
    """The GPUs that the server uses, or all local GPUs if that is unknown."""
    values = frame.values.get(server, {})
    listed = str(values["server.gpus"]).split() if "server.gpus" in values else None
    gpus = frame.subjects(Side.GPU) if values.get("server.local") else ()
    return [frame.values[gpu] for gpu in gpus if listed is None or name_of(gpu) in listed]
