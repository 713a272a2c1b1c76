import collections
import contextlib
import itertools
import socket
import time

# Below those that a system hands out by itself, so no other program takes one before its server has started.
_PORTS = itertools.cycle(range(20_000, 32_000))
_claims = collections.deque(maxlen=50)


def wait_for(condition, what="the condition", timeout=45):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


def free_port():
    """The UDP port of the same number is held for a while, which tells the tests that run beside this one."""
    while True:
        port, claim = next(_PORTS), socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError), socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _claims.append(claim)
            return port
        claim.close()
