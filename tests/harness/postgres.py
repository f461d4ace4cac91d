"""A throwaway PostgreSQL server.

    with Postgres({"max_connections": 20}) as server:
        server.sql("select 1")  # [(1,)]
"""

import fcntl
import functools
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg

from harness.system import (
    LOOPBACK,
    Throwaway,
    alive,
    as_server,
    free_port,
    run,
    server_account,
    server_folder,
    wait_until,
)

TRUST_ALL = """\
local all         all              trust
host  all         all 127.0.0.1/32 trust
host  all         all ::1/128      trust
local replication all              trust
host  replication all 127.0.0.1/32 trust
"""

_STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}


@functools.cache
def pg_bin() -> Path:
    """The folder of PostgreSQL's programs: $PG_BIN, or what `pg_config` says."""
    return Path(os.environ.get("PG_BIN") or run(["pg_config", "--bindir"]).strip())


def _empty_cluster(bin_dir: Path, initdb_args: Sequence[str]) -> Path:
    """A data folder to copy, made once for each PostgreSQL build and set of arguments."""
    cache = Path(tempfile.gettempdir()) / f"cistern-initdb-{os.geteuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{cache} belongs to another user; remove it or set TMPDIR")
    identity = (bin_dir, (bin_dir / "postgres").stat().st_mtime, server_account(), [*initdb_args])
    cluster = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not cluster.exists():
            fresh = server_folder("cistern-initdb-")
            defaults = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
            run([bin_dir / "initdb", *defaults, *initdb_args, fresh], **as_server())
            fresh.rename(cluster)
    return cluster


class Postgres(Throwaway):
    """A server in its own temporary folder, on a free loopback port, with superuser `postgres`.

    `with` starts it and later removes it. Otherwise call `start` and `destroy`.
    Unless `settings` say otherwise, it is small and does not fsync.
    """

    host = LOOPBACK

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        hba: str = TRUST_ALL,
        bin_dir: Path | None = None,
        initdb_args: Sequence[str] = (),
        parent: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.bin_dir = bin_dir or pg_bin()
        self.env = dict(env or {})
        self.port = free_port()
        cluster = _empty_cluster(self.bin_dir, initdb_args)
        self.dir = server_folder("cistern-pg-", parent)  # Also holds the Unix socket.
        self.data_dir = self.dir / "data"
        self.log_path = self.dir / "postgres.log"
        self.settings: dict[str, object] = {
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": self.dir,
            "shared_buffers": "16MB",
            "fsync": False,
            **(settings or {}),
        }
        self._process: subprocess.Popen[bytes] | None = None
        run(["cp", "-a", cluster, self.data_dir])
        self.write_file("data/pg_hba.conf", hba)
        self.configure({})

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process, "the server has not been started"
        return self._process.pid

    @functools.cached_property
    def version(self) -> int:
        """The major version."""
        return int((self.data_dir / "PG_VERSION").read_text())

    def write_file(self, name: str, content: str | bytes) -> Path:
        """Writes a file under `dir` that the server, and no one else, can read."""
        path = self.dir / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o600)
        shutil.chown(path, server_account().pw_uid)
        return path

    def configure(self, settings: Mapping[str, object]) -> None:
        """Changes settings (None removes one), for the next `reload` or `start`."""
        self.settings.update(settings)
        lines = []
        for name, value in self.settings.items():
            if value is not None:
                text = str(value).replace("\\", "\\\\").replace("'", "''")
                lines.append(f"{name} = '{text}'\n")
        self.write_file("data/postgresql.conf", "".join(lines))

    def set_hba(self, rules: str) -> None:
        """Replaces pg_hba.conf. `sql` and `reload` need `postgres` to stay trusted."""
        self.write_file("data/pg_hba.conf", rules)
        if self.running:
            self.reload()

    def start(self, timeout: float = 60) -> Self:
        """Returns when the server takes connections. Raises, with the log, if it exits."""
        assert not self.running, "the server is already running"
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [self.bin_dir / "postgres", "-D", self.data_dir],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self.env},
                **as_server(),
            )
        wait_until(self._ready, timeout, "PostgreSQL to start")
        return self

    def _ready(self) -> bool:
        if not self.running:
            raise RuntimeError(f"PostgreSQL did not start:\n{self.log()[-4000:]}")
        try:
            lines = (self.data_dir / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(self.pid) and lines[7].strip() == "ready"

    def stop(self, mode: str = "fast", timeout: float = 60) -> None:
        """Shuts down in one of pg_ctl's modes: smart, fast or immediate."""
        if self._process and self.running:
            self._process.send_signal(_STOP_SIGNALS[mode])
            self._process.wait(timeout)

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def kill(self) -> None:
        """Ends the server and all its processes with SIGKILL, as a crash would."""
        if not (self._process and self.running):
            return
        self._process.send_signal(signal.SIGSTOP)  # So that it forks no more.
        children = psutil.Process(self.pid).children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        wait_until(lambda: not any(map(alive, children)), what="the server's processes to end")

    def reload(self) -> None:
        """Returns when new connections see the configuration files as they are now."""
        loaded = "select pg_conf_load_time()"
        before = self.value(loaded)
        os.kill(self.pid, signal.SIGHUP)
        wait_until(lambda: bool(self.value(loaded) != before), what="PostgreSQL to reload")

    def destroy(self) -> None:
        """Stops the server and removes its folder."""
        try:
            self.stop("immediate", timeout=20)
        except subprocess.TimeoutExpired:
            self.kill()
        shutil.rmtree(self.dir, ignore_errors=True)

    def dsn(self, dbname: str = "postgres", user: str = "postgres", **options: Any) -> str:
        """A libpq connection string."""
        options = {"host": self.host, "port": self.port, **options}
        return psycopg.conninfo.make_conninfo(dbname=dbname, user=user, **options)

    def connect(self, dbname: str = "postgres", **options: Any) -> psycopg.Connection[Any]:
        """An autocommit connection that prepares nothing unasked. Takes libpq's options."""
        return psycopg.connect(self.dsn(dbname, **options), autocommit=True, prepare_threshold=None)

    def sql(self, query: str, params: Any = None, **options: Any) -> list[tuple[Any, ...]]:
        """Runs a query on a new connection (options as for `connect`) and returns its rows."""
        with self.connect(**options) as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def value(self, query: str, params: Any = None, **options: Any) -> Any:
        """The only value that a query returns."""
        [(value,)] = self.sql(query, params, **options)
        return value

    def run(self, program: str, *arguments: object, **options: Any) -> str:
        """Runs a client program of this PostgreSQL (psql, pgbench) against the server."""
        target = {"PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": "postgres"}
        return run([self.bin_dir / program, *arguments], env={**os.environ, **target}, **options)

    def log(self) -> str:
        """All that the server has written to its standard error."""
        return self.log_path.read_text(errors="replace")
