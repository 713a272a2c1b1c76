"""Two faults at once on a real server. What each truly cost is worked out from the timings that the clients get."""

import sys
from statistics import median

from benchmarks.drill.load import text

_LEARNING, _ALONE, _TOGETHER, _WITHIN = 35.0, 50.0, 110.0, 0.25
_CHAT = 1500  # letters, each of which is a token


def _chat(header):
    def script(chance):
        prompt = text(_CHAT, chance)
        while True:
            prompt += text(4, chance)
            yield {"prompt": header(chance) + prompt, "n_predict": 150}

    return script


def _lost_cache(rig):
    rig.load.script = _chat(lambda chance: text(20, chance))
    return "prompt-cache-miss", lambda each: each["prompt_ms"] / 1000 * (each["prompt_n"] > _CHAT)


def _queue(rig):
    rig.load.clients = 3
    return "requests-queued", lambda each: each["wall"] - (each["prompt_ms"] + each["predicted_ms"]) / 1000


def _hog(rig):
    usual = median(each["predicted_per_second"] for each in rig.load.timings[-8:])
    rig.launcher.start([*rig.on_core, sys.executable, "-c", "while True: pass"])
    return "cpu-contention", lambda each: max(0, each["predicted_ms"] / 1000 - each["predicted_n"] / usual)


PAIRS = {"hog-then-lost-cache": (_hog, _lost_cache), "hog-then-queue": (_hog, _queue), "queue-then-hog": (_queue, _hog)}


def drill_pair(rig, faults):
    """A row of the drill's table, with each cost as charged and as it truly was."""
    rig.serve("-np", "1", model=rig.model("medium"))
    rig.watch()
    rig.start_load(_chat(lambda chance: ""))
    rig.work_until(lambda: False, _LEARNING)
    meters = {}
    for fault, seconds in zip(faults, (_ALONE, _TOGETHER), strict=True):
        rule, meter = fault(rig)
        meters[rule] = meter, len(rig.load.timings)
        rig.work_until(lambda: False, seconds)
    with rig.load.paused():
        rig.daemon.wait_ticks(3)
        costs = {each["rule"]: each["time_lost"] or 0 for each in rig.daemon.status()["findings"]}
        truth = {rule: sum(map(meter, rig.load.timings[first:])) for rule, (meter, first) in meters.items()}
    leader = next(iter(costs), "-")
    is_near = all(abs(costs.get(rule, 0) - true) <= _WITHIN * true for rule, true in truth.items())
    figures = "; ".join(f"{costs.get(rule, 0):.0f}, {true:.0f} s" for rule, true in truth.items())
    verdict = "right" if is_near and leader == max(truth, key=truth.get) else "MISSED"
    return leader, "-", len(rig.webhook.messages), "-", f"{figures} ", verdict
