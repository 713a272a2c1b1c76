"""What `watchdogctl trace` adds to the wait for the first token.

    python -m benchmarks.relay [MODEL.gguf]

Each request goes to the server straight, and through the relay. Without a model the server is a stand-in that answers
at once. With no pause, that leaves the relay no time to read one request before the next comes.
"""

import http.client
import json
import multiprocessing
import re
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.agent import prose
from tests.support.daemon import BIN
from tests.support.llama import LlamaServer
from tests.support.processes import Launcher

ROUNDS = 100
EVENTS = [{"choices": [{"delta": {"content": "a"}}]}, {"choices": [], "usage": {"prompt_tokens": 9}}]


class AtOnce(BaseHTTPRequestHandler):
    def do_POST(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.rfile.read(int(self.headers["Content-Length"]))
        events = "".join(f"data: {json.dumps(each)}\n\n" for each in EVENTS)
        self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}".encode())

    def log_message(self, *_):
        pass


@contextmanager
def server(model):
    if model:
        launcher = Launcher()
        try:
            yield LlamaServer(launcher, "-c", "8192", model=model).port
        finally:
            launcher.close()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), AtOnce) as stand_in:
        (process := multiprocessing.Process(target=stand_in.serve_forever)).start()
        try:
            yield stand_in.server_port
        finally:
            process.terminate()


def first_token(port, body):
    began = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    assert reply.readline().startswith(b"data:")
    waited = time.perf_counter() - began
    reply.read()
    connection.close()
    return 1000 * waited


def body_of(size):
    messages = [{"role": ("user", "assistant")[at % 2], "content": prose(at, 20)} for at in range(size // 900 | 1)]
    return json.dumps({"model": "m", "messages": messages, "stream": True, "max_tokens": 2}).encode()


def added(port, relay, body, pause):
    straight, through = ([time.sleep(pause) or first_token(to, body) for _ in range(ROUNDS)] for to in (port, relay))
    usual, late = statistics.median(straight), [statistics.quantiles(each, n=20)[-1] for each in (straight, through)]
    return (
        f"straight {usual:5.1f} ms; added {statistics.median(through) - usual:4.1f} in the median,"
        f" {late[1] - late[0]:4.1f} at the 95th percentile, {through[0] - straight[0]:4.1f} at first"
    )


def main(model=None):
    with server(model) as port:
        command = [BIN / "watchdogctl", "trace", "--url", f"127.0.0.1:{port}", "--json"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as trace:
            relay = int(re.search(r":(\d+) to", trace.stderr.readline())[1])
            for size in (1_000, 3_000) if model else (1_000, 100_000, 1_000_000):
                body = body_of(size)
                first_token(port, body)
                for pause in (0.05, 0.0):
                    print(f"{len(body):>9,} bytes, {1000 * pause:2.0f} ms apart: {added(port, relay, body, pause)}")
            trace.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
