"""`watchdogctl status` for a person: the verdict, then servers, GPUs, host and alerts."""

import time
from dataclasses import replace

from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.labels import short_model_name
from llama_watchdog.model.phrases import joined, oddities, phrases, without_zeros
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import Delivery, GpuReport, Report, ServerReport, Status
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import about, plural
from llama_watchdog.pipeline.wording import no_server_words

_OF_AN_ESTIMATE = ("expected_decode_rate", "expected_decode_low", "expected_decode_high", "token_reads", "bandwidth")
_OLD_READING = 10.0
_STATE_STYLES = {"busy": "green", "loading": "cyan", "down": "red", "stopped": "red", "unknown": "yellow"}


def print_status(status: Status) -> None:
    page, report = Page(), status.report
    page.answer(report)
    for problem in status.daemon.problems:
        for line in problem.splitlines():
            page.line(line, style="red")
    print_machine(page, report, no_server=f"None found. {no_server_words(status.daemon)}", now=time.time())
    page.findings("Alerts", report.findings)
    print_blind_spots(page, report)
    _notifications(page, status.delivery)


def print_machine(page: Page, report: Report, no_server: str, now: float | None = None) -> None:
    """`now` is later than the report if an idle daemon has not renewed that."""
    now = max(now or 0, report.time)
    page.heading("Servers")
    for server in report.servers:
        _server(page, server, now)
    if not report.servers:
        page.line(no_server, indent=2)
    page.heading("GPUs")
    for gpu in report.gpus:
        _gpu(page, gpu if gpu.age is None else replace(gpu, age=gpu.age + now - report.time))
    if not report.gpus:
        page.line("None found.", indent=2)
    page.heading("Host")
    page.line(_host(report.host) or "Unknown.", indent=2)


def server_heading(server: ServerReport) -> list[str | tuple[str, str]]:
    values = server.values
    state = str(values.get("server.state", "up" if values.get("server.up") else "unknown"))
    state = "stopped" if values.get("server.stopped") else state
    model = short_model_name(str(values.get("model.name", "")))
    what = "" if model in server.label else model
    what = "takes requests for its models" if values.get("server.router") else what
    return [(server.label, "bold"), "  ", (state, _STATE_STYLES.get(state, "")), f"  {what}".rstrip()]


def _server(page: Page, server: ServerReport, now: float) -> None:
    values = server.values
    page.line(*server_heading(server), indent=2)
    if values.get("server.state") == "down":
        page.line(phrases("server", values, "{url}", "{connect_error}", separator=": "), indent=4)
    if values.get("server.state") == "busy":
        page.line(f"Now: {_work(values)}", indent=4)
    if request := server.last_request:
        age = format_value(round(now - request.time), SECONDS)
        page.line(f"Last request{former_model(server)}, {age} ago: {describe_request(request)}", indent=4)
    if expected := describe_expected(values):
        page.line(expected, indent=4)
    if usage := _usage(values):
        page.line(usage, indent=4, style="dim")


def former_model(server: ServerReport) -> str:
    """Names the last request's model, if the server now runs another."""
    model = server.last_request.model if server.last_request else None
    return f", to {short_model_name(model)}" if model and model != server.values.get("model.name", model) else ""


def describe_expected(server: Values) -> str:
    """The estimate, with its range and what it was made from."""
    if not all(f"server.{key}" in server for key in _OF_AN_ESTIMATE):
        return ""
    rate, low, high = (float(server[f"server.expected_decode_{key}"]) for key in ("rate", "low", "high"))
    reads, bandwidth = (float(server[f"server.{key}"]) / 1e9 for key in ("token_reads", "bandwidth"))
    over = f"{bandwidth:,.0f}" if bandwidth >= 10 else about(bandwidth)
    text = f"Expected about {about(rate)} tok/s ({about(low)} to {about(high)})"
    text += f": {about(reads)} GB a token over {over} GB/s"
    whole = float(server.get("server.all_gpu_decode_rate", 0))
    return f"{text}; about {about(whole)} if all were on the GPU" if whole > rate else text


def layers_on_gpu(server: Values) -> str:
    on_gpu, layers = server.get("server.gpu_layers"), server.get("model.layers")
    return f"{float(on_gpu):.0f} of {float(layers):.0f}" if on_gpu is not None and layers else ""


