"""A small blocking client that shows every message, and sends without waiting for the reply."""

import base64
import hashlib
import hmac
import secrets
import select
import socket
import ssl
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from harness import messages
from harness.messages import Message

Address = tuple[str, int] | str  # A host and port, or the path of a Unix socket.


class ServerError(Exception):
    """An ErrorResponse."""

    def __init__(self, response: Message) -> None:
        self.fields = response.fields()
        self.sqlstate = self.fields.get("C")
        super().__init__(self.fields.get("M"))


class Reply(list[Message]):
    """The messages that answer a request."""

    def of(self, kind: str) -> list[Message]:
        return [message for message in self if message.kind == kind]

    @property
    def kinds(self) -> str:
        return "".join(message.kind for message in self)

    @property
    def rows(self) -> list[tuple[str | None, ...]]:
        return [row.values() for row in self.of("D")]

    @property
    def error(self) -> ServerError | None:
        return next(map(ServerError, self.of("E")), None)

    @property
    def status(self) -> str:
        """I when idle, T in a transaction, E in a failed one."""
        return self.of("Z")[-1].body.decode()

    def checked(self) -> Self:
        if error := self.error:
            raise error
        return self

    def transcript(self) -> list[tuple[str, object]]:
        """What must be the same through a pooler as on a direct connection."""

        def essence(message: Message) -> object:
            if message.kind in "EN":
                return message.fields()["C"]
            return message.columns() if message.kind == "T" else message.body

        return [(message.kind, essence(message)) for message in self]


