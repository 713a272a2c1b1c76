"""What cannot be seen of a server, and the flag or setting that would show it."""

import shlex
from collections.abc import Iterator

from llama_watchdog.collect.logs.source import FROM_THE_LOG
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.seen import Access, Seen
from llama_watchdog.model.observation import BlindSpot
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.runtimes.interface import Remedies, Role
from llama_watchdog.runtimes.registry import runtime_named

_WORK = ("server.busy", "server.queued", "request.")
_PLACEMENT = ("server.gpu_layers", "server.offloaded")


def blind_spots(
    server: KnownServer, seen: Seen, opted_in: bool, was_up: bool, has_traffic: bool
) -> Iterator[BlindSpot]:
    subject, remedies = server.subject, server.runtime.remedies
    if seen.foreign_reply:
        problem = f"What answers there is not llama-server: {seen.foreign_reply}."
        yield BlindSpot(subject, problem, "Check the URL and its port.", ("server.up", *_WORK), was_up or None)
    elif seen.key_refused_at is not None:
        fix = "List the server under `servers` in the configuration, with the right api_key or api_key_file."
        yield BlindSpot(subject, "It refuses to answer without a valid API key.", fix, ("server.queued", "request."))
    elif seen.state not in ("down", "loading") and not seen.up:
        yield BlindSpot(subject, "It has not answered yet.", "Check that it runs, and its URL.", ("server.up", *_WORK))
    elif server.role is Role.FRONT:
        yield from _front(server)
    elif server.front or server.role is Role.RUNNER:
        yield from _behind_a_front(server, seen, has_traffic)
    elif seen.props and not seen.props.is_router:
        if not server.process:
            problem = "Its process is not visible here, so its flags, memory and GPU are unknown."
            fix = "Run llama-watchdog on that machine, as the server's user."
            yield BlindSpot(subject, problem, fix, ("config.", "server.swap", "server.stopped"))
        if server.process or opted_in:
            yield from _endpoints(subject, seen, remedies, server.writer is not None, has_traffic)
        else:
            problem = "Only /health and /props are read, since /slots and /metrics would keep it from sleeping."
            yield BlindSpot(subject, problem, remedies.may_sleep, _WORK)


def _front(server: KnownServer) -> Iterator[BlindSpot]:
    if not server.process:
        problem = "Its process is not visible here, so its models' work, memory and GPU are unknown."
        yield BlindSpot(server.subject, problem, "Run llama-watchdog on that machine.", ("config.", *_WORK))
    elif user := server.process.other_user:
        problem = f"It runs as {user}, which hides its variables, its open files and, off NVIDIA, its share of a GPU."
        fix = f"Run the daemon as that user: sudo watchdogctl service install --system --user {shlex.quote(user)}"
        yield BlindSpot(server.subject, problem, fix, ("config.", "server.vram"))


def _behind_a_front(server: KnownServer, seen: Seen, has_traffic: bool) -> Iterator[BlindSpot]:
    if not server.process or seen.state == "loading":
        return
    if server.role is Role.RUNNER and not has_traffic:
        problem = "Its connections cannot be seen here, so the speed of its replies is unknown."
        yield BlindSpot(server.subject, problem, "`watchdogctl probe` measures it.", ("request.", "server.phase"))
    yield BlindSpot(server.subject, "The queue is unknown.", server.runtime.remedies.no_metrics, ("server.queued",))


def _endpoints(
    subject: Subject, seen: Seen, remedies: Remedies, has_log: bool, has_traffic: bool
) -> Iterator[BlindSpot]:
    if seen.slots == Access.OFF and not has_log:  # which times each request, and needs no route that shows prompts
        also = "and so is that of a reply which is not streamed"
        also = also if has_traffic else "and requests that end within one interval are taken for one"
        signals = ("server.decode_rate", "server.phase")
        yield BlindSpot(subject, f"Live speed is unknown, {also}.", remedies.no_slots, signals)
    if seen.metrics == Access.OFF and not has_traffic:
        problem = "The queue is unknown."
        yield BlindSpot(subject, problem, remedies.no_metrics, ("server.queued",))


def unreachable_container(server: KnownServer) -> BlindSpot:
    problem = "It runs in a container whose port cannot be reached from here."
    return BlindSpot(server.subject, problem, server.runtime.remedies.unreachable, ("server.up", *_WORK))


def log_blind_spots(subject: Subject, values: Values, has_log: bool, has_traffic: bool) -> Iterator[BlindSpot]:
    if values.get("server.router") or values.get("server.state") in ("down", "loading") or not values.get("server.up"):
        return
    runtime = runtime_named(values.get("server.launcher"))
    remedies = runtime.remedies
    if gap := runtime.log_gap(values):
        yield BlindSpot(subject, *gap, ("request.missed_tokens",))
    if not has_log:
        fix = remedies.no_log if "server.pid" in values else "Name it with `log:` in its entry under `servers`."
        problem = "context depth, cache hits, offload and errors are unknown."
        problem += " So is prefill speed." if values.get("config.metrics") is False else ""
        signals = tuple(name for name in FROM_THE_LOG if not (has_traffic and name == "request.decode_baseline"))
        yield BlindSpot(subject, f"Its log cannot be read, so {problem}", fix, signals)
    elif "server.log" in values and not values.keys() & _PLACEMENT and values.get("server.gpu_found") is not False:
        problem = "Its log does not show how many layers are on the GPU."
        yield BlindSpot(subject, problem, remedies.no_layers(values), ("fit.kv_cpu", "server.gpu_layers"))
