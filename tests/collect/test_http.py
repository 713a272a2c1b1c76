"""The ways in which servers and proxies frame a reply."""

import itertools
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from llama_watchdog.collect.server.http import Endpoint, NoAnswerError, UnreachableError
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError, parse_slots
from tests.support.servers import RawServer, http_reply

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n"


def get(chunks):
    with closing(RawServer(lambda _: chunks)) as server:
        return Endpoint(server.url, None).get("/health")


@pytest.mark.parametrize(
    "reply",
    [
        http_reply(b"hello"),
        http_reply(b"hello") + b"and more",
        OK + b"Content-Length: 5\r\n\r\nhello" + http_reply(b"another", 404),
        CHUNKED + b"0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + http_reply(b"hello"),
    ],
    ids=["length", "more after it", "a second reply", "chunks", "until it hangs up", "an interim reply"],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_a_reply_is_read_whole_in_whatever_pieces_it_comes(reply, size):
    assert get(reply[start : start + size] for start in range(0, len(reply), size)) == (200, b"hello")


@pytest.mark.parametrize(
    "reply", [b"", OK, http_reply(b"hello")[:-1], CHUNKED, CHUNKED + b"5", b"SSH-2.0-OpenSSH_9.2\r\n"]
)
def test_a_reply_that_breaks_off_is_no_answer(reply):
    with pytest.raises(NoAnswerError):
        get([reply])


@pytest.mark.parametrize(
    ("chunks", "complaint"),
    [
        ([b"220 mail ESMTP\r\n500 Unknown command\r\n\r\n"], "not HTTP"),
        ([b"\x15\x03\x01\x00\x02\x02\x46"], "not HTTP"),
        ([OK + b"Content-Length: many\r\n\r\n"], "not HTTP"),
        (itertools.chain([OK], itertools.repeat(b"X: " + b"y" * 999 + b"\r\n")), "does not end"),
        (itertools.chain([OK + b"\r\n"], itertools.repeat(b"x" * 65536)), "does not end"),
    ],
)
def test_what_is_no_proper_reply_is_foreign(chunks, complaint):
    with pytest.raises(ForeignReplyError, match=complaint):
        get(chunks)


def test_a_closed_port_is_unreachable_and_says_why():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match=r"^connection refused$"):
            Endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}", None).get("/health")


def test_https_to_a_plain_port_is_a_failed_handshake():
    with closing(RawServer(lambda _: [])) as server, pytest.raises(ForeignReplyError, match="TLS handshake"):
        Endpoint(server.url.replace("http:", "https:"), None).get("/health")


def test_proxy_variables_are_ignored(monkeypatch):
    with closing(RawServer(lambda _: [http_reply(b"proxy")])) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (get([http_reply(b"hello")]), proxy.paths) == ((200, b"hello"), [])


def test_half_a_surrogate_pair_in_a_prompt_does_not_hide_the_slot():
    (slot,) = parse_slots(rb'[{"id": 0, "is_processing": true, "prompt": "\ud83d"}]')
    assert slot.processing


def test_a_poll_can_be_withdrawn_from_a_server_that_has_stopped_listening():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        endpoint = Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}", None)
        poll = pool.submit(endpoint.get, "/slots")
        with listener.accept()[0] as connection:
            connection.recv(1000)
            was_listening = not endpoint.has_stopped_listening()
            listener.close()
            has_stopped = endpoint.has_stopped_listening()
            endpoint.hang_up()
            assert (was_listening, has_stopped, type(poll.exception())) == (True, True, NoAnswerError)
