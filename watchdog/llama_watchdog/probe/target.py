"""Chooses the one server to probe. Choosing sends nothing to any."""

from llama_watchdog.collect.server.discovery import Scanner
from llama_watchdog.collect.server.watched import Watched, pair_up
from llama_watchdog.config.settings import Server


class ProbeError(Exception):
    """The probe cannot start, or cannot go on. Its text is for the user."""


def choose(servers: list[Server], discover: bool) -> Watched:
    found = pair_up(servers, Scanner().scan(), discover)
    if not found:
        raise ProbeError("No llama-server is running. Start it, or name one with --url.")
    if len(found) > 1:
        choices = "".join(f"\n  --url {watched.url}{_model(watched)}" for watched in found)
        raise ProbeError(f"There are {len(found)} servers. Name the one to probe:{choices}")
    if not found[0].is_reachable:
        raise ProbeError(f"{found[0].name} runs in a container. Give its published address with --url.")
    return found[0]


def _model(watched: Watched) -> str:
    return f"  ({watched.process.model})" if watched.process and watched.process.model else ""
