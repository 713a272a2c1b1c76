"""A setup's usual speed at a context depth, and which requests may teach it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from llama_watchdog.derive.comparison import FEWEST, Timing, like_depths
from llama_watchdog.derive.settings import changes_between, is_other_file, is_same_model, settings_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, digest, name_of

ENOUGH = 5  # samples at one depth, for a baseline
_FULL = 15  # with this many, only faster samples are added, so that a slow drift never becomes the norm
NEARLY_USUAL = 0.85
_FASTER = 1.25  # more than healthy runs differ by, or lucky runs would become the norm
_ENOUGH_UNDRAFTED = 3
_PLACING = ("config.gpu_layers", "config.cpu_expert_layers", "config.tensor_overrides", "config.threads")
COMPARISONS = (
    "request.prefill_baseline",
    "request.decode_baseline",
    "request.changed",
    *(f"request.{key}_before" for key in ("decode", "prefill", "of", "rate", "build", "driver")),
    *(f"request.{key}" for key in ("slowed_phase", "rate_since", "undo")),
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

    @property
    def variant(self) -> Variant:
        return Variant(self.build, self.driver, tuple(self.settings.items()))

    @property
    def timing(self) -> Timing:
        return Timing(self.rate, self.depth, self.is_estimate)


class Before(NamedTuple):
    """What a model did at one depth before a change."""

    samples: list[Sample]
    was: Variant
    now: Variant

    @property
    def rate(self) -> float:
        return median(sample.rate for sample in self.samples)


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
    usual = median(peer.rate for peer in peers)
    return {f"request.{sample.phase}_baseline": usual, f"request.{sample.phase}_before": usual}


def is_as_quick(sample: Sample, others: Sequence[Sample]) -> bool:
    rates = [peer.rate for peer in _peers(sample, others)]
    return bool(rates) and sample.rate > NEARLY_USUAL * median(rates)


def needs_baseline(signals: Iterable[str]) -> bool:
    return any(name.endswith(("_baseline", "_before")) for name in signals)


def before_a_change(sample: Sample, known: Sequence[Sample], earlier: Callable[[], Sequence[Sample]]) -> Before | None:
    """None unless something is new, which it is until enough of its samples have been kept at this depth.

    `earlier` gives the samples of the same model and device under the flags that came before.
    """
    peers = _peers(sample, known)
    if (before := _before_in(sample, peers)) or len(peers) >= ENOUGH:
        return before
    peers = _peers(sample, earlier())
    if len(peers) < FEWEST or not is_same_model(peers[-1].settings, sample.settings):
        return None
    return (
        Before(peers, peers[-1].variant, sample.variant) if changes_between(peers[-1].variant, sample.variant) else None
    )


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
    has_room = len(peers) < _FULL or _before_in(sample, peers) is not None
    if is_speculative:  # speculative decoding's speed varies with the text, so the fast replies would become the norm
        return has_room
    return sample.rate > median(peer.rate for peer in peers) * (NEARLY_USUAL if has_room else _FASTER)


def usual_speeds(known: Sequence[Sample]) -> list[UsualSpeed]:
    """The baseline at each depth that has samples, decode first."""
    speeds, reached = [], {"decode": 0.0, "prefill": 0.0}
    for sample in sorted(known, key=lambda sample: (sample.phase, sample.depth)):
        if sample.depth > reached[sample.phase]:
            reached[sample.phase], rates = like_depths(sample.depth)[1], [peer.rate for peer in _peers(sample, known)]
            rate = median(rates) if len(rates) >= ENOUGH else None
            speeds.append(UsualSpeed(sample.phase, round(sample.depth), len(rates), rate))
    return speeds


def _peers(sample: Sample, known: Sequence[Sample]) -> list[Sample]:
    """The latest known samples of the same phase and a like depth, oldest first."""
    low, high = like_depths(sample.depth)
    alike = [each for each in known if each.phase == sample.phase and low <= each.depth <= high]
    alike = [each for each in alike if not is_other_file(each.settings, sample.settings)]
    # Samples of a different build count only if this server ran it; else the build would seem to have changed.
    return [each for each in alike if each.server in (sample.server, None) or each.build == sample.build][-_FULL:]


def _before_in(sample: Sample, peers: list[Sample]) -> Before | None:
    """Within one setup the flags are the same, but a launcher may have chosen others, and its log may not tell them."""
    others = [
        peer for peer in peers if peer.variant != sample.variant and changes_between(*_as_both_tell(peer, sample))
    ]
    own = [peer for peer in peers if peer not in others and peer.variant[:2] == sample.variant[:2]]
    if len(others) < FEWEST or len(own) >= ENOUGH:
        return None
    return Before(others, *_as_both_tell(others[-1], sample))


def _as_both_tell(*samples: Sample) -> list[Variant]:
    told = set.intersection(*(set(each.settings) for each in samples))
    return [Variant(each.build, each.driver, tuple((name, each.settings[name]) for name in told)) for each in samples]


def _gpus(frame: Frame, server: Subject) -> list[Values]:
    """The GPUs that the server uses, or all local GPUs if that is unknown."""
    values = frame.values.get(server, {})
    listed = str(values["server.gpus"]).split() if "server.gpus" in values else None
    gpus = frame.subjects(Side.GPU) if values.get("server.local") else ()
    return [frame.values[gpu] for gpu in gpus if listed is None or name_of(gpu) in listed]
