"""A throwaway pooler: Cistern, or for comparison any program that reads pgbouncer.ini.

    with Pooler({"pool_mode": "transaction"}, {"app": {"host": ..., "port": ...}}) as pooler:
        pooler.client("app").value("select 1")
"""

import atexit
import functools
import os
import re
import shutil
import signal
import ssl
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg

from harness import messages
from harness.client import Address, Client
from harness.system import (
    LOOPBACK,
    Throwaway,
    as_server,
    build_dir,
    free_port,
    give_to_server,
    server_folder,
    wait_until,
)

Options = Mapping[str, object]
Section = Mapping[str, Options]

# PgBouncer refuses a file that has these.
OWN_SETTINGS = {
    "workers",
    "io_backend",
    "session_tracking",
    "session_state_functions",
    "max_session_state",
    "shared_pipelines",
    "server_channel_binding",
    "query_wait_notify",  # Before 1.25.
}

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")


def pooler_binary() -> Path:
    """$CISTERN_POOLER, by which tests can be tried on PgBouncer, or the build's `cistern`."""
    return Path(os.environ.get("CISTERN_POOLER") or build_dir() / "bin/cistern")


@functools.cache
def _reachable(binary: Path) -> Path:
    """A copy that the servers' account can run, though it may not enter the checkout."""
    if not binary.exists():
        raise FileNotFoundError(f"{binary} does not exist; scripts/build makes it")
    folder = server_folder("cistern-bin-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(shutil.copy(binary, folder))


def _quoted(value: object, quote: str) -> str:
    return quote + str(value).replace(quote, quote * 2) + quote


def _entries(section: Section) -> list[str]:
    """The lines of [databases], [users], [classes] or [peers]. An option of None is left out."""
    lines = []
    for name, options in section.items():
        key = name if re.fullmatch(r"\*|\w+", name, re.ASCII) else _quoted(name, '"')
        words = [
            f"{option}=" + (_quoted(value, "'") if re.search(r"[\s']", str(value)) else str(value))
            for option, value in options.items()
            if value is not None
        ]
        lines.append(f"{key} = {' '.join(words)}")
    return lines


class Pooler(Throwaway):
    """A pooler in its own temporary folder, on a free loopback port.

    Unless told otherwise it trusts everyone in its user list, and `postgres` is its admin.
    `with` starts it and later removes it. Otherwise call `start` and `destroy`.
    After changing `settings`, `passwords` or a section such as `databases`, call `write_config`.
    """

    host = LOOPBACK

    def __init__(
        self,
        settings: Options | None = None,
        databases: Section | None = None,
        *,
        users: Section | None = None,
        peers: Section | None = None,
        classes: Section | None = None,
        passwords: Mapping[str, str] | None = None,
        binary: Path | None = None,
    ) -> None:
        self.binary = _reachable(binary or pooler_binary())
        self.dir = server_folder("cistern-pooler-")  # Its working folder, with its Unix socket.
        self.ini_path = self.dir / "pgbouncer.ini"
        self.log_path = self.dir / "stderr.log"
        self.settings: dict[str, object] = {
            "listen_addr": self.host,
            "listen_port": free_port(),
            "unix_socket_dir": self.dir,
            "auth_type": "trust",
            "auth_file": "userlist.txt",
            "admin_users": "postgres",
            **(settings or {}),
        }
        self.databases = {name: dict(options) for name, options in (databases or {}).items()}
        self.users = {name: dict(options) for name, options in (users or {}).items()}
        self.peers = {name: dict(options) for name, options in (peers or {}).items()}
        self.classes = {name: dict(options) for name, options in (classes or {}).items()}
        self.passwords = {"postgres": "", **(passwords or {})}
        self.process: subprocess.Popen[bytes] | None = None
        self.predecessors: list[subprocess.Popen[bytes]] = []  # Those that `upgrade` replaced.
        self._connections = ExitStack()
        self._console: Client | None = None
        self.log_path.touch()
        self.write_config()

    # Files

    def write_file(self, name: str, content: str | bytes) -> Path:
        path = self.dir / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return give_to_server(path)

    def write_config(self) -> None:
        """Writes pgbouncer.ini and userlist.txt. A setting of None is left out."""
        unknown = set() if self.binary.name.startswith("cistern") else OWN_SETTINGS
        lines = ["[databases]", *_entries(self.databases), "[users]", *_entries(self.users)]
        if self.peers:
            lines += ["[peers]", *_entries(self.peers)]
        if self.classes and not unknown:
            lines += ["[classes]", *_entries(self.classes)]
        lines.append("[pgbouncer]")
        for name, value in self.settings.items():
            if value is not None and name not in unknown:
                lines.append(f"{name} = {value}")
        self.write_file(self.ini_path.name, "\n".join(lines) + "\n")
        pairs = (" ".join(_quoted(word, '"') for word in pair) for pair in self.passwords.items())
        self.write_file("userlist.txt", "".join(f"{pair}\n" for pair in pairs))

    def log(self) -> str:
        """All that it has written to its standard output and error."""
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        return wait_until(lambda: re.search(pattern, self.log()), what=f"{pattern!r} in the log")

    # The process

    def spawn(
        self,
        *arguments: object,
        launcher: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        privileged: bool = False,
        **options: Any,
    ) -> subprocess.Popen[bytes]:
        """Starts the binary, through `launcher` if there is one, as root only if `privileged`."""
        # The tests' own variables would be read as settings.
        own = ("CISTERN_", "DATABASE_URL", "PGPASSWORD")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        environment = {**inherited, **(env or {})}
        # Reports go to files, which a daemon can write too.
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            environment[name] = f"{environment.get(name, '')}:log_path={self.dir}/sanitizer"
        options = {**({} if privileged else as_server()), "cwd": self.dir, **options}
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                [str(word) for word in (*launcher, self.binary, *arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                **options,
            )

    def run(self, *arguments: object, **options: Any) -> tuple[int, str]:
        """Runs the binary to its end, and returns its exit status and output."""
        before = len(self.log())
        process = self.spawn(*arguments, **options)
        try:
            return process.wait(30), self.log()[before:]
        finally:
            process.kill()

    def start(self, *arguments: object, **options: Any) -> Self:
        """Returns when it takes connections. Takes the options of `spawn`."""
        self.process = self.spawn(*arguments, self.ini_path.name, **options)
        wait_until(self._ready, what="the pooler to listen")
        return self

    def start_from(self, **variables: object) -> Self:
        """As `start`, but with no file: of `settings`, only those that say where it runs apply."""
        for name in ("listen_port", "unix_socket_dir", "workers", "io_backend"):
            variables.setdefault(f"CISTERN_{name.upper()}", self.settings.get(name, ""))
        self.process = self.spawn(env={name: str(value) for name, value in variables.items()})
        wait_until(self._ready, what="the pooler to listen")
        return self

    def upgrade(self, *arguments: object, binary: Path | None = None, **options: Any) -> None:
        """Has a new process take over. If that fails, it raises and keeps the old one."""
        assert self.process, "the pooler has not been started"
        self.binary = _reachable(binary) if binary else self.binary
        before = len(self.log())
        new = self.spawn("-R", *arguments, self.ini_path.name, **options)
        wait_until(lambda: "process up" in self.log()[before:] or new.poll() is not None, 60)
        if new.poll() is not None:
            raise RuntimeError(f"the new process failed:\n{self.log()[before:]}")
        self.predecessors.append(self.process)
        self.process = new

    def _ready(self) -> bool:
        if not self.running:
            raise RuntimeError(f"the pooler did not start:\n{self.log()}")
        # Asks the kernel, because a trial connection would count as a client. The flag marks a
        # listening Unix socket, whose file appears a moment earlier.
        if self.settings["unix_socket_dir"]:
            name = self.socket_path.replace("\0", "@")
            sockets = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
            if not any(row[-1] == name and row[3] == "00010000" for row in sockets):
                return False
        return not self.settings["listen_addr"] or bool(self.listening_addresses())

    def listening_addresses(self) -> set[str]:
        sockets = psutil.Process(self.pid).connections("tcp")
        return {each.laddr[0] for each in sockets if each.status == psutil.CONN_LISTEN}

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self) -> int:
        assert self.process, "the pooler has not been started"
        return self.process.pid

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def wait(self, timeout: float = 30) -> int:
        """Waits for the process to end, and returns its exit status."""
        assert self.process, "the pooler has not been started"
        return self.process.wait(timeout)

    def cpu_seconds(self) -> float:
        """The CPU time of all its threads, ended ones and io_uring's included."""
        return time.clock_gettime(~self.pid << 3 | 2)  # What clock_getcpuclockid(3) returns.

    def memory(self) -> int:
        """Resident bytes."""
        return int(psutil.Process(self.pid).memory_info().rss)

    def destroy(self) -> None:
        """Stops it and removes its folder. Raises if it crashed or a sanitizer objected."""
        try:
            self._connections.close()
            status = self._stop() or sum(abs(old.wait(30)) for old in self.predecessors)
            reports = [path.read_text(errors="replace") for path in self.dir.glob("sanitizer.*")]
            if status or any(map(_SANITIZER_REPORT.search, [*reports, self.log()])):
                output = "\n".join([self.log()[-6000:], *reports])
                raise RuntimeError(f"the pooler failed (exit status {status}):\n{output}")
        finally:
            for process in filter(None, [self.process, *self.predecessors]):
                process.kill()
            shutil.rmtree(self.dir, ignore_errors=True)

    def _stop(self) -> int:
        if not self.process:
            return 0
        if not self.binary.name.startswith("cistern"):  # Peers differ on the signal to stop by.
            self.process.kill()
            self.process.wait()
            return 0
        self.process.send_signal(signal.SIGQUIT)
        return self.wait()

    # Connections, which `destroy` closes

    @property
    def port(self) -> int:
        return int(str(self.settings["listen_port"]))

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port

    @property
    def socket_path(self) -> str:
        return re.sub("^@", "\0", f"{self.settings['unix_socket_dir']}/.s.PGSQL.{self.port}")

    def dsn(self, dbname: str = "app", user: str = "postgres", **options: Any) -> str:
        """A libpq connection string."""
        options = {"host": self.host, "port": self.port, "connect_timeout": 30, **options}
        return psycopg.conninfo.make_conninfo(dbname=dbname, user=user, **options)

    def connect(self, dbname: str = "app", **options: Any) -> psycopg.Connection[Any]:
        """An autocommit connection that prepares nothing unasked. Takes libpq's options."""
        dsn = self.dsn(dbname, **options)
        connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)
        self._connections.callback(connection.close)
        return connection

    def dial(self, address: Address | None = None) -> Client:
        """A connection on which nothing has been said."""
        return self._connections.enter_context(Client(address or self.address))

    def client(
        self,
        database: str = "app",
        user: str = "postgres",
        password: str = "",
        *,
        address: Address | None = None,
        tls: ssl.SSLContext | None = None,
        version: int = messages.PROTOCOL_3_0,
        **parameters: str,
    ) -> Client:
        """A client that has logged in. Further keywords are startup parameters."""
        client = self.dial(address)
        if tls:
            client.start_tls(tls)
        return client.login(user, database, password, parameters, version)

    def hold_servers(
        self, count: int, database: str = "app", user: str = "postgres"
    ) -> list[Client]:
        """New clients that each keep a server, by an open transaction."""
        clients = []
        for _ in range(count):
            clients.append(client := self.client(database, user))
            client.query("begin")
        return clients

    # The console

    def console(self) -> Client:
        """A new console connection as `postgres`, whose password in `passwords` must be plain."""
        address: Address = self.socket_path if self.settings["unix_socket_dir"] else self.address
        return self.client("pgbouncer", password=self.passwords["postgres"], address=address)

    def admin(self, command: str) -> list[dict[str, Any]]:
        """Runs a console command on a connection that stays open. Digits come back as numbers."""
        self._console = self._console or self.console()
        reply = self._console.query(command)
        names = [name for description in reply.of("T") for name in description.columns()]
        return [
            {name: int(v) if v and v.isdigit() else v for name, v in zip(names, row, strict=True)}
            for row in reply.rows
        ]

    def show(self, table: str, **where: object) -> list[dict[str, Any]]:
        """The rows of a SHOW command that have the given values."""
        return [row for row in self.admin(f"SHOW {table}") if where.items() <= row.items()]

    def wait_for(self, table: str, count: int = 1, **where: object) -> list[dict[str, Any]]:
        """Waits until exactly `count` rows of a SHOW command have the given values."""

        def matching() -> list[list[dict[str, Any]]]:
            return [rows] if len(rows := self.show(table, **where)) == count else []

        try:
            return wait_until(matching)[0]
        except TimeoutError:
            raise TimeoutError(f"wanted {count} with {where}, got {self.show(table)}") from None

    def reload(self, **settings: object) -> None:
        """Changes settings, rewrites the files and runs RELOAD."""
        self._console = self._console or self.console()  # While the old password holds.
        self.settings.update(settings)
        self.write_config()
        self.admin("RELOAD")
