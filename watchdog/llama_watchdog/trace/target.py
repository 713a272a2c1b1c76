"""Chooses the one server that a trace forwards to."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from llama_watchdog.collect.server.address import is_this_machine
from llama_watchdog.collect.server.discovery import Scanner
from llama_watchdog.collect.server.front import ASK_ERRORS, asker, identify, reading_replies
from llama_watchdog.collect.server.known import KnownServer, pair_up
from llama_watchdog.config.settings import Server
from llama_watchdog.runtimes.clients import BASE_URLS
from llama_watchdog.userfiles.problems import BadInputError


@dataclass(frozen=True)
class Target:
    server: Server
    verify: bool = True  # its certificate

    @property
    def url(self) -> str:
        return self.server.url

    @property
    def is_local(self) -> bool:
        return is_this_machine(urlsplit(self.url).hostname or "")

    def context_of(self, model: str | None) -> float | None:
        """That of a model which a launcher has loaded. Asking for their list loads none."""
        server = KnownServer(self.server.label, self.url, self.server, None)
        with suppress(*ASK_ERRORS), reading_replies():
            api = runtime.api if (runtime := identify(server)) else None
            for each in api.loaded(asker(self.url, server.api_key), None, ()) if api and model else ():
                if each.is_called(model or "") and "config.slot_context" in each.values:
                    return float(each.values["config.slot_context"])
        return None


def choose(servers: list[Server], discover: bool, environment: Mapping[str, str]) -> Target:
    """The one that the client's variables name, or else the only one. Raises BadInputError."""
    known = pair_up(servers, Scanner().scan(), discover)
    # A launcher's child gets a new port with each load, and no client is set up for that.
    direct = (each for each in known if each.configured or not (each.process and each.process.launcher_pid))
    # A process is known to own its port, and its certificate is seldom made out to its address.
    found = [
        Target(each.configured or Server.model_validate({"url": each.url}), verify=each.configured is not None)
        for each in direct
        if each.is_reachable and each.url.startswith("http")
    ]
    named = _named_in(environment)
    chosen = [each for each in found if any(is_same_server(each.url, server.url) for server in named)]
    local = {each.url: each for each in map(Target, named) if each.is_local}
    found = chosen or list(local.values()) or found
    if len(found) == 1:
        return found[0]
    choices = "; ".join(f"--url {each.url}" for each in found)
    problem = f"there are {len(found)} servers, so name one: {choices}" if found else "no server is found; name it"
    raise BadInputError.at("--url", problem)


def is_same_server(one: str, other: str) -> bool:
    first, second = urlsplit(one), urlsplit(other)
    are_local = all(is_this_machine(each.hostname or "") for each in (first, second))
    return first.port == second.port and (are_local or first.hostname == second.hostname)


def _named_in(environment: Mapping[str, str]) -> list[Server]:
    servers = []
    for text in filter(None, map(environment.get, BASE_URLS)):
        with suppress(ValueError):
            server = Server.model_validate({"url": text if "://" in text else f"http://{text}"})
            servers += [server] if urlsplit(server.url).port else []
    return servers
