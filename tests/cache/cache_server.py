"""A PostgreSQL server with cistern_cache, and the checks that most tests end with."""

import os
import shutil
import signal
from pathlib import Path

from psycopg import OperationalError
from psycopg.rows import namedtuple_row

from harness.postgres import Postgres, pg_bin
from harness.system import ROOT, as_server, build_dir, give_to_server, run, wait_until

PAGE = 8192
STALE = "different from storage"
RESIZED = "cistern_cache has changed its size"
SOURCE = ROOT / "src/cache/extension"
SCRIPTS = ["cistern_cache--1.0.sql", "cistern_cache--1.0--1.1.sql"]


def pg_config(item, bin_dir=None):
    return Path(run([(bin_dir or pg_bin()) / "pg_config", f"--{item}"]).strip())


def definitions(library, scripts=SCRIPTS):
    """The extension's SQL, for a server that cannot find it as an extension."""
    texts = [(SOURCE / script).read_text().split("\n", 1)[1] for script in scripts]
    return "".join(texts).replace("MODULE_PATHNAME", str(library))


class Installation:
    """PostgreSQL with the extension installed, under `root` and mostly made of links."""

    def __init__(self, root):
        self.root = root
        self.bin_dir = self._mirror(pg_config("bindir"))
        self.library = self._mirror(pg_config("pkglibdir")) / "cistern_cache.so"
        self._mirror(pg_config("sharedir"))
        self.extensions = self._mirror(pg_config("sharedir") / "extension")
        # The server finds its other folders from where its executable really is.
        for program in ("postgres", "pg_config"):
            self._copy(pg_bin() / program, self.bin_dir)
        self._copy(build_dir() / "lib/cistern_cache.so", self.library.parent)
        for file in SOURCE.glob("cistern_cache*"):
            self._copy(file, self.extensions)
        run(["chmod", "-R", "a+rX", root])
        # conda-forge's build keeps to the folders that it was installed in.
        self.relocated = pg_config("sharedir", self.bin_dir).is_relative_to(root)

    def _mirror(self, folder):
        mirror = self.root / folder.relative_to("/")
        if mirror.is_symlink():
            mirror.unlink()
        mirror.mkdir(parents=True)
        for entry in folder.iterdir():
            (mirror / entry.name).symlink_to(entry)
        return mirror

    @staticmethod
    def _copy(file, folder):
        (folder / file.name).unlink(missing_ok=True)
        shutil.copy(file, folder)


