"""The real command, between a plain client and a server that shows what it was sent."""

import http.client
import json
import os
import pty
import random
import re
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from llama_watchdog.trace.call import MOST_BYTES
from tests.support.daemon import BIN, watchdogctl
from tests.support.waiting import free_port, wait_for

PATH = "/v1/chat/completions"
EVENT = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.server.got.append((self.command, self.path, dict(self.headers), body))
        self.close_connection, does = True, self.headers.get("X-Do", "echo")
        if does == "echo":
            self.wfile.write(b"HTTP/1.1 418 x\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nLocation: /\r\n")
            self.wfile.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            return
        if does != "think":
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            )
            self.wfile.write(b"%x\r\n%s\r\n" % (len(EVENT), EVENT))
        if does == "finish":
            self.wfile.write(b"0\r\n\r\n")
        elif does != "break" and self.connection.recv(1) == b"":
            self.server.was_left.set()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.was_left, server.url = [], threading.Event(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


class Trace:
    def __init__(self, launcher, url, *options, stdout=subprocess.PIPE):
        argv = [BIN / "watchdogctl", "trace", "--url", url, *options]
        self.popen = launcher.start(argv, stdout=stdout, stderr=subprocess.PIPE, text=True).popen
        self.port = int(re.search(r":(\d+) to", self.popen.stderr.readline())[1])

    def send(self, body=b"{}", method="POST", path=PATH, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(method, path, body, {name.replace("_", "-"): each for name, each in headers.items()})
        return connection

    def end(self):
        self.popen.send_signal(signal.SIGINT)
        output, errors = self.popen.communicate()
        assert errors == ""
        return output


def chat(system):
    return json.dumps({"messages": [{"role": "system", "content": system}, {"role": "user", "content": "hi"}]})


def test_bytes_pass_unchanged_and_what_cannot_be_read_is_relayed(launcher, server):
    trace, noise = Trace(launcher, server.url, "--json"), random.Random(0).randbytes(2**20)
    for body in (noise, b" " * (MOST_BYTES + 1), b"[" * 100_000):
        reply = trace.send(body, path=f"{PATH}?a=%2F+b", X_Mine="1", Origin="http://site.example").getresponse()
        assert (reply.status, reply.read() == body, server.got[-1][3] == body) == (418, True, True)
    assert [name.lower() for name, _ in reply.getheaders()] == [
        "set-cookie",
        "set-cookie",
        "location",
        "content-length",
    ]
    _, path, headers, _ = server.got[-1]
    assert path == f"{PATH}?a=%2F+b"
    assert set(headers) == {"host", "accept-encoding", "content-length", "x-mine", "origin"}
    assert trace.send(iter([b"a", b"b"]), path="/a/../%41").getresponse().read() == b"ab"
    assert trace.send(None, "GET", "/v1/models").getresponse().status == 418
    assert [each[:2] for each in server.got[-2:]] == [("POST", "/a/../%41"), ("GET", "/v1/models")]
    report = json.loads(trace.end())
    assert [(each["outcome"], each["parts"]) for each in report["requests"]] == [("failed", None)] * 3
    assert trace.popen.returncode == 1


def test_a_token_passes_at_once_and_so_do_cancels_and_breaks(launcher, server):
    trace = Trace(launcher, server.url, "--json")
    reply = (connection := trace.send(chat("a"), X_Do="stall")).getresponse()
    assert reply.read(len(EVENT)) == EVENT
    reply.close()
    connection.close()
    assert server.was_left.wait(30)
    server.was_left.clear()
    connection = trace.send(chat("a"), X_Do="think")
    wait_for(lambda: len(server.got) == 2)
    connection.close()
    assert server.was_left.wait(30)
    with pytest.raises(http.client.IncompleteRead):
        trace.send(chat("a"), X_Do="break").getresponse().read()
    assert [each["outcome"] for each in json.loads(trace.end())["requests"]] == ["cancelled", "cancelled", "failed"]


def test_a_server_that_is_down_is_a_clear_error(launcher):
    trace = Trace(launcher, f"127.0.0.1:{free_port()}")
    reply = trace.send(chat("a")).getresponse()
    assert (reply.status, "got no answer" in json.load(reply)["error"]["message"]) == (502, True)
    assert "the server did not answer" in trace.end()


def test_no_web_page_gets_further_than_before(launcher, server):
    trace = Trace(launcher, f"{server.url}/secret-prefix")
    for headers in ({"Host": "rebound.example"}, {"Origin": "https://site.example"}, {"Sec_Fetch_Site": "cross-site"}):
        assert trace.send(**headers).getresponse().status == 403
    assert server.got == []
    assert (
        trace.send(path="http://other.example/x", Host="localhost", Origin="http://localhost:3000").getresponse().status
        == 418
    )
    assert server.got[0][2]["host"] == server.url.removeprefix("http://")


def test_only_a_terminal_shows_the_words_that_differ(launcher, server):
    terminal, screen = pty.openpty()
    traces = [
        Trace(launcher, server.url),
        Trace(launcher, server.url, "--json"),
        Trace(launcher, server.url, stdout=screen),
    ]
    for trace in traces:
        for word in ("zebrafish", "pangolin\x1b[2J"):
            trace.send(chat(f"Be a {word} now. " + "Answer well. " * 50), X_Do="finish").getresponse().read()
    piped = [trace.end() for trace in traces][:2]
    assert ["edited" in text and not re.search("zebrafish|pangolin|Answer well", text) for text in piped] == [
        True,
        True,
    ]
    shown = os.read(terminal, 65536).decode()
    assert ("zebrafish" in shown, "\x1b[2J" in shown, "Answer well" in shown) == (True, False, False)


def test_the_client_is_pointed_at_it_gets_no_key_and_keeps_out_of_the_json(server, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    script = "import json, os; print(json.dumps(dict(os.environ))); raise SystemExit(7)"
    done = watchdogctl("trace", "--json", "--url", server.url, "--", sys.executable, "-c", script)
    relay, given = re.search(r"Relaying (\S+)", done.stderr)[1], json.loads(done.stderr.splitlines()[-1])
    added = {name: value for name, value in given.items() if value != os.environ.get(name)}
    assert (added["OPENAI_BASE_URL"], added["OLLAMA_HOST"]) == (f"{relay}/v1", relay)
    assert all(relay in value or "127.0.0.1" in value or name == "LC_CTYPE" for name, value in added.items())
    report = json.loads(done.stdout)
    assert (done.returncode, report["answer"]["speed"], report["requests"]) == (1, "unknown", [])
    assert "status 7" in report["notes"][0]


def test_opencode_has_the_providers_of_this_server_overruled_and_no_others(server, tmp_path):
    urls = {"mine": f"http://localhost:{server.server_port}/v1", "cloud": "https://api.example/v1"}
    config = json.dumps({"provider": {name: {"options": {"baseURL": url}} for name, url in urls.items()}})
    script = f"""#!/bin/sh\nif [ "$1" = debug ]; then echo '{config}'; else echo "$OPENCODE_CONFIG_CONTENT"; fi"""
    (opencode := tmp_path / "opencode").write_text(script)
    opencode.chmod(0o755)
    done = watchdogctl("trace", "--url", server.url, "--", opencode)
    relay = re.search(r"Relaying (\S+)", done.stderr)[1]
    assert json.loads(done.stdout.splitlines()[0]) == {"provider": {"mine": {"options": {"baseURL": f"{relay}/v1"}}}}


def test_it_ends_its_client_after_the_time_given(server):
    done = watchdogctl(
        "trace", "--url", server.url, "--for", "1s", "--", "sh", "-c", "sleep 600; echo late", timeout=120
    )
    assert done.stdout.strip().startswith("No request")


def test_bad_input_is_refused_before_anything_starts(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = free_port()
        cases = {
            "others can reach": ["--url", server.url, "--listen", "0.0.0.0:0"],
            "cannot listen": ["--url", server.url, "--listen", f"127.0.0.1:{taken.getsockname()[1]}"],
            "own address": ["--url", f"localhost:{port}", "--listen", f"127.0.0.1:{port}"],
            "no such program": ["--url", server.url, "--", "no-such-agent"],
        }
        for words, options in cases.items():
            done = watchdogctl("trace", *options, timeout=120)
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
