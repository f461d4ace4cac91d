"""The three servers under comparison, each with its own copy of one sysbench data set."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.cache.storage import SlowStorage
from harness.postgres import Postgres
from harness.system import ROOT, build_dir, give_to_server, run, server_folder, wait_until

TABLES = 4
ROWS = 560_000  # A table; with indexes, the four come to 8 times SHARED_BUFFERS_MB.
SHARED_BUFFERS_MB = 70
STORAGE_DELAY = 0.001
VECTORS = 50_000
DIMENSIONS = 768

SETTINGS = {
    "shared_buffers": f"{SHARED_BUFFERS_MB}MB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "autovacuum": False,
    "max_parallel_workers_per_gather": 0,
    "jit": False,
    "effective_io_concurrency": 16,  # The default from PostgreSQL 18.
}


@contextmanager
def on_one_processor(server: Postgres) -> Iterator[None]:
    """For new clients and backends. A lone client and its backend take turns, and waking an idle
    virtual processor for each turn would take as long as the query."""
    allowed = os.sched_getaffinity(0)
    for pid in (0, server.pid):
        os.sched_setaffinity(pid, {max(allowed)})
    try:
        yield
    finally:
        for pid in (0, server.pid):
            os.sched_setaffinity(pid, allowed)


def _processor_time(server: Postgres) -> float:
    """Of all its processes, past and present, once its clients' backends have ended."""
    postmaster = psutil.Process(server.pid)

    def total() -> float | None:
        with suppress(psutil.NoSuchProcess):
            children = postmaster.children()
            titles = [" ".join(child.cmdline()) for child in children]
            if all(title and "[local]" not in title for title in titles):
                return float(sum(sum(p.cpu_times()[:4]) for p in (postmaster, *children)))
        return None

    return wait_until(total, what="backends to end")


@dataclass(frozen=True)
class Load:
    """A sysbench workload."""

    script: str
    clients: int = 1
    rows: int = ROWS
    access: str = "uniform"

    def _command(self, server: Postgres, *arguments: str) -> list[str]:
        connection = [f"--pgsql-host={server.dir}", f"--pgsql-port={server.port}"]
        connection += ["--db-driver=pgsql", "--pgsql-user=postgres", "--pgsql-db=postgres"]
        shape = [f"--tables={TABLES}", f"--table-size={self.rows}", f"--rand-type={self.access}"]
        threads = f"--threads={self.clients}"
        return ["sysbench", self.script, *connection, *shape, threads, *arguments]

    def run(self, server: Postgres, *arguments: str) -> str:
        return run(self._command(server, *arguments))

    def rate(self, server: Postgres, seconds: int) -> float:
        """Transactions a second."""
        with on_one_processor(server) if self.clients == 1 else nullcontext():
            report = self.run(server, f"--time={seconds}", "run")
        found = re.search(r"transactions:.*\(([\d.]+) per sec", report)
        if not found:
            raise RuntimeError(f"sysbench reported no rate:\n{report}")
        return float(found[1])

    def rate_of_processor(self, server: Postgres, seconds: int) -> float:
        """Transactions for each second of processor time that the client and the server take."""
        before = _processor_time(server)
        command = self._command(server, f"--time={seconds}", "run")
        with on_one_processor(server):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
                report = client.stdout.read() if client.stdout else ""
                _pid, _status, usage = os.wait4(client.pid, 0)
        found = re.search(r"transactions: *(\d+)", report)
        if not found:
            raise RuntimeError(f"sysbench reported no count:\n{report}")
        client_time: float = usage.ru_utime + usage.ru_stime
        return int(found[1]) / (_processor_time(server) - before + client_time)

    def seconds_to_reach(self, server: Postgres, rate: float, limit: int) -> float:
        """Until the end of the first second that has this rate, or `limit` if none has."""
        command = self._command(server, f"--time={limit}", "--report-interval=1", "run")
        with on_one_processor(server):
            start = time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
                for line in client.stdout or ():
                    found = re.search(r"tps: ([\d.]+)", line)
                    if found and float(found[1]) >= rate:
                        client.terminate()
                        break
        return time.monotonic() - start


