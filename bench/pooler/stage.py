"""The server and the poolers that are compared, each on the core where it belongs."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bench.pooler.pgbench import PASSWORD, USER
from harness.certificates import Authority, Identity
from harness.client import scram_secret
from harness.pooler import Options, Pooler
from harness.postgres import Postgres
from harness.system import run, server_folder

POOL_SIZE = 20
# As in production. Given the password, some peers would derive its keys at each login.
SECRET = scram_secret(PASSWORD)


@dataclass(frozen=True)
class Contender:
    """A pooler binary, with settings that set it apart."""

    name: str
    binary: Path
    settings: Options = field(default_factory=dict)
    pools_prepared_statements: bool = True


def peer(binary: Path) -> Contender:
    """Names a PgBouncer or Odyssey binary by the version that it gives."""
    banner = run([binary, "--version"])
    found = re.search(r"(\d+)\.(\d+)[\w.-]*", banner)
    program = "Odyssey" if "odyssey" in binary.name else banner.split()[0]
    too_old = program == "PgBouncer" and found and (int(found[1]), int(found[2])) < (1, 21)
    return Contender(f"{program} {found[0] if found else ''}".strip(), binary, {}, not too_old)


def cpu_seconds_of(server: Postgres) -> float:
    """Of its present processes."""
    total = 0
    for process in psutil.Process(server.pid).children():
        with suppress(OSError):
            total += int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
    return total / 1e9


class Odyssey(Pooler):
    """Writes the settings that the benchmark uses in Odyssey's own format."""

    def write_config(self) -> None:
        settings = self.settings
        tls = ""
        if "client_tls_cert_file" in settings:
            tls = f"""tls "allow"
                tls_cert_file "{settings["client_tls_cert_file"]}"
                tls_key_file "{settings["client_tls_key_file"]}"\n"""
        login = 'authentication "none"'
        if settings["auth_type"] != "trust":
            login = f'authentication "{settings["auth_type"]}"\npassword "{SECRET}"'
        prepared = "yes" if settings.get("max_prepared_statements") else "no"
        server = self.databases["postgres"]
        routes = "".join(
            f"""database "{name}" {{ user "{USER}" {{
                {login}
                storage "server"
                storage_db "postgres"
                pool "transaction"
                pool_size {settings["default_pool_size"]}
                pool_discard no
                pool_reserve_prepared_statement {prepared}
            }} }}\n"""
            for name in self.databases
        )
        self.write_file(
            self.ini_path.name,
            f"""daemonize no
            log_format "%t %l %m\\n"
            log_to_stdout yes
            log_session no
            log_stats no
            workers 1
            client_max {settings["max_client_conn"]}
            locks_dir "{self.dir}"
            listen {{
                host "{self.host}"
                port {self.port}
                backlog {settings["listen_backlog"]}
                {tls}
            }}
            storage "server" {{
                type "remote"
                host "{server["host"]}"
                port {server["port"]}
            }}
            {routes}""",
        )


@dataclass
class Stage:
    """The server, pgbench and the poolers share `core`. This process watches from `spare_core`."""

    server: Postgres
    authority: Authority
    identity: Identity
    core: int
    spare_core: int
    seconds: int  # The measured length of a slice.

    @contextmanager
    def running(
        self,
        contender: Contender,
        settings: Options,
        core: int,
        extra_pools: int = 0,
        dbname: str = "postgres",
    ) -> Iterator[Pooler]:
        """Every pooler gets the same settings, and one worker."""
        target = {"host": self.server.host, "port": self.server.port, "dbname": dbname}
        names = ["postgres", *(f"pool{number}" for number in range(extra_pools))]
        databases = {name: target for name in names}
        kind = Odyssey if "odyssey" in contender.binary.name else Pooler
        common = {
            "pool_mode": "transaction",
            "default_pool_size": POOL_SIZE,
            "max_client_conn": 16000,
            "listen_backlog": 1024,
            "unix_socket_dir": "",
            "log_connections": 0,
            "log_disconnections": 0,
            "server_tls_sslmode": "disable",
            "workers": 1,
        }
        pooler = kind(
            {**common, **settings, **contender.settings},
            databases,
            passwords={USER: SECRET},
            binary=contender.binary,
        )
        try:
            with on_core(core):
                pooler.start()
            yield pooler
        finally:
            pooler.destroy()

    def server_cpu_seconds(self) -> float:
        return cpu_seconds_of(self.server)

    def tls_settings(self) -> Options:
        return {
            "client_tls_sslmode": "allow",
            "client_tls_ecdhcurve": "prime256v1",
            **self.identity.settings("client"),
        }


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes started within the block inherit the core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def set_stage(seconds: int) -> Iterator[Stage]:
    cores = sorted(os.sched_getaffinity(0))
    folder = server_folder("cistern-bench-")
    authority = Authority(folder)
    identity = authority.issue(use_rsa=True)
    server = Postgres(
        {
            "max_connections": 1200,
            "shared_buffers": "128MB",
            "autovacuum": False,
            "ssl": True,
            "ssl_cert_file": identity.cert,
            "ssl_key_file": identity.key,
        }
    )
    try:
        with on_core(cores[-1]):
            server.start()
        server.run("pgbench", "--initialize", "--quiet", "postgres")
        with on_core(cores[0]):
            yield Stage(server, authority, identity, cores[-1], cores[0], seconds)
    finally:
        server.destroy()
        shutil.rmtree(folder)
