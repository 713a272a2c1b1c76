"""Chooses the one server to probe. Choosing sends nothing to any."""

from llama_watchdog.collect.server.discovery import Scanner
from llama_watchdog.collect.server.known import KnownServer, pair_up
from llama_watchdog.config.settings import Server


class ProbeError(Exception):
    """The probe cannot start, or cannot go on. Its text is for the user."""


def choose(servers: list[Server], discover: bool) -> KnownServer:
    found = pair_up(servers, Scanner().scan(), discover)
    if not found:
        raise ProbeError("No llama-server is running. Start it, or name one with --url.")
    if len(found) > 1:
        choices = "".join(f"\n  --url {server.url}{_model(server)}" for server in found)
        raise ProbeError(f"There are {len(found)} servers. Name the one to probe:{choices}")
    if not found[0].is_reachable:
        raise ProbeError(f"{found[0].name} runs in a container. Give its published address with --url.")
    return found[0]


def _model(server: KnownServer) -> str:
    return f"  ({server.process.model})" if server.process and server.process.model else ""
