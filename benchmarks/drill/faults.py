"""The faults. Each is a generator that yields twice: when all is healthy, and once it has gone wrong. Then it cures."""

import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.drill.load import short_chats, text
from tests.support import nvml
from tests.support.waiting import wait_for


@dataclass(frozen=True)
class Fault:
    rule: str  # the one that should speak
    play: Callable
    is_stand_in: bool = False
    is_event: bool = False  # its alert ends without a message
    shows_gain: bool = False  # the same chats run before and after its cure, and it gets time to learn a baseline


def _flags(*flags):
    def play(rig):
        rig.serve()
        yield
        rig.serve(*flags)
        yield
        rig.serve()

    return play


def _usage(script=short_chats, clients=1, flags=(), cure=short_chats):
    def play(rig):
        rig.serve(*flags)
        yield
        rig.load.script, rig.load.clients = script, clients
        yield
        rig.load.script, rig.load.clients = cure, 1

    return play


def _growing_chat(chance):
    prompt = ""
    while True:
        prompt += text(400 if len(prompt) < 7000 else 0, chance)
        yield {"prompt": prompt, "n_predict": 100}


def _overlong_prompts(chance):
    while True:
        yield {"prompt": text(700, chance), "n_predict": 500}
        yield {"prompt": text(1200, chance), "n_predict": 100}


def _long_chat(chance, header, length):
    prompt = text(length, chance)
    while True:
        prompt += text(40, chance)
        yield {"prompt": header() + prompt, "n_predict": 8}


def _changing_prefix(chance):
    """Long enough that the test model takes well over 2 s to read it: the rule lets a smaller loss pass."""
    return _long_chat(chance, lambda: text(20, chance), 4500)


def _stable_prefix(chance):
    return _long_chat(chance, str, 3000)


def _cpu_hog(rig):
    rig.serve(model=rig.model("medium"))  # the tiny one's replies are too short to teach a baseline
    yield
    hog = rig.launcher.start([*rig.on_core, sys.executable, "-c", "while True: pass"])
    yield
    hog.kill()


def _cpu_quota(rig):
    rig.add_group("cpu")
    rig.serve(model=rig.model("medium"))
    yield
    rig.group.limit_cpu(0.3)
    yield
    rig.group.limit_cpu(None)


def _memory_limit(rig):
    rig.add_group("memory")
    model = rig.model("large")
    rig.forget_cached(model)
    rig.serve("-c", "1024", "-np", "1", "--cache-ram", "0", model=model)
    yield
    memory = rig.server.program.process.memory_info()
    rig.group.limit_memory(memory.rss - memory.shared + model.stat().st_size // 2)
    yield
    rig.group.limit_memory(None)


def _in_mid_request(rig, number):
    wait_for(lambda: any(0 < slot["next_token"][0]["n_decoded"] < 100 for slot in _working_slots(rig)))
    rig.server.program.signal(number)


def _working_slots(rig):
    return [slot for slot in rig.server.http.get("/slots").json() if slot["is_processing"]]


def _sigstop(rig):
    rig.serve()
    yield
    _in_mid_request(rig, signal.SIGSTOP)
    yield
    rig.server.program.signal(signal.SIGCONT)
    rig.server.program.popen.send_signal(signal.SIGCONT)  # nsenter stops itself along with its child


def _sigkill(rig):
    rig.serve()
    yield
    _in_mid_request(rig, signal.SIGKILL)
    yield


def _truncated_model(rig):
    rig.serve()
    # Such a start is over in a tenth of a second, too soon to be discovered. So its log is named.
    yield {"servers": {"url": rig.server.url, "log": rig.log}} if rig.has_log else {}
    rig.stop_server()
    rig.model().write_bytes(rig.model().read_bytes()[:1_000_000])
    rig.launcher.start(rig.server.argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    yield


def _card(env=None, **faulty):
    def play(rig):
        rig.add_driver()
        rig.serve(env=env)
        rig.driver.add_card(memory_used=nvml.GIB, processes=f"{rig.server.program.inner_pid} {nvml.GIB}")
        yield
        rig.driver.set(**faulty)
        yield
        rig.driver.set(**{key: (nvml.HEALTHY | {"memory_used": nvml.GIB})[key] for key in faulty})

    return play


_CAPPED = {"power_limit": 150_000, "power": 149_000, "reasons": 0x4, "clock_0": 1400}
_OVERFLOWS = {"GGML_CUDA_ENABLE_UNIFIED_MEMORY": "1"}

FAULTS = {
    "tiny-batch": Fault("small-batch", _flags("-b", "8", "-ub", "8")),
    "f32-cache": Fault("kv-cache-type", _flags("-ctk", "f32", "-ctv", "f32")),
    "too-many-threads": Fault("too-many-threads", _flags("-t", "8")),
    "cpu-hog": Fault("cpu-contention", _cpu_hog, shows_gain=True),
    "cpu-quota": Fault("cpu-throttle", _cpu_quota, shows_gain=True),
    "growing-chat": Fault("context-growth", _usage(_growing_chat)),
    "full-context": Fault("context-full", _usage(_overlong_prompts, flags=("-c", "1024")), is_event=True),
    "changing-prefix": Fault("prompt-cache-miss", _usage(_changing_prefix, cure=_stable_prefix)),
    "queue": Fault("requests-queued", _usage(clients=3, flags=("-np", "1"))),
    "memory-limit": Fault("disk-thrash", _memory_limit),
    "sigstop": Fault("server-stalled", _sigstop),
    "sigkill": Fault("server-crashed", _sigkill, is_event=True),
    "truncated-model": Fault("model-file-damaged", _truncated_model, is_event=True),
    "heat": Fault("gpu-thermal-throttle", _card(**nvml.HOT), is_stand_in=True),
    "power-cap": Fault("gpu-power-cap", _card(**_CAPPED), is_stand_in=True),
    "spill": Fault("vram-spill", _card(_OVERFLOWS, memory_used=16 * nvml.GIB - 2**24), is_stand_in=True),
}
