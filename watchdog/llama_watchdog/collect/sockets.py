"""The kernel's counters for the TCP connections of one port, as `ss -ti` shows them. Linux gives them to any user.

They hold sizes and times, never content, and nothing is sent to the server. See sock_diag(7).
"""

import ctypes
import errno
import select
import socket
import struct
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _TCP_INFO = 4, 20, 0x301, 2
_TCP_DESTROY_GROUPS = 0b101  # of IPv4 and IPv6
_SO_ATTACH_FILTER = 26
_ESTABLISHED, _CLOSING, _CLOSED, _CLOSE_WAIT, _LISTENING = 1, (4, 5), 7, 8, 10  # in the second, the server has hung up
_LAST_CHUNK = 32  # bytes. A client that has read the end of a stream may leave before HTTP's own end mark
_HEADER = struct.Struct("=IHHII")
_QUERY = struct.Struct("=BBBxI2s46x")  # family, protocol, extras, states, local port
# Of inet_diag_msg: family, state, the other end's port and address, user and inode.
_SOCKET = struct.Struct("=BB4x2s16x16s24xII")
_ATTRIBUTE = struct.Struct("=HH")
# Of tcp_info: last_data_sent, last_data_recv, total_retrans, bytes_acked, bytes_received, data_segs_out, bytes_sent
# and bytes_retrans.
_COUNTERS = struct.Struct("=44xI4xI44xI16xQQ20xI40xQQ")


class Reading(NamedTuple):
    """The server's end of one connection. Times are those of `time.monotonic`."""

    client: bytes  # its address, and two bytes of its port
    received: int
    received_at: float
    sent: int
    sent_at: float
    segments: int  # that carried the bytes sent
    time: float  # of the reading
    is_open: bool
    is_listed: bool  # or else this is the kernel's last word of it
    is_delivered: bool  # the client has taken all that was sent


class PortSockets:
    """Raises OSError where the system does not tell. For one thread to use."""

    def __init__(self, port: int) -> None:
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "only Linux tells of other programs' connections")
        self._port = port
        self._queries, self._endings = (
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) for _ in range(2)
        )
        _admit_only(self._endings, port)
        self._endings.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
        self._endings.bind((0, _TCP_DESTROY_GROUPS))

    def fileno(self) -> int:
        """Readable when a connection has ended."""
        return self._endings.fileno()

    def open_ones(self, family: int) -> list[Reading]:
        listed = _ask(self._queries, family, (_ESTABLISHED, *_CLOSING, _CLOSE_WAIT), self._port)
        return [reading for body in listed for reading in _readings(body)]

    def ended_ones(self) -> list[Reading]:
        """The last counters of the connections that have ended since the last call."""
        readings: list[Reading] = []
        while select.select([self._endings], [], [], 0)[0]:
            try:
                data = self._endings.recv(2**15)
            except OSError:  # more ended than the queue holds
                continue
            readings += (reading for _, body in _messages(data) for reading in _readings(body))
        return readings

    def close(self) -> None:
        self._queries.close()
        self._endings.close()


def listening_ports() -> frozenset[int]:
    """Over IPv4, on which launchers start their children."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as queries:
        return frozenset(int.from_bytes(body[4:6]) for body in _ask(queries, socket.AF_INET, (_LISTENING,), 0))


def client_socket(port: int, server_port: int) -> tuple[int, int] | None:
    """The user and the inode of a client's end of a connection, if that is open on this machine."""
    if sys.platform != "linux":
        return None
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as queries:
        for family in (socket.AF_INET, socket.AF_INET6):
            for body in _ask(queries, family, (_ESTABLISHED, *_CLOSING, _CLOSE_WAIT), port):
                *_, other_port, _, user, inode = _SOCKET.unpack_from(body)
                if inode and int.from_bytes(other_port) == server_port:
                    return user, inode
    return None


def _ask(queries: socket.socket, family: int, states: tuple[int, ...], port: int) -> Iterator[bytes]:
    """The sockets in these states, on this port or with 0 on any."""
    wanted = sum(1 << state for state in states)
    query = _QUERY.pack(family, socket.IPPROTO_TCP, bool(port) << _TCP_INFO - 1, wanted, port.to_bytes(2))
    queries.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _DUMP_REQUEST, 0, 0) + query)
    while True:
        for kind, body in _messages(queries.recv(2**15)):
            if kind != _BY_FAMILY:  # the end of the list, or an error
                return
            yield body


def _admit_only(endings: socket.socket, port: int) -> None:
    """A packet filter, so that the rest of the machine's connections wake nobody."""
    load_port, is_ours = (0x28, 0, 0, _HEADER.size + 4), (0x15, 0, 1, port)
    keep, drop = (0x06, 0, 0, 0xFFFF), (0x06, 0, 0, 0)
    steps = [struct.pack("=HBBI", *step) for step in (load_port, is_ours, keep, drop)]
    program = ctypes.create_string_buffer(b"".join(steps))
    endings.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))


def _messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        length, kind, *_ = _HEADER.unpack_from(data, start)
        yield kind, data[start + _HEADER.size : start + length]
        start += _aligned(length)


def _readings(body: bytes) -> Iterator[Reading]:
    """None for a socket without counters, as on a kernel before 4.19."""
    family, state, port, address, *_ = _SOCKET.unpack_from(body)
    client = address[: 4 if family == socket.AF_INET else 16] + port
    start, now = _SOCKET.size, time.monotonic()
    while start < len(body):
        length, kind = _ATTRIBUTE.unpack_from(body, start)
        if kind == _TCP_INFO and length >= _ATTRIBUTE.size + _COUNTERS.size:
            counters = _COUNTERS.unpack_from(body, start + _ATTRIBUTE.size)
            sent_ms, received_ms, repeated, acked, received, segments, sent, resent = counters
            sent -= resent  # even on loopback, where a busy client is slow to acknowledge
            times = now - received_ms / 1000, now - sent_ms / 1000
            counts = received, times[0], sent, times[1], segments - repeated
            is_open, is_delivered = (
                state in (_ESTABLISHED, _CLOSE_WAIT),
                state in _CLOSING or sent - acked <= _LAST_CHUNK,
            )
            yield Reading(client, *counts, now, is_open, state != _CLOSED, is_delivered)
        start += _aligned(length)


def _aligned(length: int) -> int:
    return max(4, (length + 3) & ~3)