@dataclass(frozen=True)
class Subject:
    """A server, and the files of its tables and indexes."""

    server: Postgres
    files: list[Path]
    space: Path  # Their tablespace.

    def prewarm(self, pattern: str = "sbtest%") -> None:
        """Loads the matching tables and their indexes into the cache."""
        self.server.sql(
            """select cistern_cache_prewarm(c.oid)
               from pg_class c left join pg_index i on i.indexrelid = c.oid
               where coalesce(i.indrelid, c.oid)::regclass::text like %s
                 and c.relkind in ('r', 'i')""",
            [pattern],
        )


@dataclass(frozen=True)
class Subjects:
    storage: SlowStorage
    plain: Subject  # On slow storage.
    cached: Subject  # On slow storage, with the cache.
    local: Subject  # On the local disk.


def _add_vectors(server: Postgres) -> None:
    server.sql(
        f"""create extension vector;
            create table items (id int, embedding vector({DIMENSIONS}) storage plain);
            insert into items
            select id, array(select random() + 0 * id from generate_series(1, {DIMENSIONS}))
            from generate_series(1, {VECTORS}) id;
            set maintenance_work_mem = '1GB';
            set max_parallel_maintenance_workers = 0;
            create index on items using hnsw (embedding vector_l2_ops)"""
    )


def _prepare(template: Path) -> None:
    """Leaves a stopped cluster in `template`/data, with the tables in `template`/space."""
    with Postgres(SETTINGS) as server:
        space = server.dir / "space"
        space.mkdir()
        server.sql(f"create tablespace bench location '{give_to_server(space)}'")
        server.sql("alter database postgres set default_tablespace = bench")
        Load("oltp_read_write", clients=2).run(server, "prepare")
        if server.sql("select name from pg_available_extensions where name = 'vector'"):
            _add_vectors(server)
        server.sql("vacuum (freeze, analyze)")
        server.stop(timeout=600)
        run([server.bin_dir / "pg_resetwal", server.data_dir], user=server.dir.stat().st_uid)
        template.mkdir(parents=True, exist_ok=True)
        run(["cp", "-a", server.data_dir, space, template])
    (template / "ready").touch()


def _start(stack: ExitStack, template: Path, folder: Path, space: Path, seen_at: Path) -> Subject:
    """Starts a copy of the template whose tablespace is stored at `space`."""
    server = Postgres(SETTINGS, parent=folder)
    stack.callback(server.destroy)
    shutil.rmtree(server.data_dir)
    run(["cp", "-a", template / "data", server.data_dir])
    run(["cp", "-a", template / "space", space])
    [link] = (server.data_dir / "pg_tblspc").iterdir()
    link.unlink()
    link.symlink_to(seen_at)
    server.configure({})
    files = sorted(file for file in seen_at.glob("*/*/*") if file.stat().st_size > 1 << 20)
    return Subject(server.start(), files, seen_at)


def _add_cache(server: Postgres) -> None:
    library = server.write_file(
        "cistern_cache.so", (build_dir() / "lib/cistern_cache.so").read_bytes()
    )
    server.configure(
        {
            "shared_preload_libraries": library,
            "cistern_cache.directory": server.dir / "cache",
            "cistern_cache.size": "2GB",
        }
    )
    server.restart()
    for versions in ("1.0", "1.0--1.1"):
        script = ROOT / f"src/cache/extension/cistern_cache--{versions}.sql"
        _psql_guard, definitions = script.read_text().split("\n", 1)
        server.sql(definitions.replace("MODULE_PATHNAME", str(library)))


@contextmanager
def start_subjects(parent: Path, template: Path | None) -> Iterator[Subjects]:
    """Everything lives in a temporary folder under `parent`, except a given `template`."""
    with ExitStack() as stack:
        folder = server_folder("cistern-bench-", parent)
        stack.callback(shutil.rmtree, folder)
        template = template or folder / "template"
        if not (template / "ready").exists():
            _prepare(template)
        storage = SlowStorage(folder, STORAGE_DELAY)
        stack.callback(storage.close)
        plain, cached = (
            _start(stack, template, folder, storage.backing / name, storage.mount / name)
            for name in ("plain", "cached")
        )
        local = _start(stack, template, folder, folder / "local", folder / "local")
        _add_cache(cached.server)
        run(["sync", "--file-system", folder])
        yield Subjects(storage, plain, cached, local)
