"""Chooses the one server to probe."""

from dataclasses import replace

from llama_watchdog.collect.server.discovery import Scanner, ServerProcess
from llama_watchdog.collect.server.front import ASK_ERRORS, asker, identify, reading_replies
from llama_watchdog.collect.server.known import KnownServer, behind, children_of, pair_up
from llama_watchdog.config.settings import Server
from llama_watchdog.runtimes.interface import Role
from llama_watchdog.runtimes.registry import fronts_title


class ProbeError(Exception):
    """The probe cannot start, or cannot go on. Its text is for the user."""


def choose(servers: list[Server], discover: bool, model: str | None, seconds: float) -> KnownServer:
    """A front is asked to load `model`, which may take `seconds`."""
    processes = Scanner().scan()
    direct = pair_up(servers, processes, discover)
    if len(direct) == 1 and not direct[0].process:
        direct = [replace(direct[0], answers_as=identify(direct[0]))]
    fronts = [server for server in direct if server.role is Role.FRONT]
    if model:
        if len(fronts) != 1:
            raise ProbeError(f"--model needs one running {fronts_title()}. Start it, or name one with --url.")
        _load(fronts[0], model, seconds)
        found = [
            each for each in _models(fronts[0], Scanner().scan(), []) if each.listed and each.listed.is_called(model)
        ]
    else:
        found = [server for server in direct if server not in fronts]
        found += [each for front in fronts for each in _models(front, processes, direct)]
    return _only(found, fronts)


def _only(found: list[KnownServer], fronts: list[KnownServer]) -> KnownServer:
    if not found and fronts and (api := fronts[0].runtime.api):
        raise ProbeError(f"{fronts[0].runtime.title} has no model loaded. Name one with --model; {api.how_to_load}.")
    if not found:
        raise ProbeError("No llama-server is running. Start it, or name one with --url.")
    if len(found) > 1:
        choices = "".join(f"\n  {_options_for(server)}" for server in found)
        raise ProbeError(f"There are {len(found)} servers. Name the one to probe:{choices}")
    if not (found[0].front or found[0]).is_reachable:
        raise ProbeError(f"{found[0].label} runs in a container. Give its published address with --url.")
    return found[0]


def _load(front: KnownServer, model: str, seconds: float) -> None:
    api, title = front.runtime.api, front.runtime.title
    assert api
    try:
        with reading_replies():
            # Asking for a model that is loaded would load it anew, if a client had given it another context.
            if any(each.is_called(model) for each in api.loaded(asker(front.url, front.api_key), None, ())):
                return
            reply = asker(front.url, front.api_key, seconds)(api.completion_path, api.load_request(model))
    except ASK_ERRORS:
        raise ProbeError(f"{title} did not load {model} within the budget. See: watchdogctl doctor") from None
    if reply is None:
        raise ProbeError(f"{title} cannot load {model} to write replies; {api.how_to_load}.")


def _models(front: KnownServer, processes: list[ServerProcess], others: list[KnownServer]) -> list[KnownServer]:
    assert front.runtime.api
    try:
        with reading_replies():
            loaded = front.runtime.api.loaded(asker(front.url, front.api_key), None, ()) if front.is_reachable else None
    except ASK_ERRORS:
        loaded = None
    return behind(front, children_of(front, processes), loaded, others)


def _options_for(server: KnownServer) -> str:
    if server.front and server.listed:
        return f"--url {server.front.url} --model {server.listed.id}"
    return f"--url {server.url}" + (f"  ({server.process.model})" if server.process and server.process.model else "")
