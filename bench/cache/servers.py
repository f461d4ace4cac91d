"""The three servers under comparison, each with its own copy of one sysbench data set."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from bench.cache.storage import SlowStorage
from harness.postgres import Postgres
from harness.system import ROOT, build_dir, give_to_server, run, server_folder

TABLES = 4
ROWS = 560_000  # A table; with indexes, the four come to 8 times SHARED_BUFFERS_MB.
SHARED_BUFFERS_MB = 70
STORAGE_DELAY = 0.001

SETTINGS = {
    "shared_buffers": f"{SHARED_BUFFERS_MB}MB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "autovacuum": False,
    "max_parallel_workers_per_gather": 0,
    "jit": False,
}


@contextmanager
def _on_one_processor(server: Postgres) -> Iterator[None]:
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


@dataclass(frozen=True)
class Load:
    """A sysbench workload with uniform access."""

    script: str
    clients: int = 1
    rows: int = ROWS

    def run(self, server: Postgres, *arguments: str) -> str:
        connection = [f"--pgsql-host={server.dir}", f"--pgsql-port={server.port}"]
        connection += ["--db-driver=pgsql", "--pgsql-user=postgres", "--pgsql-db=postgres"]
        shape = [f"--tables={TABLES}", f"--table-size={self.rows}", "--rand-type=uniform"]
        threads = f"--threads={self.clients}"
        return run(["sysbench", self.script, *connection, *shape, threads, *arguments])

    def rate(self, server: Postgres, seconds: int) -> float:
        """Transactions a second."""
        with _on_one_processor(server) if self.clients == 1 else nullcontext():
            report = self.run(server, f"--time={seconds}", "run")
        found = re.search(r"transactions:.*\(([\d.]+) per sec", report)
        if not found:
            raise RuntimeError(f"sysbench reported no rate:\n{report}")
        return float(found[1])


@dataclass(frozen=True)
class Subject:
    """A server, and the files of its tables and indexes."""

    server: Postgres
    files: list[Path]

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


def _prepare(template: Path) -> None:
    """Leaves a stopped cluster in `template`/data, with the tables in `template`/space."""
    with Postgres(SETTINGS) as server:
        space = server.dir / "space"
        space.mkdir()
        server.sql(f"create tablespace bench location '{give_to_server(space)}'")
        server.sql("alter database postgres set default_tablespace = bench")
        Load("oltp_read_write", clients=2).run(server, "prepare")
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
    return Subject(server.start(), files)


def _add_cache(server: Postgres) -> None:
    library = server.write_file(
        "cistern_cache.so", (build_dir() / "lib/cistern_cache.so").read_bytes()
    )
    server.configure(
        {
            "shared_preload_libraries": library,
            "cistern_cache.directory": server.dir / "cache",
            "cistern_cache.size": "1GB",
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
