"""PostgreSQL's protocol messages as bytes, for saying what a driver would not."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

PROTOCOL_3_0 = 3 << 16
PROTOCOL_3_2 = 3 << 16 | 2


def int16(value: int) -> bytes:
    return struct.pack("!h", value)


def int32(value: int) -> bytes:
    return struct.pack("!i", value)


def text(value: str) -> bytes:
    return value.encode(errors="surrogateescape") + b"\0"


def message(kind: str, body: bytes = b"") -> bytes:
    return kind.encode("latin-1") + int32(len(body) + 4) + body


def opening(code: int, body: bytes = b"") -> bytes:
    """The first message of a connection, which has no type byte."""
    return int32(len(body) + 8) + int32(code) + body


SSL_REQUEST = opening(80877103)
GSS_REQUEST = opening(80877104)
SYNC = message("S")
FLUSH = message("H")
TERMINATE = message("X")
COPY_DONE = message("c")


def startup(parameters: Mapping[str, str], version: int = PROTOCOL_3_0) -> bytes:
    pairs = b"".join(text(name) + text(value) for name, value in parameters.items())
    return opening(version, pairs + b"\0")


def cancel_request(key: bytes) -> bytes:
    """`key` is the body of BackendKeyData."""
    return opening(80877102, key)


def sasl_initial_response(data: bytes | None, mechanism: str = "SCRAM-SHA-256") -> bytes:
    field = int32(-1) if data is None else int32(len(data)) + data
    return message("p", text(mechanism) + field)


def query(sql: str) -> bytes:
    return message("Q", text(sql))


def parse(sql: str, name: str = "", types: Sequence[int] = ()) -> bytes:
    return message("P", text(name) + text(sql) + int16(len(types)) + b"".join(map(int32, types)))


def bind(name: str = "", values: Sequence[object] = (), portal: str = "") -> bytes:
    """Binds values in text format, and asks for text results."""
    body = text(portal) + text(name) + int16(0) + int16(len(values))
    for value in values:
        data = str(value).encode()
        body += int32(-1) if value is None else int32(len(data)) + data
    return message("B", body + int16(0))


def describe_statement(name: str = "") -> bytes:
    return message("D", b"S" + text(name))


def describe_portal(name: str = "") -> bytes:
    return message("D", b"P" + text(name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message("E", text(portal) + int32(limit))


def close_statement(name: str = "") -> bytes:
    return message("C", b"S" + text(name))


def close_portal(name: str = "") -> bytes:
    return message("C", b"P" + text(name))


def copy_data(data: bytes) -> bytes:
    return message("d", data)


def copy_fail(reason: str) -> bytes:
    return message("f", text(reason))


def call(name: str = "", *values: object) -> bytes:
    """Bind and Execute of a prepared statement, without Sync."""
    return bind(name, values) + execute()


def extended(sql: str, *values: object) -> bytes:
    """Parse, Bind and Execute of the unnamed statement, without Sync."""
    return parse(sql) + call("", *values)


class Message(NamedTuple):
    """A message received."""

    kind: str
    body: bytes

    def strings(self, start: int = 0) -> list[str]:
        """The zero-terminated strings from `start` on."""
        return self.body[start:].decode(errors="replace").split("\0")[:-1]

    def fields(self) -> dict[str, str]:
        """Of ErrorResponse and NoticeResponse."""
        return {field[0]: field[1:] for field in self.strings() if field}

    def values(self) -> tuple[str | None, ...]:
        """Of DataRow."""
        values: list[str | None] = []
        at = 2
        while at < len(self.body):
            [size] = struct.unpack_from("!i", self.body, at)
            end = at + 4 + max(size, 0)
            values.append(None if size < 0 else self.body[at + 4 : end].decode(errors="replace"))
            at = end
        return tuple(values)

    def columns(self) -> list[str]:
        """Of RowDescription."""
        names = []
        at = 2
        while at < len(self.body):
            end = self.body.index(0, at)
            names.append(self.body[at:end].decode())
            at = end + 19
        return names
