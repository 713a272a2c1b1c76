"""A healthy card at work must raise no warning."""

from dataclasses import replace

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting
from tests.gpu.measure import IDLE, WORK
from tests.gpu.verdict import FAILED, UNCHECKED, Verdict, verdict

# Each with a signal that it cannot do without. On a card that has that, the rule must come to a result.
_MUST_JUDGE = {
    "gpu-thermal-throttle": "gpu.throttled_by_heat",
    "gpu-power-cap": "gpu.power_limit",
    "gpu-clock-stuck": "gpu.clock",
    "gpu-error": "gpu.fault",
}


def as_a_server(run):
    """The watch up to the end of the load. Most rules judge a card only while a server works, so the load is one."""
    return [*run.ours.get(IDLE, ()), *(_with_server(seen, run.pid) for seen in run.ours.get(WORK, ()))]


def judge(observations):
    """As `replay` does."""
    rules = load_rules()
    return Monitor(rules, Lasting(rules)).step(observations)


def warnings_of(report):
    return [finding for finding in report.findings if finding.severity != "info"]


def check_rules(run, uuid):
    if WORK not in run.ours or uuid not in run.loads:
        return
    report = judge(_only(seen, f"gpu:{uuid}") for seen in as_a_server(run))
    for finding in warnings_of(report):
        yield Verdict(FAILED, finding.rule, " ".join([f"{finding.title}.", *finding.evidence]))
    results, warned = {each.rule: each.result for each in report.checks}, {each.rule for each in warnings_of(report)}
    for rule, signal in _MUST_JUDGE.items():
        if run.cards[uuid].values[signal] is None:
            yield Verdict(UNCHECKED, rule, f"the card has no {signal}")
        elif rule not in warned:
            has_judged = results[rule] in ("pass", "fail")  # a hint fails too
            yield verdict(has_judged, rule, "no warning" if has_judged else "it could not judge the card")


def _with_server(seen, pid):
    server = {"server.name": "test-load", "server.state": "busy"}
    server |= dict.fromkeys(("server.local", "server.up", "server.busy"), True)
    if any(pid in use.processes for use in seen.gpu_use.values()):
        server["server.pid"] = pid
    uses = {gpu: replace(use, taken_for=frozenset({pid})) for gpu, use in seen.gpu_use.items()}
    return replace(seen, values=seen.values | {"server:test-load": server}, gpu_use=uses)


def _only(seen, gpu):
    """Where pids are hidden, the rules cannot tell which of several cards a server uses."""

    def kept(by_subject):
        return {subject: each for subject, each in by_subject.items() if subject == gpu or subject not in seen.gpus}

    return replace(seen, values=kept(seen.values), gpu_use=kept(seen.gpu_use), last_readings=kept(seen.last_readings))
