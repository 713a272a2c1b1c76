"""Made-up evidence of requests, in the shapes that real servers give, and the requests that the join makes of it."""

import itertools

from llama_watchdog.model.evidence import Counters, CounterSample, Evidence, Exchange, LogRecord, Mark, Slot, SlotSample
from llama_watchdog.model.export import request_json
from llama_watchdog.model.observation import Observation
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection

SERVER, EPOCH = "server:a", 1_800_000_000.0
_ids = itertools.count()


def idle(task=None, decoded=0, slot=0, **more):
    return Slot(slot, task, False, False, decoded, None, **more)


def reading(task, stale=0, slot=0, **more):
    return Slot(slot, task, True, False, stale, None, **more)


def writing(task, decoded, remaining=None, slot=0, **more):
    return Slot(slot, task, True, True, decoded, remaining, **more)


def slots(time, *each):
    return SlotSample(time, each)


def counters(time, prompt=(0, 0), generated=(0, 0), processing=0, cached=None):
    return CounterSample(time, Counters(*prompt, *generated, cached, None, processing, 0))


def whole(start, end, size=2000, reply=900, **more):
    return Exchange(next(_ids), start, size, (Mark(end, reply, 2),), end - 0.01, is_over=True, **more)


def stream(start, first, tokens, rate, size=2000, lead=1, closing=4, **more):
    """Seen at its second token, in its middle, and at its end."""
    counts = (2, tokens // 2, tokens)
    marks = [
        Mark(first + (each - 1) / rate, 400 + 240 * each, each + lead + closing * (each == tokens)) for each in counts
    ]
    return Exchange(next(_ids), start, size, tuple(marks), first - 0.02, **{"is_over": True} | more)


def record(end, reading=0.5, writing=1.0, task=None, window=None, **figures):
    """`window` is the span between two reads, for a log without timestamps."""
    figures = {"kind": "completion", "outcome": "finished", "alone": True, "prompt_tokens": 30} | figures
    figures |= {"prefill_time": reading, "decode_time": writing, "first_token_time": reading}
    values = {f"request.{key}": value for key, value in ({"duration": reading + writing} | figures).items()}
    earliest, latest = window or (end - 2, end)
    return LogRecord(values, earliest, latest - 1e-6 if window else end, latest, task)


def tick(clock, *news, subject=SERVER, started=1.0, server=None, **more):
    """An observation of one server. Add others to it."""
    kinds = {"exchanges": Exchange, "slots": SlotSample, "counters": CounterSample, "records": LogRecord}
    lists = {name: [each for each in news if isinstance(each, kind)] for name, kind in kinds.items()}
    more = {"sees_connections": bool(lists["exchanges"]), "worked_at": clock} | more
    values = {"server.name": subject.partition(":")[2], "server.started": started, "server.state": "idle"}
    values |= {"model.name": "m", "server.setup": "s", "config.slots": 4.0} | (server or {})
    evidence = Evidence(subject, started, **lists, **more)
    present = {} if evidence.is_gone else {subject: values}
    return Observation(present, evidence=[evidence], time=EPOCH + clock, clock=clock)


def together(first, *others):
    for other in others:
        first.add(other)
    return first


def joined(*observations, is_last=True):
    """As `history --requests --json` has them, but with times as the evidence counts them."""
    observations[-1].is_last = is_last
    monitor, found = Monitor([], Selection()), []
    for observation in observations:
        monitor.step([observation])
        found += [*(each.point for each in monitor.frame.past), *monitor.frame.requests]
    return [request_json(each) | {"time": round(each.time - EPOCH, 3)} for each in found]


def figures(requests, *keys):
    """Rounded, and with ~ before an estimate."""

    def shown(request, key):
        value = round(request[key], 2) if isinstance(request[key], float) else request[key]
        return f"~{value:g}" if key in request["estimated"] and not isinstance(value, str) else value

    return [tuple(shown(request, key) for key in keys) for request in requests]
