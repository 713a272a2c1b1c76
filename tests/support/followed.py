"""Requests as a daemon that follows a real log shows and stores them."""

import pytest


def logged(daemon, server, tokens, name=None, **fields):
    """Sends a request, and waits until the daemon shows it with the depth that only the log has."""
    timings = server.complete("a" * 200, tokens, **fields)

    def shown(status):
        requests = (item["last_request"] for item in status["servers"] if name in (None, item["name"]))
        return next((last for last in requests if last and last["generated_tokens"] == tokens and last["depth"]), None)

    last = daemon.wait_for(shown, f"a request of {tokens} tokens")
    assert last["decode_rate"] == pytest.approx(timings["predicted_per_second"], rel=0.001)
    return last


def stored(daemon):
    daemon.stop()
    return [row[0] for row in daemon.query("""SELECT signals ->> '$."request.generated_tokens"' FROM requests""")]
