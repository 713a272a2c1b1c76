"""A real Ollama, with a home and models of its own."""

import contextlib
import json
import os
import subprocess

import httpx

from tests.support import needs
from tests.support.waiting import free_port, wait_for


class Ollama:
    def __init__(self, launcher, folder, env=None, under=(), has_log=True):
        folder.mkdir(exist_ok=True)
        self.port, self.log = free_port(), folder / "ollama.log"
        self.url, self._folder = f"http://127.0.0.1:{self.port}", folder
        self._program = needs.tool("ollama", "ollama")
        own = {"HOME": str(folder), "OLLAMA_HOST": f"127.0.0.1:{self.port}", "OLLAMA_NO_CLOUD": "1"}
        self._env = {"PATH": os.environ["PATH"], "OLLAMA_MODELS": str(folder / "models")} | own | (env or {})
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        with self.log.open("a") as log:
            output = log if has_log else subprocess.DEVNULL
            self.program = launcher.start([*under, self._program, "serve"], stdout=output, stderr=output, env=self._env)
        wait_for(self._is_ready, lambda: f"Ollama to start:\n{self.log.read_text()}")

    def create(self, name, model, **parameters):
        lines = [f"PARAMETER {key} {value}" for key, value in ({"num_thread": 1} | parameters).items()]
        (file := self._folder / "Modelfile").write_text("\n".join([f"FROM {model}", *lines]))
        subprocess.run([self._program, "create", name, "-f", file], env=self._env, check=True, capture_output=True)

    def load(self, name, **fields):
        assert self.http.post("/api/generate", json={"model": name} | fields).status_code == 200

    def generate(self, name, prompt="hello", tokens=32, leave_after=None, options=None, **fields):
        """Its own figures of one request. None if the client leaves, after so many tokens."""
        options = {"num_predict": tokens, "seed": 1} | (options or {})
        request = {"model": name, "prompt": prompt, "raw": True, "options": options} | fields
        with self.http.stream("POST", "/api/generate", json=request) as reply:
            assert reply.status_code == 200, reply.read()
            for count, line in enumerate(reply.iter_lines(), 1):
                if count == leave_after:
                    return None
                last = line
        return json.loads(last)

    def runners(self):
        return [child for child in self.program.process.children() if "--model" in child.cmdline()]

    def _is_ready(self):
        assert self.program.popen.poll() is None, f"Ollama exited:\n{self.log.read_text()}"
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/api/version").status_code == 200