def _usage(server: Values) -> str:
    shown = without_zeros(server, "server.vram_spill", "server.gpu_layers")
    return joined(
        [
            layers_on_gpu(shown) and f"{layers_on_gpu(shown)} layers on the GPU",
            phrases("config", shown, "context {slot_context}", "slots {slots}"),
            phrases("server", shown, "RAM {memory}", "VRAM {vram}", "spilt {vram_spill}"),
        ]
    )


def _work(server: Values) -> str:
    phase = str(server.get("server.phase"))
    doing = {"prefill": "reading a prompt", "decode": "generating"}.get(phase, "working")
    speeds = "{decode_rate}" if phase == "decode" else "{prefill_rate}|others generate {decode_rate}"
    several = "{slots_busy} requests" if float(server.get("server.slots_busy", 0)) > 1 else ""
    shown = without_zeros(server, "server.queued")
    return phrases("server", shown, doing, speeds, "{depth} deep", several, "{queued} waiting")


def describe_request(request: Request) -> str:
    text = phrases(
        "request",
        without_zeros(request.values, "request.cached_tokens"),
        "read {prompt_tokens} at {prefill_rate}|read {prompt_tokens}",
        "reused {cached_tokens}",
        "wrote {generated_tokens} at {decode_rate}|wrote at {decode_rate}|wrote {generated_tokens}",
        "{depth} deep",
        "first token after {first_token_time}",
        "took {duration}",
    )
    return ", ".join(filter(None, [*oddities(request), text])) or "too short to measure"


def gpu_heading(gpu: GpuReport) -> list[str | tuple[str, str]]:
    state = ("asleep", "dim") if gpu.values.get("gpu.asleep") else ("", "")
    if (fault := gpu.values.get("gpu.fault", "none")) != "none":
        state = (str(fault), "red")
    elif gpu.age and gpu.age >= _OLD_READING:
        state = (f"read {format_value(round(gpu.age), SECONDS)} ago", "dim")
    return [(gpu.label, "bold"), "  " if state[0] else "", state]


def _gpu(page: Page, gpu: GpuReport) -> None:
    page.line(*gpu_heading(gpu), indent=2)
    memory = ("memory" if gpu.values.get("gpu.unified_memory") else "VRAM") + " {vram_used} of {vram_total}"
    clock, power = "{clock} of {clock_max}|{clock}", "{power} of {power_limit}|{power}"
    if readings := phrases("gpu", gpu.values, "{temperature}", "{utilization} busy", clock, power, memory):
        page.line(readings, indent=4)
    if others := phrases("gpu", gpu.values, "Also used by {other_programs}"):
        page.line(others, indent=4, style="dim")


def _host(host: Values) -> str:
    patterns = ["CPU {cpu_usage} busy", "RAM {memory_available} free of {memory_total}", "swap {swap_used}"]
    patterns += ["stalled on memory {memory_stall}", "profile {power_profile}"]
    patterns += ["on battery ({battery})|on battery"] if host.get("host.on_battery") else []
    return phrases("host", without_zeros(host, "host.swap_used", "host.memory_stall"), *patterns)


def print_blind_spots(page: Page, report: Report, with_rules: bool = True) -> None:
    if report.blind_spots:
        page.heading("Blind spots")
    for spot in report.blind_spots:
        page.line(f"{report.label_of(spot.subject)}: {spot.problem} ", (spot.fix, "bold"), indent=2)
        if spot.rules and with_rules:
            page.line(f"Limits: {', '.join(spot.rules)}", indent=4, style="dim")


def _notifications(page: Page, targets: list[Delivery]) -> None:
    page.heading("Notifications")
    page.line("; ".join(["log", *map(_delivery, targets)]), indent=2)
    if targets and all(target.error for target in targets):
        page.line("Alerts reach only the log. ", ("Run watchdogctl notify test.", "bold"), indent=2)


def _delivery(delivery: Delivery) -> str:
    notes = [f"{plural(delivery.waiting, 'message')} waiting"] if delivery.waiting else []
    notes += [delivery.error] if delivery.error else []
    return f"{delivery.target}: {', '.join(notes)}" if notes else delivery.target
