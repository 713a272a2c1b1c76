"""`watchdogctl status` for a person: the verdict, then servers, GPUs, host and alerts."""

from typing import Any

from llama_watchdog.advice.verdict import problems, verdict_without_problems
from llama_watchdog.cli.page import Page, verdict
from llama_watchdog.cli.phrases import phrases
from llama_watchdog.signals.samples import name_of
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.signals.wording import plural

Data = dict[str, Any]

_OLD_READING = 10.0
_STATE_STYLES = {"busy": "green", "loading": "cyan", "down": "red", "stopped": "red", "unknown": "yellow"}


def print_status(status: Data) -> None:
    page = Page()
    page.line(status_verdict(status))
    for problem in status["daemon"]["problems"]:
        for line in problem.splitlines():
            page.line(line, style="red")
    print_machine(page, status, no_server="None found. One that starts later is picked up by itself.")
    if status["findings"]:
        page.heading("Alerts")
        page.findings(status["findings"])
    print_blind_spots(page, status["blind_spots"])
    _notifications(page, status["delivery"])


def print_machine(page: Page, status: Data, no_server: str) -> None:
    page.heading("Servers")
    for server in status["servers"]:
        _server(page, server, status["time"])
    if not status["servers"]:
        page.line(no_server, indent=2)
    page.heading("GPUs")
    for gpu in status["gpus"]:
        _gpu(page, gpu)
    if not status["gpus"]:
        page.line("None found.", indent=2)
    page.heading("Host")
    page.line(_host(status["host"]) or "Unknown.", indent=2)


def status_verdict(status: Data) -> tuple[str, str]:
    if found := problems(status["findings"]):
        return verdict(found)
    text, is_good = verdict_without_problems(status)
    return f"{text}.", "bold green" if is_good else "bold yellow"


def server_heading(server: Data) -> list[str | tuple[str, str]]:
    state = "stopped" if server["stopped"] else server["state"] or ("up" if server["up"] else "unknown")
    what = "router" if server["router"] else server["model"]["name"] or ""
    return [(server["name"], "bold"), "  ", (state, _STATE_STYLES.get(state, "")), f"  {what}".rstrip()]


def _server(page: Page, server: Data, now: float) -> None:
    page.line(*server_heading(server), indent=2)
    if server["state"] == "down":
        page.line(phrases("server", server, "{url}", "{connect_error}", separator=": "), indent=4)
    if server["state"] == "busy":
        page.line(f"Now: {_work(server)}", indent=4)
    if request := server["last_request"]:
        age = f", {format_value(round(now - request['time']), SECONDS)} ago"
        page.line(f"Last request{age}: {describe_request(request)}", indent=4)
    if usage := _usage(server):
        page.line(usage[0].upper() + usage[1:], indent=4, style="dim")


def _usage(server: Data) -> str:
    on_gpu, layers = server["gpu_layers"], server["model"]["layers"]
    shown = server | {"vram_spill": server["vram_spill"] or None}
    parts = [
        f"{on_gpu} of {layers} layers on the GPU" if on_gpu and layers else "",
        phrases("config", server["config"], "context {slot_context}", "slots {slots}"),
        phrases("server", shown, "RAM {memory}", "VRAM {vram}", "spilt {vram_spill}"),
    ]
    return ", ".join(filter(None, parts))


def _work(server: Data) -> str:
    shown = server | {"slots_busy": server["slots_busy"] if (server["slots_busy"] or 0) > 1 else None}
    shown["queued"] = server["queued"] or None
    doing = {"prefill": "reading a prompt", "decode": "generating"}.get(server["phase"], "working")
    speeds = "{decode_rate}" if server["phase"] == "decode" else "{prefill_rate}|others generate {decode_rate}"
    return phrases("server", shown, doing, speeds, "{depth} deep", "{slots_busy} requests", "{queued} waiting")


def describe_request(request: Data) -> str:
    return (
        phrases(
            "request",
            request | {"cached_tokens": request["cached_tokens"] or None},
            "read {prompt_tokens} at {prefill_rate}|read {prompt_tokens}",
            "reused {cached_tokens}",
            "wrote {generated_tokens} at {decode_rate}|wrote at {decode_rate}|wrote {generated_tokens}",
            "{depth} deep",
        )
        or "too short to measure"
    )


def gpu_heading(gpu: Data) -> list[str | tuple[str, str]]:
    state = ("asleep", "dim") if gpu["asleep"] else ("", "")
    if gpu["fault"] not in (None, "none"):
        state = (gpu["fault"], "red")
    elif (gpu["age"] or 0) >= _OLD_READING:
        state = (f"read {format_value(round(gpu['age']), SECONDS)} ago", "dim")
    return [(gpu["name"] or gpu["id"], "bold"), "  " if state[0] else "", state]


def _gpu(page: Page, gpu: Data) -> None:
    page.line(*gpu_heading(gpu), indent=2)
    memory = "memory {vram_used}" if gpu["unified_memory"] else "VRAM {vram_used} of {vram_total}"
    clock, power = "{clock} of {clock_max}|{clock}", "{power} of {power_limit}|{power}"
    if readings := phrases("gpu", gpu, "{temperature}", "{utilization} busy", clock, power, memory):
        page.line(readings, indent=4)
    if gpu["other_programs"]:
        page.line(f"Also used by {gpu['other_programs']}", indent=4, style="dim")


def _host(host: Data) -> str:
    shown = host | {key: host[key] or None for key in ("swap_used", "memory_stall")}
    patterns = ["CPU {cpu_usage} busy", "RAM {memory_available} free of {memory_total}", "swap {swap_used}"]
    patterns += ["stalled on memory {memory_stall}", "profile {power_profile}"]
    return phrases("host", shown, *patterns, *(["on battery ({battery})|on battery"] if host["on_battery"] else []))


def print_blind_spots(page: Page, spots: list[Data]) -> None:
    if spots:
        page.heading("Blind spots")
    for spot in spots:
        page.line(f"{name_of(spot['subject'])}: {spot['problem']} ", (spot["fix"], "bold"), indent=2)
        if spot["rules"]:
            page.line(f"Limits: {', '.join(spot['rules'])}", indent=4, style="dim")


def _notifications(page: Page, targets: list[Data]) -> None:
    page.heading("Notifications")
    page.line("; ".join(["log", *map(_delivery, targets)]), indent=2)
    if targets and all(target["error"] for target in targets):
        page.line("Alerts reach only the log. ", ("Run watchdogctl notify test.", "bold"), indent=2)


def _delivery(target: Data) -> str:
    notes = [f"{plural(target['waiting'], 'message')} waiting"] if target["waiting"] else []
    notes += [target["error"]] if target["error"] else []
    return f"{target['target']}: {', '.join(notes)}" if notes else str(target["target"])
