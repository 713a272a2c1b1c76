"""Small loopback servers: a webhook, and stand-ins for whatever else may sit on a port."""

import contextlib
import json
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Running:
    def _serve(self, server):
        server.daemon_threads = True
        server.block_on_close = False
        self._server = server
        self.port = server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Webhook(_Running):
    def __init__(self):
        self.messages, self.gets, self.refusals = [], [], []
        self.status = 200  # or "hang", or "hang up"
        self._closed = threading.Event()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                if status == 200:
                    hook.messages.append(message)
                else:
                    hook.refusals.append(time.monotonic())
                if status == "hang":
                    hook._closed.wait()
                elif status != "hang up":
                    self._answer(status, b"ok" if "/services/" in self.path else b"")  # Slack's word

            def do_GET(self):
                hook.gets.append(self.path)
                self._answer(200)

            def _answer(self, status, body=b""):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._serve(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.target = f"json://127.0.0.1:{self.port}/hook"

    def close(self):
        self._closed.set()
        super().close()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    @property
    def text(self):
        return "\n".join(f"{message['title']}\n{message['message']}" for message in self.messages) + "\n"


class RawServer(_Running):
    """Answers each request with the chunks of bytes that `reply(path)` yields."""

    def __init__(self, reply):
        self.paths = []
        paths = self.paths

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError, IndexError):
                    paths.append(path := self.request.recv(65536).split()[1].decode())
                    for chunk in reply(path):
                        self.request.sendall(chunk)

        self._serve(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def http_reply(body, status=200):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s" % (status, len(body), body)
