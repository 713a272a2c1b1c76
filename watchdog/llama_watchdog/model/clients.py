"""What a request's client stands for: a program's name, or an address."""

import re

from llama_watchdog.model.subjects import Values

# Any program here whose name could not be found has one of these, so they tell no client from another.
THIS_MACHINE = ("127.0.0.1", "::1")
# `trace` asks a local server for counts of tokens from this address, so that they are not taken for requests.
TOKEN_COUNTER = "127.76.87.1"
_ADDRESS = re.compile(r"\d+(?:\.\d+){3}|[\da-f]*:[\da-f:.]+(?:%\w+)?")


def client_of(values: Values) -> str:
    """The client that a request counts for, which is "" for all that cannot be told apart."""
    client = str(values.get("request.client", ""))
    return "" if client in THIS_MACHINE else client


def is_address(client: str) -> bool:
    return _ADDRESS.fullmatch(client) is not None
