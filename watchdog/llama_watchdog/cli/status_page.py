"""`watchdogctl status` for a person: the verdict, then servers, GPUs, host and alerts."""

from typing import Any

from llama_watchdog.cli.page import Page, problems, verdict
from llama_watchdog.cli.phrases import phrases
from llama_watchdog.signals.samples import name_of
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.signals.wording import plural

Data = dict[str, Any]

_OLD_READING = 10.0
_STATE_STYLES = {"busy": "green", "loading": "cyan", "down": "red", "stopped": "red", "unknown": "yellow"}


def print_status(status: Data) -> None:
    page = Page()
    page.line(_verdict(status))
    for problem in status["daemon"]["problems"]:
        for line in problem.splitlines():
            page.line(line, style="red")
    print_machine(page, status, no_server="None found. One that starts later is picked up by itself.")
    if status["findings"]:
        page.heading("Alerts")
        page.findings(status["findings"])
    print_blind_spots(page, status["blind_spots"])
    page.heading("Notifications")
    page.line("; ".join(["log", *map(_delivery, status["delivery"])]), indent=2)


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


def _verdict(status: Data) -> tuple[str, str]:
    if found := problems(status["findings"]):
        return verdict(found)
    if not status["servers"]:
        return "No llama-server is running.", "bold"
    if unwell := [server["name"] for server in status["servers"] if not server["up"]]:
        return f"No alerts, but nothing is heard from {', '.join(unwell)}.", "bold yellow"
    if status["blind_spots"]:
        return f"No problems found, with {plural(len(status['blind_spots']), 'blind spot')}.", "bold green"
    return "All is well.", "bold green"


def _server(page: Page, server: Data, now: float) -> None:
    state = "stopped" if server["stopped"] else server["state"] or ("up" if server["up"] else "unknown")
    what = "router" if server["router"] else server["model"]["name"] or ""
    page.line((server["name"], "bold"), "  ", (state, _STATE_STYLES.get(state, "")), f"  {what}".rstrip(), indent=2)
    if server["state"] == "down":
        page.line(phrases("server", server, "{url}", "{connect_error}", separator=": "), indent=4)
    if server["state"] == "busy":
        page.line(f"Now: {_work(server)}", indent=4)
    if request := server["last_request"]:
        age = f", {format_value(round(now - request['time']), SECONDS)} ago"
        page.line(f"Last request{age}: {describe_request(request)}", indent=4)
    settings = phrases("config", server["config"], "context {slot_context}", "slots {slots}")
    layers = phrases("server", server, "{gpu_layers}") + phrases(
        "model", server["model"], " of {layers} layers on the GPU"
    )
    if usage := ", ".join(
        filter(
            None,
            [
                layers if server["gpu_layers"] and server["model"]["layers"] else "",
                settings,
                phrases(
                    "server",
                    server | {"vram_spill": server["vram_spill"] or None},
                    "RAM {memory}",
                    "VRAM {vram}",
                    "spilt {vram_spill}",
                ),
            ],
        )
    ):
        page.line(usage[0].upper() + usage[1:], indent=4, style="dim")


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


def _gpu(page: Page, gpu: Data) -> None:
    state = ("asleep", "dim") if gpu["asleep"] else ("", "")
    if gpu["fault"] not in (None, "none"):
        state = (gpu["fault"], "red")
    elif (gpu["age"] or 0) >= _OLD_READING:
        state = (f"read {format_value(round(gpu['age']), SECONDS)} ago", "dim")
    page.line((gpu["name"] or gpu["id"], "bold"), "  " if state[0] else "", state, indent=2)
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


def _delivery(target: Data) -> str:
    notes = [f"{plural(target['waiting'], 'message')} waiting"] if target["waiting"] else []
    notes += [target["error"]] if target["error"] else []
    return f"{target['target']}: {', '.join(notes)}" if notes else str(target["target"])
