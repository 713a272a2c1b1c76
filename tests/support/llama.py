"""A real llama-server."""

import contextlib
import json
import os
import pty
import threading
from pathlib import Path

import httpx

from tests.support import needs
from tests.support.daemon import BIN
from tests.support.waiting import free_port, wait_for

_LONGEST_START = 300  # software Vulkan first compiles its shaders, which takes half a minute of a free core
RUN = (BIN / "watchdogctl", "run", "--")


def kept_by_run(server):
    """All that `watchdogctl run` has kept of its output."""
    files = Path(f"/proc/{server.program.process.pid}/fd").iterdir()
    return next(file for file in files if "llama-watchdog-run" in str(file.readlink())).read_bytes()


def wait_until_kept(server, requests):
    """A reply comes before its last line, which a daemon that is stopped in between leaves to the next."""
    wait_for(lambda: kept_by_run(server).count(b"stop processing") >= requests, "the server's last lines")


class LlamaServer:
    """Its log goes to a terminal, as the commonest owner's does, unless `output` says otherwise."""

    def __init__(self, launcher, *flags, model=None, build=9222, port=None, key=None, output=None, env=None, under=()):
        self.port = port or free_port()
        self.name = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.name}"
        self.printed = ""
        self.argv = [needs.llama_server(build), *(["-m", model] if model else []), "-t", "1", "--port", self.port]
        self.argv += [*flags, *(["--api-key", key] if key else [])]
        headers = {"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)
        self.launch(launcher, [*under, *self.argv], output, env)

    def launch(self, launcher, argv, output=None, env=None):
        terminal, screen = pty.openpty()
        environment = os.environ | {"MKL_NUM_THREADS": "1"} | (env or {})
        self.program = launcher.start(argv, stdout=output or screen, stderr=output or screen, env=environment)
        os.close(screen)
        threading.Thread(target=self._read, args=(terminal,), daemon=True).start()
        wait_for(self._is_ready, lambda: f"llama-server to start:\n{self.printed}", _LONGEST_START)

    def complete(self, prompt="hello", tokens=32, **fields):
        """Its own `timings` of one request."""
        reply = self.http.post("/completion", json={"prompt": prompt, "n_predict": tokens, "seed": 1} | fields)
        assert reply.status_code == 200, reply.text
        return reply.json()["timings"]

    def stream(self, prompt="hello", tokens=32, leave_after=None):
        """Its own `timings` of one streamed request. None if the client leaves, after so many tokens."""
        request = {"prompt": prompt, "n_predict": tokens, "seed": 1, "stream": True}
        with self.http.stream("POST", "/completion", json=request) as reply:
            for count, line in enumerate(filter(None, reply.iter_lines()), 1):
                if count == leave_after:
                    return None
                last = line
        return json.loads(last.removeprefix("data: "))["timings"]

    @contextlib.contextmanager
    def working(self, prompt="hello", tokens=300, clients=1):
        """Keeps requests coming for as long as the block runs."""
        done = threading.Event()

        def keep_asking():
            with contextlib.suppress(httpx.HTTPError):
                while not done.is_set():
                    self.complete(prompt, tokens, cache_prompt=False)

        threads = [threading.Thread(target=keep_asking, daemon=True) for _ in range(clients)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
        for thread in threads:
            thread.join()

    def _is_ready(self):
        assert self.program.popen.poll() is None, f"llama-server exited:\n{self.printed}"
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/health").status_code == 200

    def _read(self, terminal):
        with contextlib.suppress(OSError):
            while data := os.read(terminal, 65536):
                self.printed += data.decode(errors="replace")
        os.close(terminal)
