"""One probe from start to end, as the JSON that the command prints."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from llama_watchdog.config.load import Config
from llama_watchdog.engine.rule import Rule
from llama_watchdog.probe.baselines import Baselines
from llama_watchdog.probe.client import Client
from llama_watchdog.probe.measurement import Measurement, Outcome, Step
from llama_watchdog.probe.sampler import Sampler
from llama_watchdog.probe.steps import Steps
from llama_watchdog.probe.target import ProbeError
from llama_watchdog.probe.verdicts import judge, stalled
from llama_watchdog.signals.export import export
from llama_watchdog.sources.server.watched import Watched
from llama_watchdog.store.reader import StateReader

Data = dict[str, Any]

_GREETING_SECONDS = 10.0
_CLOSING_SECONDS = 0.5
_MOST_DAEMON_LAG = 3.0
_USUAL_CONTEXT = 4096


@dataclass(frozen=True)
class Options:
    began: float  # monotonic
    budget: float
    sustained: bool
    force: bool


def probe(
    config: Config,
    watched: Watched,
    rules: Sequence[Rule],
    options: Options,
    daemon_status: Data | None,
    on_step: Callable[[str], None],
) -> Data:
    """Raises ProbeError if it cannot start."""
    lag = min(daemon_status["daemon"]["interval"] + 0.5, _MOST_DAEMON_LAG) if daemon_status else 0.0
    deadline = options.began + options.budget - min(_CLOSING_SECONDS + lag, options.budget / 4)
    client = Client(watched)
    context = _greet(client, watched, deadline)
    baselines = Baselines(StateReader(config), watched.subject)
    with closing(Sampler(config.settings, watched, rules)) as sampler:
        if (was_busy := sampler.is_busy()) and not options.force:
            raise ProbeError(f"{watched.name} is busy, and the two would slow each other. Wait, or add --force.")
        sampler.start()
        # Slots may share one context, and overfilling it would fail the others' requests too.
        outcome = Steps(client, context // 4 if was_busy else context, deadline, on_step).run(options.sustained)
    measurements = [replace(one, alone=sampler.was_alone(one)) for one in outcome.measurements]
    requests = [_request(one, options.began, sampler, baselines) for one in measurements]
    verdicts = judge(requests, was_busy)
    if outcome.cancelled in (Step.WARM_UP, Step.SHORT) and len(requests) < 2 and not was_busy:
        verdicts.append(stalled(outcome.cancelled, options.budget))

    findings = sampler.findings()
    standing = [*findings, *(daemon_status["findings"] if daemon_status else [])]
    obstacle = _why_not_learn(watched, sampler, rules, standing, was_busy)
    if obstacle is None and not outcome.interrupted:
        _let_daemon_learn(outcome, lag, options.began + options.budget)
    added, is_ready = (0, None) if obstacle else baselines.learn(sampler.frame, measurements)
    return {
        "time": time.time(),
        "url": watched.url,
        "budget": options.budget,
        "elapsed": time.monotonic() - options.began,
        "was_busy": was_busy,
        "interrupted": outcome.interrupted,
        "error": outcome.error,
        "verdicts": [asdict(verdict) for verdict in verdicts],
        "findings": findings,
        "requests": requests,
        "skipped": [{"step": step, "reason": reason} for step, reason in outcome.skipped.items()],
        "baseline": {"added": added, "ready": is_ready, "refused": obstacle or baselines.error},
        "server": next((server for server in sampler.status["servers"] if server["name"] == watched.name), None),
        "gpus": sampler.status["gpus"],
        "host": sampler.status["host"],
    }


def _greet(client: Client, watched: Watched, deadline: float) -> int:
    """The context of one slot."""
    try:
        props = client.props(min(deadline, time.monotonic() + _GREETING_SECONDS))
    except TimeoutError:
        raise ProbeError(f"{watched.name} does not answer. See: watchdogctl doctor") from None
    if props.is_router:
        raise ProbeError(
            f"{watched.name} is a router. Load a model, and give that model's own address with --url: "
            "watchdogctl doctor --json lists it."
        )
    return int(props.values.get("config.slot_context", _USUAL_CONTEXT))


def _request(measurement: Measurement, began: float, sampler: Sampler, baselines: Baselines) -> Data:
    return {
        "step": measurement.step,
        **export("request", measurement.signals | baselines.usual(sampler.frame, measurement)),
        "at": measurement.began - began,
        "wall_time": measurement.ended - measurement.began,
        "first_token_time": measurement.first_token - measurement.began,
        "overhead": measurement.overhead,
        "gpu": sampler.gpu_during(measurement),
    }


def _why_not_learn(
    watched: Watched, sampler: Sampler, rules: Sequence[Rule], findings: list[Data], was_busy: bool
) -> str | None:
    tainting = {rule.id for rule in rules if rule.spec.taints_baseline}
    for finding in findings:
        if (
            finding["rule"] in tainting
            and finding["severity"] != "info"
            and sampler.concerns_server(finding["subject"])
        ):
            return f"speeds are not typical while {finding['rule']} stands"
    if sampler.frame.values.get(watched.subject, {}).get("config.speculative"):
        return "with speculative decoding, made-up text runs at another speed than yours"
    return "the server was busy" if was_busy else None


def _let_daemon_learn(outcome: Outcome, lag: float, deadline: float) -> None:
    """What a daemon has saved by then is not saved twice."""
    taught = [one.ended for one in outcome.measurements if one.step not in (Step.RECHECK, Step.SUSTAINED)]
    with suppress(KeyboardInterrupt):
        time.sleep(max(0.0, min(max(taught, default=0.0) + lag, deadline) - time.monotonic()))
