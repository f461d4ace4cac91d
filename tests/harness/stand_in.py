"""A listening socket that a test puts in PostgreSQL's place, to play a slow or broken server."""

import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from harness.system import LOOPBACK, free_port


def read_opening(connection: socket.socket) -> bytes:
    """The first message of a connection: a startup packet, SSLRequest or cancel request."""
    header = connection.recv(4, socket.MSG_WAITALL)
    if len(header) < 4:
        raise ConnectionError("the connection was closed")
    return header + connection.recv(struct.unpack("!i", header)[0] - 4, socket.MSG_WAITALL)


def splice(connection: socket.socket, server: socket.socket) -> None:
    """Passes bytes both ways until the server closes."""

    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    threading.Thread(target=pump, args=(connection, server), daemon=True).start()
    pump(server, connection)


def splice_until(connection: socket.socket, server: socket.socket, word: bytes) -> bytes:
    """Passes bytes both ways until `connection` sends some with `word`, and returns those."""
    while True:
        try:
            ready = select.select([connection, server], [], [])[0]
        except ValueError as error:
            raise ConnectionError("the test has closed a socket") from error
        for source in ready:
            data: bytes = source.recv(65536)
            if not data:
                connection.shutdown(socket.SHUT_RDWR)
                raise ConnectionError("the connection was closed")
            if source is connection and word in data:
                return data
            (server if source is connection else connection).sendall(data)


def relay(connection: socket.socket, address: tuple[str, int], first: bytes = b"") -> None:
    """Sends `first` to `address`, then passes bytes both ways until that side closes."""
    with socket.create_connection(address) as server:
        server.sendall(first)
        splice(connection, server)


class StandIn:
    """Calls `serve` on a thread for each connection, which then stays open until the end."""

    def __init__(
        self, serve: Callable[[socket.socket], object], host: str = LOOPBACK, port: int = 0
    ) -> None:
        self.host = host
        self.port = port or free_port()
        self.connections: list[socket.socket] = []
        self._serve = serve
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, self.port), family=family)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in [self._listener, *self.connections]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections.append(connection)
                threading.Thread(target=self._run, args=(connection,), daemon=True).start()

    def _run(self, connection: socket.socket) -> None:
        with suppress(OSError):
            self._serve(connection)