class CacheServer(Postgres):
    """Has so few shared buffers that nearly every page is read, and verifies every hit."""

    def __init__(self, installation, settings=None, **options):
        super().__init__(**options)
        self.installation = installation
        self.bin_dir = installation.bin_dir
        if self.version >= 18:
            self.configure({"extension_control_path": f"{installation.extensions.parent}:$system"})
        self.cache_dir = self.dir / "nvme"
        self.folder = self.cache_dir / "cistern_cache"
        self.expects_stale_pages = False
        self.configure(
            {
                "shared_preload_libraries": "cistern_cache",
                "dynamic_library_path": f"{installation.library.parent}:$libdir",
                "shared_buffers": "1MB",
                "max_connections": 20,
                "autovacuum": False,
                "jit": False,
                "max_parallel_workers_per_gather": 0,
                "wal_retrieve_retry_interval": "100ms",
                "io_method": os.environ.get("CISTERN_IO_METHOD"),
                "cistern_cache.directory": self.cache_dir,
                "cistern_cache.size": "64MB",
                "cistern_cache.verify": True,
                **(settings or {}),
            }
        )

    def create_extension(self):
        if self.installation.relocated or self.version >= 18:
            self.sql("create extension cistern_cache")
            return
        self.sql(definitions("cistern_cache"))

    def script(self, *statements, **options):
        with self.connect(**options) as connection:
            for statement in statements:
                connection.execute(statement)

    def row(self, query, params=None, **options):
        with self.connect(**options) as connection:
            [row] = connection.cursor(row_factory=namedtuple_row).execute(query, params)
            return row

    def stats(self):
        return self.row("select * from cistern_cache_stats")

    def cached_pages(self, relation):
        self.settle()
        query = "select used from cistern_cache_relations where relid = %s::regclass"
        return sum(used for (used,) in self.sql(query, [relation])) // PAGE

    def pages(self, relation):
        return self.value("select pg_relation_size(%s)", [relation]) // PAGE

    def file_of(self, relation):
        return self.data_dir / self.value("select pg_relation_filepath(%s)", [relation])

    def settle(self):
        """Returns when no page is waiting to be written to the cache."""
        with self.connect() as connection:
            query = "select pages_queued = 0 from cistern_cache_stats"
            wait_until(lambda: connection.execute(query).fetchone()[0], 90, "the filler")

    def make_table(self, name="t", rows=20_000, value=1):
        """About 60 rows a page, all written to storage, and frozen so that reads change none."""
        self.script(
            f"create table {name} as select id, {value} as value, repeat('x', 90) as padding"
            f" from generate_series(1, {rows}) id",
            f"vacuum (freeze, analyze) {name}",
            "checkpoint",
        )

    def warm(self, relation="t"):
        self.settle()
        self.sql("select cistern_cache_prewarm(%s)", [relation])

    def read_blocks(self, blocks, relation="t"):
        """Reads each page in turn, past shared buffers."""
        query = "select count(pg_prewarm(%s, 'read', 'main', b, b)) from unnest(%s::int[]) b"
        self.sql(query, [relation, blocks])

    def resize(self, size):
        """Returns when the pages have moved."""
        done = self.log().count(RESIZED)
        self.configure({"cistern_cache.size": size})
        self.reload()
        wait_until(lambda: self.log().count(RESIZED) > done, 90, "the resize")

    def filler_pid(self):
        return int(run(["pgrep", "--parent", self.pid, "--full", "cistern_cache filler"]))

    def has_io_uring(self):
        """Call after the filler has written a page."""
        descriptors = Path(f"/proc/{self.filler_pid()}/fd").iterdir()
        return any("io_uring" in os.readlink(fd) for fd in descriptors)

    def total(self, table="t", **options):
        return self.value(f"select sum(value) from {table}", **options)

    def hits_in(self, action):
        before = self.stats().tier_hits
        action()
        return self.stats().tier_hits - before

    def crash_backend(self, pid=None):
        """Kills one process, and returns when the server has recovered."""
        marker = "all server processes terminated; reinitializing"
        crashes = self.log().count(marker)
        if pid is None:
            with self.connect() as connection:
                os.kill(connection.info.backend_pid, signal.SIGKILL)
        else:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.log().count(marker) > crashes, what="the crash to be noticed")
        wait_until(self._answers, 60, "recovery")

    def _answers(self):
        try:
            return self.value("select true")
        except OperationalError:
            return False

    def run_offline(self, program, *arguments):
        """Runs a program that works on a stopped server's files."""
        return run([self.bin_dir / program, *arguments], **as_server())

    def follow(self, writer):
        """Becomes a standby of `writer`, from the next start."""
        self.write_file("data/standby.signal", "")
        self.configure({"primary_conninfo": writer.dsn()})

    def copy_from(self, writer):
        shutil.rmtree(self.data_dir)
        writer.run("pg_basebackup", "-c", "fast", "--no-sync", "-D", self.data_dir, **as_server())

    def catch_up(self, writer):
        # Only a commit makes sure that the log has been written up to here.
        writer.sql("select pg_current_xact_id(), pg_logical_emit_message(true, 'test', '')")
        position = writer.value("select pg_current_wal_flush_lsn()::text")
        replayed = "select pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_until(lambda: self.value(replayed, [position]), what="the standby to catch up")

    def new_folder(self, name):
        (self.dir / name).mkdir()
        return give_to_server(self.dir / name)

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log(), what=f"{text!r} in the log")


def evict_from_os_cache(file):
    with file.open("rb") as stream:
        os.fsync(stream)
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def overwrite(file, content, offset=0):
    """Changes a file in place."""
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(content)
