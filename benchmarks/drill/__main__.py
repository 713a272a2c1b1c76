"""Usage: python -m benchmarks.drill [FAULT...] [--server log|plain] [--core N] [--minutes 20]

Exits with 1 if a goal is missed.
"""

import argparse
import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.drill import healthy
from benchmarks.drill.faults import FAULTS
from benchmarks.drill.pairs import PAIRS, drill_pair
from benchmarks.drill.rig import Rig

GOAL = 60.0  # seconds of work until the message
_WARM_UP, _PATIENCE, _AFTERMATH, _RECOVERY = 10.0, 75.0, 25.0, 200.0
_ROW = "{:<28}{:<7}{:<34}{:>7}{:>10}  {:<10}{:<16}{}"
_LEARNING, _PROMISE_WITHIN, _REPLIES = 35.0, 0.3, 6


def named_rules(messages):
    return [rule for message in messages for rule in re.findall(r"watchdogctl explain (\S+)", message["message"])]


def is_over(rig, rule):
    return any(f"({rule} on " in message["message"] for message in rig.webhook.messages)


def check_promise(finding, before, after):
    """The promised and the real gain, and whether they agree."""
    old, new = (median(reply[finding["speedup_of"]] for reply in replies) for replies in (before, after))
    return f"{finding['speedup']:.1f}, {new / old:.1f}", abs(finding["speedup"] * old / new - 1) <= _PROMISE_WITHIN


def drill(rig, fault):
    """The rules that spoke, the seconds of work until then, the messages, how it ended, its gain, and the verdict."""
    steps, messages = fault.play(rig), rig.webhook.messages
    rig.watch(**next(steps) or {})
    rig.start_load()
    rig.work_until(lambda: False, _LEARNING if fault.shows_gain else _WARM_UP)
    is_blind = any(fault.rule in spot["rules"] for spot in rig.daemon.status()["blind_spots"])

    next(steps)
    began = rig.load.busy
    took = rig.load.busy - began if rig.work_until(lambda: messages, _PATIENCE) else None
    rig.work_until(lambda: False, _AFTERMATH if messages else 0)
    rules, count = named_rules(messages), len(messages)

    findings = rig.daemon.status()["findings"] if fault.shows_gain else []
    promise = next((each for each in findings if each["rule"] == fault.rule and each["speedup"]), None)
    before = rig.load.speeds[-_REPLIES:]

    next(steps, None)
    ending = "-"
    if fault.rule in rules and not fault.is_event:
        ending = "yes" if rig.work_until(lambda: is_over(rig, fault.rule), _RECOVERY) else "NO"
    rules = named_rules(messages)

    gains, is_kept = check_promise(promise, before, rig.load.speeds[-_REPLIES:]) if promise else ("-", True)

    if rules == [fault.rule] and count == 1 and took <= GOAL and ending != "NO" and is_kept:
        verdict = "right"
    else:
        verdict = "blind spot" if is_blind and not rules and not rig.has_log else "MISSED"
    return ", ".join(rules) or "-", "-" if took is None else f"{took:.0f} s", count, ending, gains, verdict


@contextlib.contextmanager
def new_rig(has_log, core):
    # Not /tmp, which may be in RAM, where a model is never read again.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        contextlib.closing(Rig(Path(folder), has_log, core)) as rig,
    ):
        yield rig


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("faults", nargs="*", help=", ".join([*FAULTS, *PAIRS, "healthy"]))
    parser.add_argument("--server", choices=("log", "plain"))
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    parser.add_argument("--minutes", type=float, default=20, help="of healthy load")
    options = parser.parse_args()
    names = options.faults or [*FAULTS, *PAIRS, "healthy"]
    for name in set(names) - {*FAULTS, *PAIRS, "healthy"}:
        parser.error(f"unknown fault '{name}'; choose from {', '.join([*FAULTS, *PAIRS])}, healthy")

    verdicts = []
    print(
        _ROW.format("Fault", "Server", "Rule that fired", "After", "Messages", "Resolved", "Promised, real", "Verdict"),
        flush=True,
    )
    for name in names:
        for server in [options.server] if options.server or name == "healthy" else ("log", "plain"):
            with new_rig(server != "plain" or name == "healthy", options.core) as rig:
                row = run_one(rig, name, options.minutes)
                label = name + " (stand-in)" * (name in FAULTS and FAULTS[name].is_stand_in)
                print(_ROW.format(label, "both" if name == "healthy" else server, *row), flush=True)
                if row[-1] == "MISSED":
                    print(rig.daemon.log, file=sys.stderr)
            verdicts.append(row[-1])
    return "MISSED" in verdicts


def run_one(rig, name, minutes):
    if name == "healthy":
        requests, messages = healthy.run(rig, minutes), rig.webhook.messages
        rules = ", ".join(named_rules(messages)) or f"none in {minutes:g} min, {requests} requests"
        return rules, "-", len(messages), "-", "-", "MISSED" if messages or not requests else "right"
    if name in PAIRS:
        return drill_pair(rig, PAIRS[name])
    try:
        return drill(rig, FAULTS[name])
    except PermissionError:
        return "-", "-", "-", "-", "-", "skipped: a cgroup needs root"


if __name__ == "__main__":
    sys.exit(main())