class Client:
    """A connection on which nothing has been said yet. Reads give up after `timeout` seconds."""

    def __init__(self, address: Address, timeout: float = 30, source: str = "") -> None:
        self.address = address
        self.parameters: dict[str, str] = {}  # As last reported.
        self.pooler_parameters: dict[str, str] = {}  # Those named pgbouncer.*, which are not above.
        self.key = b""
        self.greeting = Reply()  # All that was received while logging in.
        self._input = bytearray()
        if isinstance(address, str):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(address)
            self.socket.settimeout(timeout)
        else:
            local = (source, 0) if source else None
            self.socket = socket.create_connection(address, timeout, local)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves politely."""
        with suppress(OSError):
            self.socket.setblocking(False)
            self.socket.send(messages.TERMINATE)
        self.socket.close()

    def vanish(self) -> None:
        """Leaves with a TCP reset, as a killed process with unread data does."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def start_tls(self, context: ssl.SSLContext, direct: bool = False) -> ssl.SSLSocket:
        if not direct:
            self.send(messages.SSL_REQUEST)
            if (answer := self.socket.recv(1)) != b"S":
                raise ConnectionError(f"SSLRequest was answered with {answer!r}")
        self.socket = secured = context.wrap_socket(self.socket, server_hostname="localhost")
        return secured

    def login(
        self,
        user: str,
        database: str,
        password: str = "",
        parameters: Mapping[str, str] | None = None,
        version: int = messages.PROTOCOL_3_0,
    ) -> Self:
        """Logs in by whichever method is asked for, or raises ServerError."""
        startup = {"user": user, "database": database, **(parameters or {})}
        self.send(messages.startup(startup, version))
        while (message := self._receive_greeting()).kind != "Z":
            if message.kind == "K":
                self.key = message.body
            elif message.kind == "R":
                self._authenticate(message.body, user, password)
        return self

    @property
    def login_method(self) -> str:
        request = self.greeting.of("R")[0]
        return {0: "trust", 3: "plain", 5: "md5", 10: "scram"}[request.body[3]]

    def _receive_greeting(self) -> Message:
        self.greeting.append(self.receive())
        return self.greeting.checked()[-1]

    def _authenticate(self, request: bytes, user: str, password: str) -> None:
        if request[3] == 3:
            self.send(messages.message("p", messages.text(password)))
        elif request[3] == 5:
            salted = md5_secret(user, password)[3:].encode() + request[4:]
            answer = "md5" + hashlib.md5(salted).hexdigest()
            self.send(messages.message("p", messages.text(answer)))
        elif request[3] == 10:
            self._prove_by_scram(password)

    def _prove_by_scram(self, password: str) -> None:
        first = f"n=,r={secrets.token_hex(12)}"
        self.send(messages.sasl_initial_response(f"n,,{first}".encode()))
        self.finish_scram(first, password)

    def finish_scram(self, first: str, password: str) -> None:
        """Answers the challenge to a first message that was "n,," and `first`."""
        challenge = self._receive_greeting().body[4:].decode()
        nonce, salt, rounds = (part[2:] for part in challenge.split(","))
        client_key, server_key = _scram_keys(password, base64.b64decode(salt), int(rounds))
        final = f"c=biws,r={nonce}"
        exchange = f"{first},{challenge},{final}".encode()
        mask = hmac.digest(hashlib.sha256(client_key).digest(), exchange, "sha256")
        proof = bytes(a ^ b for a, b in zip(client_key, mask))
        self.send(messages.message("p", f"{final},p={_base64(proof)}".encode()))
        signature = _base64(hmac.digest(server_key, exchange, "sha256"))
        if self._receive_greeting().body[4:].decode() != f"v={signature}":
            raise ConnectionError("the server's SCRAM signature is wrong")

    def send(self, *parts: bytes) -> None:
        """Sends the parts in one write."""
        self.socket.sendall(b"".join(parts))

    def _read(self, size: int) -> bytes:
        while len(self._input) < size:
            data = self.socket.recv(65536)
            if not data:
                raise ConnectionError("the connection was closed")
            self._input += data
        data = bytes(self._input[:size])
        del self._input[:size]
        return data

    def receive(self) -> Message:
        kind, size = struct.unpack("!ci", self._read(5))
        message = Message(kind.decode("latin-1"), self._read(size - 4))
        if message.kind == "S":
            name, value = message.strings()
            own = name.startswith("pgbouncer.")
            (self.pooler_parameters if own else self.parameters)[name] = value
        return message

    def reply(self, until: str = "Z") -> Reply:
        """Reads through the first message of a kind in `until`. A fatal error raises."""
        reply = Reply()
        while not reply or reply[-1].kind not in until:
            try:
                reply.append(self.receive())
            except ConnectionError:
                reply.checked()
                raise
        return reply

    def last_words(self) -> Reply:
        """Reads until the other side closes the connection."""
        reply = Reply()
        with suppress(ConnectionError, ssl.SSLError):
            while True:
                reply.append(self.receive())
        return reply

    def silent(self, seconds: float = 0.2) -> bool:
        """Whether nothing arrives for that long. Not for TLS connections."""
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return not self._input and not poll.poll(seconds * 1000)

    def ask(self, *parts: bytes) -> Reply:
        """Sends messages and reads through the next ReadyForQuery. Errors stay in the reply."""
        self.send(*parts)
        return self.reply()

    def begin(self, sql: str) -> None:
        """Sends a simple query, whose reply the caller reads later."""
        self.send(messages.query(sql))

    def query(self, sql: str) -> Reply:
        """Runs a simple query. An error raises ServerError."""
        return self.ask(messages.query(sql)).checked()

    def value(self, sql: str) -> str | None:
        [(value,)] = self.query(sql).rows
        return value

    def backend_pid(self) -> int:
        """The server's own: alone, the call gives the process id of the login."""
        return int(self.value("select pg_backend_pid() + 0") or 0)

    def cancel(self) -> None:
        """Sends a cancel request, and waits until it has been taken."""
        with Client(self.address) as other:
            other.send(messages.cancel_request(self.key))
            other.last_words()


def md5_secret(user: str, password: str) -> str:
    return "md5" + hashlib.md5((password + user).encode()).hexdigest()


def scram_secret(password: str, rounds: int = 4096) -> str:
    """A secret as pg_shadow holds them, with a new salt."""
    salt = secrets.token_bytes(16)
    client_key, server_key = _scram_keys(password, salt, rounds)
    stored_key = hashlib.sha256(client_key).digest()
    return f"SCRAM-SHA-256${rounds}:{_base64(salt)}${_base64(stored_key)}:{_base64(server_key)}"


def _scram_keys(password: str, salt: bytes, rounds: int) -> tuple[bytes, bytes]:
    key = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, rounds)
    return hmac.digest(key, b"Client Key", "sha256"), hmac.digest(key, b"Server Key", "sha256")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
